/* An embedding table's settings: its optimizer, and which keys it admits and evicts. These are the
 * keys of --table, whose formulas pskit-job(5) gives. All are plain values. */
#pragma once

#include "embedding/table_entry.h"
#include "optim/optimizer.h"

#define PS_WHEN_FULL "stop|evict"
enum ps_when_full { PS_FULL_STOPS, PS_FULL_EVICTS };

struct ps_table_config {
    unsigned optimizer; /* the position in PS_ROW_OPTIMIZERS */
    double lr;          /* the learning rate at the schedule's peak */
    double weight_decay, l1, l2, beta1, beta2, epsilon;
    double lr_factor;     /* of the job's learning rate, which `lr` defaults to; or 0 */
    double damping;       /* an epsilon for one record's gradient, which `epsilon` includes */
    uint64_t admit_after; /* the minimum frequency of a key that gets a row */
    uint64_t evict_after; /* steps without use; 0 for never */
    uint64_t memory_size; /* on all servers together; 0 for no limit */
    unsigned when_full;   /* an enum ps_when_full */
};

/* Whether a step changes rows that it has no gradient for, by weight decay or by eviction. */
bool ps_table_config_changes_unused_rows(const struct ps_table_config *config);

/* Weight decay is no part of the optimizer: the table applies it lazily, by struct ps_decay. */
struct ps_optimizer ps_row_optimizer_of(const struct ps_table_config *config);
const char *ps_row_optimizer_name(const struct ps_table_config *config);
struct ps_row_layout ps_row_layout_of(const struct ps_table_config *config, size_t width);

/* One optimizer step for rows of one layout. */
struct ps_row_update {
    struct ps_row_layout form;
    struct ps_update update;
};

/* step counts from 1. */
struct ps_row_update ps_row_update_of(const struct ps_table_config *config, size_t width,
                                      double rate, uint64_t step);

/* Each of rows is a row's weights and then its optimizer state. No row may come twice. */
void ps_row_update_apply(const struct ps_row_update *update, float *const *rows,
                         const float *const *gradients, size_t count);

/* For a row that a warm start brings from other settings: see fit_state in optim/optimizer.h. */
void ps_row_update_fit_state(const struct ps_row_update *update, float *floats);
