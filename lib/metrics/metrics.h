/* All metrics of one evaluation or training interval: loss, accuracy, the model's other metrics and
 * unknown keys. They are sums that merge exactly, in any order, so the results do not depend on the
 * number of workers. A ps_metrics owns its accumulators, and belongs to one thread. */
#pragma once

#include "metrics/accumulator.h"
#include "metrics/unknown_keys.h"

struct ps_slices;

/* Starts zeroed. Training keeps only the totals, which own nothing. */
struct ps_metrics {
    uint64_t record_count;
    uint64_t correct_count; /* by the first output that classifies */
    bool lacks_accuracy;    /* there is no such output */
    struct ps_exact_sum loss;

    struct ps_accumulator *accumulators;
    size_t accumulator_count;

    struct ps_slices *sliced; /* for each field of --slice; see metrics/slices.h */
    size_t sliced_count;

    /* Includes the records without labels, which count nowhere else. */
    struct ps_unknown_keys unknown_keys;

    uint64_t omitted_count; /* records that --eval-steps leaves out; set after the last merge */
};

void ps_metrics_merge_totals(struct ps_metrics *metrics, const struct ps_metrics *other);

/* After a failure the sums are invalid. */
PS_MUST_CHECK int ps_metrics_merge(struct ps_metrics *metrics, const struct ps_metrics *other,
                                   struct ps_error *err);

/* After the last merge: frees the state that grows with the number of records. */
void ps_metrics_finalize(struct ps_metrics *metrics);

/* Frees everything, and zeroes the struct. */
void ps_metrics_clear(struct ps_metrics *metrics);

/* Means over the records; NaN if there are none. */
double ps_metrics_loss(const struct ps_metrics *metrics);
double ps_metrics_accuracy(const struct ps_metrics *metrics);

/* Looks up "loss", "accuracy" or an accumulator's name. If there is no such metric, the error lists
 * the names. */
PS_MUST_CHECK int ps_metrics_find(const struct ps_metrics *metrics, const char *name, double *value,
                                  enum ps_metric_direction *direction, struct ps_error *err);

/* Returns the name in "NAME", "max:NAME" or "min:NAME", and sets the direction that it asks for. */
const char *ps_metric_parse_direction(const char *text, enum ps_metric_direction *direction);

struct ps_metrics_text {
    char text[768];
};

/* A one-line summary, such as "accuracy 93.39%, loss 0.2718, auc 0.9810". */
struct ps_metrics_text ps_metrics_to_text(const struct ps_metrics *metrics, bool shows_count);

void ps_metrics_put(struct ps_buffer *buffer, const struct ps_metrics *metrics);

/* The metrics must be cleared even if the cursor fails. */
void ps_metrics_get(struct ps_cursor *cursor, struct ps_metrics *metrics);

/* The same two for one slice's metrics. */
void ps_metrics_put_unsliced(struct ps_buffer *buffer, const struct ps_metrics *metrics);
void ps_metrics_get_unsliced(struct ps_cursor *cursor, struct ps_metrics *metrics);
