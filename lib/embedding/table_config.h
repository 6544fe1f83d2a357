/* How a table learns, and which keys it keeps. pskit-job(5) gives the formulas. */
#pragma once

#include "embedding/entry.h"
#include "optim/optimizer.h"

#define PS_ROW_OPTIMIZERS "sgd|adagrad|adam|ftrl"
enum ps_row_optimizer { PS_ROW_SGD, PS_ROW_ADAGRAD, PS_ROW_ADAM, PS_ROW_FTRL };

#define PS_WHEN_FULL "stop|evict"
enum ps_when_full { PS_FULL_STOPS, PS_FULL_EVICTS };

struct ps_row_rules {
    unsigned optimizer; /* an enum ps_row_optimizer */
    double lr;          /* at the schedule's peak */
    double weight_decay, l1, l2, beta1, beta2, epsilon;
    uint64_t admit_after; /* sightings */
    uint64_t evict_after; /* versions; 0 for never */
    uint64_t memory_size; /* on all servers; 0 for any */
    unsigned when_full;   /* an enum ps_when_full */
};

const char *ps_row_optimizer_name(const struct ps_row_rules *rules);
struct ps_row_form ps_row_form_of(const struct ps_row_rules *rules, size_t width);

/* The factors of one step, without the decay. */
struct ps_row_update {
    bool is_ftrl;
    size_t width, slot_count;
    struct ps_update update;
    float l1, l2; /* for FTRL, times the peak rate */
};

/* step counts from 1. */
struct ps_row_update ps_row_update_of(const struct ps_row_rules *rules, size_t width, double rate,
                                      uint64_t step);

/* floats are a row's weights and slots. */
void ps_row_update_apply(const struct ps_row_update *update, float *floats, const float *gradient);

/* FTRL computes each weight anew from its slots. For a row that comes from other rules, this sets
 * z so that they give the weight that it has. Slots that do so already stay as they are. */
void ps_row_update_fit_slots(const struct ps_row_update *update, float *floats);
