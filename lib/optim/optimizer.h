/* The update rules, with torch.optim's formulas. Each float's update depends on that float alone.
 */
#pragma once

#include "base/compiler.h"

#define PS_OPTIMIZERS "sgd|nesterov|adam|adamw|adagrad"
enum ps_optimizer_kind { PS_SGD, PS_NESTEROV, PS_ADAM, PS_ADAMW, PS_ADAGRAD };

enum { PS_SLOTS_MAX = 2 };

struct ps_optimizer {
    unsigned kind; /* an enum ps_optimizer_kind */
    double momentum, weight_decay, beta1, beta2, epsilon;
};

const char *ps_optimizer_name(const struct ps_optimizer *optimizer);

static inline bool ps_optimizer_is_adam(unsigned kind)
{
    return kind == PS_ADAM || kind == PS_ADAMW;
}

bool ps_optimizer_has_momentum(const struct ps_optimizer *optimizer);

/* A rate that is divided by this takes at once all the effect that SGD's momentum would come to
 * give a gradient, up to a hundredfold. */
double ps_optimizer_friction(const struct ps_optimizer *optimizer);

/* How many floats of its own it keeps for each weight. They start at 0. */
size_t ps_optimizer_slot_count(const struct ps_optimizer *optimizer);

/* Whether its slots mean the same as the other's, so that it can carry on with them. */
bool ps_optimizer_shares_slots(const struct ps_optimizer *optimizer,
                               const struct ps_optimizer *other);

/* The factors of one step. */
struct ps_update {
    enum ps_optimizer_kind kind;
    float rate, decay, shrink, momentum, epsilon;
    float first_gain, second_keep, second_gain, second_correction;
};

/* step counts from 1. */
struct ps_update ps_update_of(const struct ps_optimizer *optimizer, double rate, uint64_t step);

/* planes are the weights, then the slots; each has count floats. */
void ps_update_apply(const struct ps_update *update, float *const *planes, const float *gradient,
                     size_t count);

/* Writes where the weights will be after step_count more steps, going by their momentum alone.
 * The optimizer must have some. */
void ps_update_coast(const struct ps_update *update, double step_count, const float *const *planes,
                     float *out, size_t count);
