#include "tensor/metrics.h"

#include <math.h>

size_t ps_best_class(const float *scores, size_t class_count)
{
    size_t best = 0;
    for (size_t i = 1; i < class_count; i++)
        if (scores[i] > scores[best])
            best = i;
    return best;
}

void ps_metrics_add(struct ps_metrics *metrics, const float *scores, size_t class_count,
                    const float *losses, const int32_t *labels, size_t count)
{
    for (size_t i = 0; i < count; i++, scores += class_count) {
        size_t best = ps_best_class(scores, class_count);
        metrics->right_count += best == (size_t)labels[i] && !isnan(scores[best]);
        ps_exact_add(&metrics->loss, losses[i]);
    }
    metrics->record_count += count;
}

void ps_metrics_merge(struct ps_metrics *metrics, const struct ps_metrics *other)
{
    metrics->record_count += other->record_count;
    metrics->right_count += other->right_count;
    ps_exact_merge(&metrics->loss, &other->loss);
}

void ps_metrics_clear(struct ps_metrics *metrics)
{
    *metrics = (struct ps_metrics){0};
}

static double mean(double sum, uint64_t count)
{
    return count ? sum / (double)count : NAN;
}

double ps_metrics_loss(const struct ps_metrics *metrics)
{
    return mean(ps_exact_value(&metrics->loss), metrics->record_count);
}

double ps_metrics_accuracy(const struct ps_metrics *metrics)
{
    return mean((double)metrics->right_count, metrics->record_count);
}

void ps_metrics_put(struct ps_buffer *buffer, const struct ps_metrics *metrics)
{
    ps_put_u64(buffer, metrics->record_count);
    ps_put_u64(buffer, metrics->right_count);
    ps_exact_put(buffer, &metrics->loss);
}

void ps_metrics_get(struct ps_cursor *cursor, struct ps_metrics *metrics)
{
    metrics->record_count = ps_get_u64(cursor);
    metrics->right_count = ps_get_u64(cursor);
    ps_cursor_require(cursor, metrics->right_count <= metrics->record_count);
    ps_exact_get(cursor, &metrics->loss);
}
