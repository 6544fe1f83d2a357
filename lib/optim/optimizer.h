/* The optimizers, for dense weights and for embedding rows, with torch.optim's formulas.
 *
 * All that is known about an optimizer is in its row of the table in optimizer.c: other code asks
 * the row and never tests a name or a number. Jobs and checkpoints store the name alone.
 * Everything here is a plain value, and any thread may use it. */
#pragma once

#include "base/error.h"

/* The most state vectors that an optimizer may keep beside the weights. */
enum { PS_STATE_VECTORS_MAX = 2 };

/* The choices of --optimizer and of --table optimizer=, as "a|b|c". */
extern const char ps_dense_optimizer_names[], ps_row_optimizer_names[];
#define PS_OPTIMIZERS (ps_dense_optimizer_names + 1)
#define PS_ROW_OPTIMIZERS (ps_row_optimizer_names + 1)

/* A choice of optimizer with its hyperparameters. */
struct ps_optimizer {
    unsigned kind; /* the position in PS_OPTIMIZERS, or in PS_ROW_OPTIMIZERS; 0 is SGD in both */
    double momentum, weight_decay, beta1, beta2, epsilon;
    bool is_for_rows;
    double l1, peak_rate; /* for rows, whose weight_decay is their L2 penalty */
};

struct ps_update;

/* Takes one step on count weights. first and second are the state vectors, as far as there are
 * any. An embedding row's scalars lie where its next vector would. */
typedef void ps_update_kernel(const struct ps_update *update, float *restrict weights,
                              float *restrict first, float *restrict second,
                              const float *restrict gradient, size_t count);

/* One row of the table. */
struct ps_optimizer_type {
    const char *name;
    /* A variant can go on from the other optimizer's state. It is also what embedding tables use
     * by default, unless there is a row optimizer of the variant's own name. */
    const char *variant_of;

    /* The state starts at 0. */
    size_t state_count;  /* floats for each weight */
    size_t scalar_count; /* floats for each embedding row as a whole; at most 15 */
    bool takes_l1;       /* and then no weight decay for rows */
    bool is_elementwise; /* for rows: it has no scalars, and may get many rows joined into one */

    /* The defaults, as a user would write them. NULL stands for those of SGD. */
    const char *lr, *momentum, *weight_decay, *epsilon;

    ps_update_kernel *apply;
    /* The rest may be NULL. An optimizer that has this kernel takes --momentum. Its last state
     * vector is the velocity, which is left out while the momentum is 0. */
    ps_update_kernel *apply_without_momentum;
    /* Adjusts the factors of a step. */
    void (*prepare)(struct ps_update *update, const struct ps_optimizer *optimizer, double rate,
                    uint64_t step);
    /* Writes the weights as they are after moving `distance` times the momentum's direction. */
    void (*look_ahead)(const struct ps_update *update, float distance, const float *const *vectors,
                       float *restrict out, size_t count);
    /* For an optimizer that computes the weights from its state: makes the state of a row from
     * elsewhere give the row's weights. */
    void (*fit_state)(const struct ps_update *update, float *row, size_t width);
};

const struct ps_optimizer_type *ps_optimizer_type_of(const struct ps_optimizer *optimizer);
const char *ps_optimizer_name(const struct ps_optimizer *optimizer);

/* The optimizer's row, with each default filled in. */
struct ps_optimizer_type ps_optimizer_defaults(const struct ps_optimizer *optimizer);

/* The kind with that name, or -1. */
int ps_optimizer_find(const char *name, bool is_for_rows);

/* The row optimizer that a job with this dense optimizer gives its tables by default. */
unsigned ps_optimizer_row_kind(const struct ps_optimizer *dense);

/* Fails if the optimizer is given a momentum or an L1 penalty that it does not take. */
PS_MUST_CHECK int ps_optimizer_check(const struct ps_optimizer *optimizer, struct ps_error *err);

/* Whether ps_update_look_ahead can be used. */
bool ps_optimizer_has_momentum(const struct ps_optimizer *optimizer);

/* 1 - momentum, but at least 0.01. A learning rate divided by this has in one step the whole effect
 * that SGD's momentum would give a gradient over time. */
double ps_optimizer_momentum_damping(const struct ps_optimizer *optimizer);

/* The number of state vectors: floats of optimizer state for each weight. */
size_t ps_optimizer_state_count(const struct ps_optimizer *optimizer);

/* Whether the two optimizers' states mean the same, so that a warm start can keep the state. */
bool ps_optimizer_shares_state(const struct ps_optimizer *optimizer,
                               const struct ps_optimizer *other);

/* The factors of one step, rounded to float once so that every server has the same bits. */
struct ps_update {
    const struct ps_optimizer_type *type;
    ps_update_kernel *apply;
    float rate, epsilon, l1;
    float l2;     /* weight decay that is added to the gradient */
    float shrink; /* decoupled weight decay, as a factor of the weight */
    float momentum, gradient_share, velocity_share;
    float one_minus_beta1, beta2, one_minus_beta2, bias_correction2;
};

/* step counts from 1. */
struct ps_update ps_update_of(const struct ps_optimizer *optimizer, double rate, uint64_t step);

/* Writes the weights as momentum alone will leave them after step_count more steps. vectors are the
 * weights and then the optimizer state, each of count floats. */
void ps_update_look_ahead(const struct ps_update *update, double step_count,
                          const float *const *vectors, float *out, size_t count);
