/* How well a model did on some records, as sums that merge exactly, in any order. */
#pragma once

#include "metrics/accumulator.h"
#include "metrics/unknown_keys.h"

/* Starts zeroed. Training keeps only the totals, which own nothing. */
struct ps_metrics {
    uint64_t record_count;
    uint64_t right_count; /* by the first output that classifies */
    bool lacks_accuracy;  /* there is no such output */
    struct ps_exact_sum loss;

    struct ps_accumulator *meters;
    size_t meter_count;

    /* Also of records without labels, which count nowhere else. */
    struct ps_unknown_keys unknown_keys;

    uint64_t omitted_count; /* of the data's records, by --eval-steps; it is set once all are in */
};

void ps_metrics_merge_totals(struct ps_metrics *metrics, const struct ps_metrics *other);

/* After a failure the sums mean nothing. */
PS_MUST_CHECK int ps_metrics_merge(struct ps_metrics *metrics, const struct ps_metrics *other,
                                   struct ps_error *err);

/* Once every record is in: lets go of what grows with their number. */
void ps_metrics_settle(struct ps_metrics *metrics);

/* Lets go of what it holds, and leaves it zeroed. */
void ps_metrics_clear(struct ps_metrics *metrics);

/* Means over the records; NaN if there are none. */
double ps_metrics_loss(const struct ps_metrics *metrics);
double ps_metrics_accuracy(const struct ps_metrics *metrics);

/* The value under that name, be it loss, accuracy or a meter's. Fails, naming those that there are,
 * if there is none. */
PS_MUST_CHECK int ps_metrics_find(const struct ps_metrics *metrics, const char *name, double *value,
                                  enum ps_sense *sense, struct ps_error *err);

/* Gives the name in "NAME", "max:NAME" or "min:NAME", and the sense that this asks for. */
const char *ps_metric_split(const char *text, enum ps_sense *sense);

struct ps_metrics_text {
    char text[768];
};

/* For people, such as "accuracy 93.39%, loss 0.2718, auc 0.9810". */
struct ps_metrics_text ps_metrics_text(const struct ps_metrics *metrics, bool counts_right);

void ps_metrics_put(struct ps_buffer *buffer, const struct ps_metrics *metrics);

/* Whether the cursor fails or not, the metrics must be cleared. */
void ps_metrics_get(struct ps_cursor *cursor, struct ps_metrics *metrics);
