/* How well a model did on some records, as sums that merge exactly. */
#pragma once

#include "tensor/exact.h"

/* Starts zeroed. */
struct ps_metrics {
    uint64_t record_count, right_count;
    struct ps_exact loss;
};

/* The class with the highest score; the first of equals. */
size_t ps_best_class(const float *scores, size_t class_count);

/* scores is [count, class_count]; losses and labels are [count]. */
void ps_metrics_add(struct ps_metrics *metrics, const float *scores, size_t class_count,
                    const float *losses, const int32_t *labels, size_t count);
void ps_metrics_merge(struct ps_metrics *metrics, const struct ps_metrics *other);

/* Lets go of what it holds, and leaves it zeroed. */
void ps_metrics_clear(struct ps_metrics *metrics);

/* Means over the records; NaN if there are none. */
double ps_metrics_loss(const struct ps_metrics *metrics);
double ps_metrics_accuracy(const struct ps_metrics *metrics);

void ps_metrics_put(struct ps_buffer *buffer, const struct ps_metrics *metrics);
void ps_metrics_get(struct ps_cursor *cursor, struct ps_metrics *metrics);
