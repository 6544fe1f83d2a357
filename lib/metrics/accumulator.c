#include "metrics/accumulator.h"

#include "base/text.h"
#include "metrics/calibration_curve.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TRUE_POSITIVES, PREDICTIONS, LABELS, COUNTERS_PER_CLASS };

/* The first sum is of the log losses for normalized entropy, and of the predictions for
 * calibration. */
enum { NUMERATOR_SUM, LABEL_SUM, RATIO_SUM_COUNT };

static struct ps_formula formula_of(const struct ps_accumulator *a)
{
    return (struct ps_formula){a->steps, a->steps ? a->width : 0};
}

static bool is_ratio_of_sums(const struct ps_accumulator *a)
{
    return a->kind == PS_METRIC_NORMALIZED_ENTROPY || a->kind == PS_METRIC_CALIBRATION;
}

static size_t sum_count(const struct ps_accumulator *a)
{
    return is_ratio_of_sums(a) ? RATIO_SUM_COUNT : ps_formula_sum_count(formula_of(a));
}

static size_t counter_count(const struct ps_accumulator *a)
{
    if (a->kind == PS_METRIC_CALIBRATION_CURVE)
        return PS_CURVE_COUNTER_COUNT;
    if (a->kind == PS_METRIC_FORMULA || ps_metric_is_area(a->kind) || is_ratio_of_sums(a))
        return 0;
    return a->width * (a->kind == PS_METRIC_CONFUSION ? a->width : COUNTERS_PER_CLASS);
}

size_t ps_accumulator_size(const struct ps_accumulator *a)
{
    return sizeof *a + sum_count(a) * sizeof *a->sums + counter_count(a) * sizeof *a->counts +
           (ps_metric_is_area(a->kind) ? a->width * sizeof *a->aucs : 0);
}

/* Gives a described accumulator its empty sums. Only a formula has `steps`, which are copied. */
static int allocate(struct ps_accumulator *a, const struct ps_formula_step *steps,
                    struct ps_error *err)
{
    bool is_area = ps_metric_is_area(a->kind);
    a->steps = steps ? ps_allocate(a->width, sizeof *steps, err) : NULL;
    if (a->steps)
        memcpy(a->steps, steps, a->width * sizeof *steps);
    a->sums = ps_allocate(sum_count(a), sizeof *a->sums, err);
    a->counts = ps_allocate(counter_count(a), sizeof *a->counts, err);
    a->aucs = is_area ? ps_allocate(a->width, sizeof *a->aucs, err) : NULL;
    return !a->sums || !a->counts || (steps && !a->steps) || (is_area && !a->aucs) ? -1 : 0;
}

int ps_accumulator_open(struct ps_accumulator *a, const struct ps_metric_spec *spec,
                        const struct ps_output_spec *output, const char *prefix,
                        struct ps_error *err)
{
    bool is_softmax = output->kind == PS_OUTPUT_CLASSES;
    *a = (struct ps_accumulator){.kind = spec->kind,
                                 .direction = spec->direction,
                                 .average = spec->average,
                                 .is_minor = spec->is_minor,
                                 .omits_unseen = is_softmax || output->count == 1,
                                 .width = spec->count};
    snprintf(a->name, sizeof a->name, "%.*s%s%s", PS_ACCUMULATOR_NAME_SIZE - PS_METRIC_NAME_MAX - 2,
             prefix ? prefix : "", prefix ? "." : "", spec->name);
    if (spec->kind == PS_METRIC_FORMULA)
        a->width = spec->formula.step_count;
    if (spec->kind == PS_METRIC_CONFUSION && spec->count == 1)
        a->width = 2;
    if (allocate(a, spec->formula.steps, err) < 0)
        return -1;
    enum ps_auc_key key = is_softmax ? PS_AUC_DOUBLE : PS_AUC_FLOAT;
    for (size_t i = 0; a->aucs && i < a->width; i++)
        a->aucs[i].key = a->kind == PS_METRIC_GAUC ? PS_AUC_GROUPED : key;
    return 0;
}

int ps_accumulator_open_like(struct ps_accumulator *a, const struct ps_accumulator *other,
                             struct ps_error *err)
{
    *a = *other;
    a->part_count = 0;
    if (allocate(a, other->steps, err) < 0)
        return -1;
    for (size_t i = 0; a->aucs && i < a->width; i++)
        a->aucs[i].key = other->aucs ? other->aucs[i].key : PS_AUC_GROUPED;
    return 0;
}

static void free_aucs(struct ps_accumulator *a)
{
    for (size_t i = 0; a->aucs && i < a->width; i++)
        ps_auc_free(&a->aucs[i]);
    free(a->aucs);
    a->aucs = NULL;
}

void ps_accumulator_close(struct ps_accumulator *a)
{
    free_aucs(a);
    free(a->steps);
    free(a->sums);
    free(a->counts);
    *a = (struct ps_accumulator){0};
}

/* Logits order the records as their probabilities do, and do not round to 0 or 1. */
static double score_of(const struct ps_prediction *p, size_t class)
{
    if (p->kind == PS_OUTPUT_CLASSES && p->count != 2)
        return ps_prediction_probability(p, class);
    return ps_prediction_log_odds(p, class);
}

static bool is_predicted(const struct ps_metric_spec *spec, const struct ps_prediction *p,
                         size_t class)
{
    if (ps_output_is_two_class(p->kind, p->count))
        return (score_of(p, 1) > spec->threshold) == (class == 1);
    return p->kind == PS_OUTPUT_BINARY ? p->outputs[class] > spec->threshold : p->argmax == class;
}

static bool is_labelled(const struct ps_prediction *p, size_t class)
{
    if (p->kind == PS_OUTPUT_BINARY && p->count == 1)
        return ps_prediction_has_label(p, 0) == (class == 1);
    return ps_prediction_has_label(p, class);
}

static void add_to_ratio(struct ps_accumulator *a, const struct ps_prediction *p, size_t class)
{
    if (p->kind == PS_OUTPUT_VALUES) {
        for (size_t part = 0; part < p->count; part++) {
            ps_exact_sum_add(&a->sums[NUMERATOR_SUM], p->outputs[part]);
            ps_exact_sum_add(&a->sums[LABEL_SUM], ps_prediction_label(p, part));
        }
        return;
    }
    double logit = ps_prediction_log_odds(p, class), label = ps_prediction_class_label(p, class);
    ps_exact_sum_add(&a->sums[NUMERATOR_SUM], a->kind == PS_METRIC_CALIBRATION
                                                  ? 1 / (1 + exp(-logit))
                                                  : ps_logit_log_loss(logit, label));
    ps_exact_sum_add(&a->sums[LABEL_SUM], label);
    a->part_count++;
}

static inline void count_prediction(struct ps_accumulator *a, const struct ps_metric_spec *spec,
                                    const struct ps_prediction *p)
{
    if (a->kind == PS_METRIC_FORMULA) {
        a->part_count += ps_prediction_part_count(p);
    } else if (ps_metric_is_area(a->kind)) {
        for (size_t i = 0; i < a->width && (p->has_group || a->kind != PS_METRIC_GAUC); i++)
            ps_auc_add(&a->aucs[i], score_of(p, spec->first + i), is_labelled(p, spec->first + i),
                       p->group);
    } else if (is_ratio_of_sums(a)) {
        add_to_ratio(a, p, spec->first);
    } else if (a->kind == PS_METRIC_CALIBRATION_CURVE) {
        ps_calibration_curve_add(a->counts, ps_prediction_log_odds(p, spec->first),
                                 ps_prediction_class_label(p, spec->first));
    } else if (a->kind == PS_METRIC_CONFUSION && a->width == 2) {
        size_t class = spec->first + spec->count - 1;
        a->counts[2 * is_labelled(p, class) + is_predicted(spec, p, class)]++;
    } else if (a->kind == PS_METRIC_CONFUSION) {
        a->counts[p->label * a->width + p->argmax]++;
    } else if (p->kind == PS_OUTPUT_CLASSES && a->width > 2) {
        a->counts[TRUE_POSITIVES * a->width + p->label] += p->argmax == p->label;
        a->counts[PREDICTIONS * a->width + p->argmax]++;
        a->counts[LABELS * a->width + p->label]++;
    } else {
        for (size_t i = 0; i < a->width; i++) {
            bool is_positive = is_predicted(spec, p, spec->first + i);
            bool is_true = is_labelled(p, spec->first + i);
            a->counts[TRUE_POSITIVES * a->width + i] += is_positive && is_true;
            a->counts[PREDICTIONS * a->width + i] += is_positive;
            a->counts[LABELS * a->width + i] += is_true;
        }
    }
}

void ps_accumulator_add(struct ps_accumulator *a, const struct ps_metric_spec *spec,
                        const struct ps_prediction *predictions, size_t count)
{
    if (a->kind == PS_METRIC_FORMULA)
        ps_formula_add(formula_of(a), a->sums, predictions, count);
    for (size_t i = 0; i < count; i++)
        count_prediction(a, spec, &predictions[i]);
}

int ps_accumulator_check(const struct ps_accumulator *a, struct ps_error *err)
{
    for (size_t i = 0; a->aucs && i < a->width; i++)
        if (a->aucs[i].keys[0].failed || a->aucs[i].keys[1].failed)
            return ps_fail(err, "%s: out of memory", a->name);
    return 0;
}

static bool can_merge(const struct ps_accumulator *a, const struct ps_accumulator *other)
{
    if (strcmp(a->name, other->name) != 0 || a->kind != other->kind || a->width != other->width ||
        sum_count(a) != sum_count(other))
        return false;
    for (size_t i = 0; ps_metric_is_area(a->kind) && i < a->width; i++)
        if (!a->aucs || !other->aucs || a->aucs[i].key != other->aucs[i].key)
            return false;
    return true;
}

int ps_accumulator_merge(struct ps_accumulator *a, const struct ps_accumulator *other,
                         struct ps_error *err)
{
    if (!can_merge(a, other))
        return ps_fail(err, "the workers disagree on what %s is", a->name);
    for (size_t i = 0, count = sum_count(a); i < count; i++)
        ps_exact_sum_merge(&a->sums[i], &other->sums[i]);
    a->part_count += other->part_count;
    for (size_t i = 0, count = counter_count(a); i < count; i++)
        a->counts[i] += other->counts[i];
    for (size_t i = 0; a->aucs && i < a->width; i++)
        ps_auc_merge(&a->aucs[i], &other->aucs[i]);
    return ps_accumulator_check(a, err);
}

void ps_accumulator_finalize(struct ps_accumulator *a)
{
    if (a->aucs)
        a->final_auc = ps_accumulator_value(a);
    free_aucs(a);
}

static double area_of(enum ps_metric_kind kind, const struct ps_auc *auc)
{
    if (kind == PS_METRIC_GAUC)
        return ps_auc_grouped_area(auc);
    return kind == PS_METRIC_PR_AUC ? ps_auc_average_precision(auc) : ps_auc_area(auc);
}

static double average_auc(const struct ps_accumulator *a)
{
    double sum = 0, weights = 0;
    for (size_t i = 0; i < a->width; i++) {
        double weight =
            a->average == PS_AVERAGE_WEIGHTED ? (double)ps_auc_positive_count(&a->aucs[i]) : 1;
        sum += weight > 0 ? weight * area_of(a->kind, &a->aucs[i]) : 0;
        weights += weight;
    }
    return sum / weights;
}

/* Precision, recall or F1. As in scikit-learn, a ratio with a denominator of 0 is 0. */
static double average_ratio(const struct ps_accumulator *a)
{
    double sum = 0, weights = 0;
    for (size_t i = 0; i < a->width; i++) {
        double true_positives = (double)a->counts[TRUE_POSITIVES * a->width + i];
        double predictions = (double)a->counts[PREDICTIONS * a->width + i];
        double labels = (double)a->counts[LABELS * a->width + i];
        double denominator = a->kind == PS_METRIC_PRECISION ? predictions : labels;
        if (a->kind == PS_METRIC_F1)
            denominator = (predictions + labels) / 2;
        if (a->average == PS_AVERAGE_MICRO) {
            sum += true_positives;
            weights += denominator;
        } else if (predictions + labels > 0 || !a->omits_unseen) {
            double weight = a->average == PS_AVERAGE_WEIGHTED ? labels : 1;
            sum += denominator > 0 ? weight * (true_positives / denominator) : 0;
            weights += weight;
        }
    }
    return weights > 0 ? sum / weights : 0;
}

/* Normalized entropy is the log loss over that of a model which always predicts the mean label. */
static double ratio_of_sums(const struct ps_accumulator *a)
{
    double numerator = ps_exact_sum_value(&a->sums[NUMERATOR_SUM]);
    double labels = ps_exact_sum_value(&a->sums[LABEL_SUM]), count = (double)a->part_count;
    if (a->kind == PS_METRIC_CALIBRATION)
        return labels != 0 ? numerator / labels : NAN;
    if (!(labels > 0 && labels < count))
        return NAN;
    return -numerator / (labels * log(labels / count) + (count - labels) * log1p(-labels / count));
}

double ps_accumulator_value(const struct ps_accumulator *a)
{
    if (a->kind == PS_METRIC_FORMULA)
        return ps_formula_value(formula_of(a), a->sums, a->part_count);
    if (ps_metric_is_area(a->kind))
        return a->aucs ? average_auc(a) : a->final_auc;
    if (is_ratio_of_sums(a))
        return ratio_of_sums(a);
    return ps_metric_is_scalar(a->kind) ? average_ratio(a) : NAN;
}

void ps_accumulator_put(struct ps_buffer *buffer, const struct ps_accumulator *a)
{
    const size_t header[] = {a->kind,     a->direction,    a->average,
                             a->is_minor, a->omits_unseen, a->width};
    ps_put_text(buffer, a->name);
    for (size_t i = 0; i < PS_COUNT_OF(header); i++)
        ps_put_u32(buffer, header[i]);
    if (a->kind == PS_METRIC_FORMULA || is_ratio_of_sums(a)) {
        for (size_t i = 0; a->steps && i < a->width; i++) {
            ps_put_u8(buffer, a->steps[i].op);
            ps_put_f64(buffer, a->steps[i].number);
        }
        ps_put_u64(buffer, a->part_count);
        for (size_t i = 0, count = sum_count(a); i < count; i++)
            ps_exact_sum_put(buffer, &a->sums[i]);
    } else if (ps_metric_is_area(a->kind)) {
        ps_put_u8(buffer, !a->aucs);
        ps_put_f64(buffer, a->final_auc);
        for (size_t i = 0; a->aucs && i < a->width; i++)
            ps_auc_put(buffer, &a->aucs[i]);
    } else {
        /* Stored sparsely, as a task of a few records meets few of many classes. */
        size_t count = counter_count(a);
        for (size_t i = 0; i < count; i++) {
            if (a->counts[i] > 0) {
                ps_put_u32(buffer, i);
                ps_put_u64(buffer, a->counts[i]);
            }
        }
        ps_put_u32(buffer, count);
    }
}

static bool get_header(struct ps_cursor *cursor, struct ps_accumulator *a)
{
    ps_text_sanitize(a->name, sizeof a->name, ps_get_span(cursor));
    a->kind = ps_get_u32(cursor);
    a->direction = ps_get_u32(cursor);
    a->average = ps_get_u32(cursor);
    a->is_minor = ps_get_u32(cursor);
    a->omits_unseen = ps_get_u32(cursor);
    a->width = ps_get_u32(cursor);
    return a->kind < PS_METRIC_KIND_COUNT && a->direction < PS_METRIC_DIRECTION_COUNT &&
           a->average < PS_AVERAGE_COUNT && a->width <= ps_metric_width_max(a->kind);
}

static void get_sums(struct ps_cursor *cursor, struct ps_accumulator *a)
{
    a->part_count = ps_get_u64(cursor);
    for (size_t i = 0, count = sum_count(a); i < count; i++)
        ps_exact_sum_get(cursor, &a->sums[i]);
}

static void get_aucs(struct ps_cursor *cursor, struct ps_accumulator *a)
{
    for (size_t i = 0; i < a->width; i++) {
        ps_auc_get(cursor, &a->aucs[i]);
        ps_cursor_require(cursor,
                          (a->aucs[i].key == PS_AUC_GROUPED) == (a->kind == PS_METRIC_GAUC));
    }
}

static void get_formula(struct ps_cursor *cursor, struct ps_accumulator *a)
{
    struct ps_formula_step steps[PS_FORMULA_STEPS_MAX];
    for (size_t i = 0; i < a->width; i++) {
        steps[i].op = (enum ps_formula_op)ps_get_u8(cursor);
        steps[i].number = ps_get_f64(cursor);
    }
    if (ps_cursor_require(cursor, ps_formula_is_valid((struct ps_formula){steps, a->width}) &&
                                      allocate(a, steps, &(struct ps_error){0}) == 0))
        get_sums(cursor, a);
}

void ps_accumulator_get(struct ps_cursor *cursor, struct ps_accumulator *a)
{
    struct ps_error ignored;
    *a = (struct ps_accumulator){0};
    if (!ps_cursor_require(cursor, get_header(cursor, a)))
        return;
    if (a->kind == PS_METRIC_FORMULA) {
        get_formula(cursor, a);
    } else if (is_ratio_of_sums(a)) {
        if (ps_cursor_require(cursor, allocate(a, NULL, &ignored) == 0))
            get_sums(cursor, a);
    } else if (ps_metric_is_area(a->kind)) {
        bool is_final = ps_get_u8(cursor);
        a->final_auc = ps_get_f64(cursor);
        if (!is_final && ps_cursor_require(cursor, allocate(a, NULL, &ignored) == 0))
            get_aucs(cursor, a);
    } else if (ps_cursor_require(cursor, allocate(a, NULL, &ignored) == 0)) {
        for (size_t i; (i = ps_get_u32(cursor)) < counter_count(a) && !cursor->failed;)
            a->counts[i] = ps_get_u64(cursor);
    }
}
