#include "metrics/metrics.h"

#include "metrics/slices.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ACCUMULATORS_MAX = PS_METRIC_SPECS_MAX + 16 * PS_OUTPUTS_MAX };

void ps_metrics_merge_totals(struct ps_metrics *metrics, const struct ps_metrics *other)
{
    metrics->record_count += other->record_count;
    metrics->correct_count += other->correct_count;
    metrics->lacks_accuracy |= other->lacks_accuracy;
    ps_exact_sum_merge(&metrics->loss, &other->loss);
}

static int merge_slices(struct ps_metrics *metrics, const struct ps_metrics *other, bool is_first,
                        struct ps_error *err)
{
    if (is_first && other->sliced_count > 0) {
        metrics->sliced = ps_allocate(other->sliced_count, sizeof *other->sliced, err);
        if (!metrics->sliced)
            return -1;
        metrics->sliced_count = other->sliced_count;
    }
    if (metrics->sliced_count != other->sliced_count)
        return ps_fail(err, "the workers disagree on the slices");
    for (size_t i = 0; i < other->sliced_count; i++) {
        struct ps_slices *slices = &metrics->sliced[i];
        if ((is_first && ps_slices_open(slices, other->sliced[i].field, metrics, err) < 0) ||
            ps_slices_merge(slices, &other->sliced[i], err) < 0)
            return -1;
    }
    return 0;
}

int ps_metrics_merge(struct ps_metrics *metrics, const struct ps_metrics *other,
                     struct ps_error *err)
{
    if (ps_unknown_keys_merge(&metrics->unknown_keys, &other->unknown_keys, err) < 0)
        return -1;
    if (other->record_count == 0)
        return 0;

    bool is_first = metrics->record_count == 0 && !metrics->accumulators;
    if (is_first) {
        metrics->accumulators =
            ps_allocate(other->accumulator_count, sizeof *other->accumulators, err);
        if (!metrics->accumulators)
            return -1;
        metrics->accumulator_count = other->accumulator_count;
    }
    if (metrics->accumulator_count != other->accumulator_count)
        return ps_fail(err, "the workers disagree on the model's metrics");
    for (size_t i = 0; i < other->accumulator_count; i++) {
        struct ps_accumulator *sum = &metrics->accumulators[i];
        if ((is_first && ps_accumulator_open_like(sum, &other->accumulators[i], err) < 0) ||
            ps_accumulator_merge(sum, &other->accumulators[i], err) < 0)
            return -1;
    }
    ps_metrics_merge_totals(metrics, other);
    return merge_slices(metrics, other, is_first, err);
}

void ps_metrics_finalize(struct ps_metrics *metrics)
{
    for (size_t i = 0; i < metrics->accumulator_count; i++)
        ps_accumulator_finalize(&metrics->accumulators[i]);
    for (size_t i = 0; i < metrics->sliced_count; i++)
        ps_slices_finalize(&metrics->sliced[i]);
}

void ps_metrics_clear(struct ps_metrics *metrics)
{
    for (size_t i = 0; i < metrics->accumulator_count; i++)
        ps_accumulator_close(&metrics->accumulators[i]);
    free(metrics->accumulators);
    for (size_t i = 0; i < metrics->sliced_count; i++)
        ps_slices_close(&metrics->sliced[i]);
    free(metrics->sliced);
    ps_unknown_keys_clear(&metrics->unknown_keys);
    *metrics = (struct ps_metrics){0};
}

static double mean(double sum, uint64_t count)
{
    return count ? sum / (double)count : NAN;
}

double ps_metrics_loss(const struct ps_metrics *metrics)
{
    return mean(ps_exact_sum_value(&metrics->loss), metrics->record_count);
}

double ps_metrics_accuracy(const struct ps_metrics *metrics)
{
    return metrics->lacks_accuracy ? NAN
                                   : mean((double)metrics->correct_count, metrics->record_count);
}

/* The totals have the accuracy already. */
static bool is_extra_scalar(const struct ps_accumulator *accumulator)
{
    return ps_metric_is_scalar(accumulator->kind) && strcmp(accumulator->name, "accuracy") != 0;
}

int ps_metrics_find(const struct ps_metrics *metrics, const char *name, double *value,
                    enum ps_metric_direction *direction, struct ps_error *err)
{
    bool is_loss = strcmp(name, "loss") == 0;
    if (is_loss || (strcmp(name, "accuracy") == 0 && !metrics->lacks_accuracy)) {
        *value = is_loss ? ps_metrics_loss(metrics) : ps_metrics_accuracy(metrics);
        *direction = is_loss ? PS_METRIC_MINIMIZE : PS_METRIC_MAXIMIZE;
        return 0;
    }
    ps_error_set(err, PS_ERROR_USAGE, "there is no metric `%s`; there are loss%s", name,
                 metrics->lacks_accuracy ? "" : ", accuracy");
    for (size_t i = 0; i < metrics->accumulator_count; i++) {
        const struct ps_accumulator *accumulator = &metrics->accumulators[i];
        if (!is_extra_scalar(accumulator))
            continue;
        if (strcmp(accumulator->name, name) == 0) {
            *value = ps_accumulator_value(accumulator);
            *direction = accumulator->direction;
            return 0;
        }
        ps_error_append(err, ", %s", accumulator->name);
    }
    return -1;
}

const char *ps_metric_parse_direction(const char *text, enum ps_metric_direction *direction)
{
    *direction = strncmp(text, "max:", 4) == 0 ? PS_METRIC_MAXIMIZE : PS_METRIC_NO_DIRECTION;
    if (strncmp(text, "min:", 4) == 0)
        *direction = PS_METRIC_MINIMIZE;
    return *direction == PS_METRIC_NO_DIRECTION ? text : text + 4;
}

struct ps_metrics_text ps_metrics_to_text(const struct ps_metrics *metrics, bool shows_count)
{
    struct ps_error line = {0};
    if (!metrics->lacks_accuracy)
        ps_error_append(&line, "accuracy %.2f%%", 100 * ps_metrics_accuracy(metrics));
    if (!metrics->lacks_accuracy && shows_count)
        ps_error_append(&line, " (%ju of %ju)", (uintmax_t)metrics->correct_count,
                        (uintmax_t)metrics->record_count);
    ps_error_append(&line, "%sloss %.4f", *line.text ? ", " : "", ps_metrics_loss(metrics));
    for (size_t i = 0; i < metrics->accumulator_count; i++) {
        const struct ps_accumulator *accumulator = &metrics->accumulators[i];
        if (accumulator->is_minor || !is_extra_scalar(accumulator))
            continue;
        double value = ps_accumulator_value(accumulator);
        if (isfinite(value))
            ps_error_append(&line, fabs(value) < 0.01 ? ", %s %.3g" : ", %s %.4f",
                            accumulator->name, value);
        else
            ps_error_append(&line, ", %s undefined", accumulator->name);
    }
    if (metrics->omitted_count > 0)
        ps_error_append(&line, " (--eval-steps leaves out %ju records)",
                        (uintmax_t)metrics->omitted_count);
    for (size_t i = 0; i < metrics->sliced_count; i++) {
        struct ps_error problem;
        if (ps_slices_check(&metrics->sliced[i], &problem) < 0)
            ps_error_append(&line, " (%s)", problem.text);
    }
    struct ps_metrics_text text;
    snprintf(text.text, sizeof text.text, "%.*s", (int)sizeof text.text - 1, line.text);
    return text;
}

void ps_metrics_put_unsliced(struct ps_buffer *buffer, const struct ps_metrics *metrics)
{
    ps_put_u64(buffer, metrics->record_count);
    ps_put_u64(buffer, metrics->correct_count);
    ps_put_u8(buffer, metrics->lacks_accuracy);
    ps_exact_sum_put(buffer, &metrics->loss);
    ps_unknown_keys_put(buffer, &metrics->unknown_keys);
    ps_put_u32(buffer, metrics->accumulator_count);
    for (size_t i = 0; i < metrics->accumulator_count; i++)
        ps_accumulator_put(buffer, &metrics->accumulators[i]);
}

void ps_metrics_get_unsliced(struct ps_cursor *cursor, struct ps_metrics *metrics)
{
    *metrics = (struct ps_metrics){.record_count = ps_get_u64(cursor)};
    metrics->correct_count = ps_get_u64(cursor);
    metrics->lacks_accuracy = ps_get_u8(cursor);
    ps_exact_sum_get(cursor, &metrics->loss);
    ps_unknown_keys_get(cursor, &metrics->unknown_keys);
    size_t count = ps_get_u32(cursor);
    ps_cursor_require(cursor, metrics->correct_count <= metrics->record_count);
    if (!ps_cursor_require(cursor, count <= ACCUMULATORS_MAX) || count == 0)
        return;
    metrics->accumulators =
        ps_allocate(count, sizeof *metrics->accumulators, &(struct ps_error){0});
    while (ps_cursor_require(cursor, metrics->accumulators) && metrics->accumulator_count < count)
        ps_accumulator_get(cursor, &metrics->accumulators[metrics->accumulator_count++]);
}

void ps_metrics_put(struct ps_buffer *buffer, const struct ps_metrics *metrics)
{
    ps_metrics_put_unsliced(buffer, metrics);
    ps_put_u8(buffer, metrics->sliced_count);
    for (size_t i = 0; i < metrics->sliced_count; i++)
        ps_slices_put(buffer, &metrics->sliced[i]);
}

void ps_metrics_get(struct ps_cursor *cursor, struct ps_metrics *metrics)
{
    ps_metrics_get_unsliced(cursor, metrics);
    size_t count = ps_get_u8(cursor);
    if (!ps_cursor_require(cursor, count <= PS_SLICED_FIELDS_MAX) || count == 0)
        return;
    metrics->sliced = ps_allocate(count, sizeof *metrics->sliced, &(struct ps_error){0});
    while (ps_cursor_require(cursor, metrics->sliced) && metrics->sliced_count < count)
        ps_slices_get(cursor, metrics, &metrics->sliced[metrics->sliced_count++]);
}
