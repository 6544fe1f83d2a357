#include "metrics/accumulator.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { HITS, PREDICTIONS, LABELS, PLANE_COUNT };

static struct ps_formula formula_of(const struct ps_accumulator *m)
{
    return (struct ps_formula){m->steps, m->steps ? m->width : 0};
}

static size_t count_count(const struct ps_accumulator *m)
{
    if (m->kind == PS_METRIC_FORMULA || m->kind == PS_METRIC_AUC)
        return 0;
    return m->width * (m->kind == PS_METRIC_SPEC_CONFUSION ? m->width : PLANE_COUNT);
}

/* steps are for a formula, and are copied. */
static int allocate(struct ps_accumulator *m, const struct ps_formula_step *steps,
                    struct ps_error *err)
{
    if (m->kind == PS_METRIC_AUC)
        return (m->ranks = ps_allocate(m->width, sizeof *m->ranks, err)) ? 0 : -1;
    if (m->kind != PS_METRIC_FORMULA)
        return (m->counts = ps_allocate(count_count(m), sizeof *m->counts, err)) ? 0 : -1;
    if (!(m->steps = ps_allocate(m->width, sizeof *steps, err)))
        return -1;
    memcpy(m->steps, steps, m->width * sizeof *steps);
    m->sums = ps_allocate(ps_formula_sum_count(formula_of(m)), sizeof *m->sums, err);
    return m->sums ? 0 : -1;
}

int ps_accumulator_open(struct ps_accumulator *m, const struct ps_metric_spec *g,
                        const struct ps_output_spec *outlet, const char *prefix,
                        struct ps_error *err)
{
    bool is_softmax = outlet->kind == PS_OUTLET_CLASSES;
    bool picks_one = is_softmax || outlet->count == 1;
    *m = (struct ps_accumulator){"",          g->kind,   g->sense, g->average,
                                 g->is_minor, picks_one, g->count};
    snprintf(m->name, sizeof m->name, "%.*s%s%s", PS_ACCUMULATOR_NAME_SIZE - PS_METRIC_NAME_MAX - 2,
             prefix ? prefix : "", prefix ? "." : "", g->name);
    if (g->kind == PS_METRIC_FORMULA)
        m->width = g->formula.step_count;
    if (g->kind == PS_METRIC_SPEC_CONFUSION && g->count == 1)
        m->width = 2;
    if (allocate(m, g->formula.steps, err) < 0)
        return -1;
    for (size_t i = 0; m->ranks && i < m->width; i++)
        m->ranks[i].is_wide = is_softmax;
    return 0;
}

int ps_accumulator_open_like(struct ps_accumulator *m, const struct ps_accumulator *o,
                             struct ps_error *err)
{
    *m = (struct ps_accumulator){"",          o->kind,         o->sense, o->average,
                                 o->is_minor, o->omits_unseen, o->width};
    memcpy(m->name, o->name, sizeof m->name);
    if (allocate(m, o->steps, err) < 0)
        return -1;
    for (size_t i = 0; m->ranks && o->ranks && i < m->width; i++)
        m->ranks[i].is_wide = o->ranks[i].is_wide;
    return 0;
}

static void free_ranks(struct ps_accumulator *m)
{
    for (size_t i = 0; m->ranks && i < m->width; i++)
        ps_auc_free(&m->ranks[i]);
    free(m->ranks);
    m->ranks = NULL;
}

void ps_accumulator_close(struct ps_accumulator *m)
{
    free_ranks(m);
    free(m->steps);
    free(m->sums);
    free(m->counts);
    *m = (struct ps_accumulator){0};
}

/* Logits order the records as their probabilities do, and do not round to 0 or 1. */
static double score_of(const struct ps_guess *v, size_t class)
{
    if (!ps_output_is_two_class(v->kind, v->count))
        return v->kind == PS_OUTLET_BINARY ? v->outputs[class] : ps_guess_probability(v, class);
    double logit = v->count == 1 ? v->outputs[0] : (double)v->outputs[1] - v->outputs[0];
    return class ? logit : -logit;
}

static bool is_predicted(const struct ps_metric_spec *g, const struct ps_guess *v, size_t class)
{
    if (ps_output_is_two_class(v->kind, v->count))
        return (score_of(v, 1) > g->threshold) == (class == 1);
    return v->kind == PS_OUTLET_BINARY ? v->outputs[class] > g->threshold : v->best == class;
}

static bool is_labelled(const struct ps_guess *v, size_t class)
{
    return v->kind == PS_OUTLET_BINARY && v->count == 1 ? ps_guess_is_true(v, 0) == (class == 1)
                                                        : ps_guess_is_true(v, class);
}

void ps_accumulator_add(struct ps_accumulator *m, const struct ps_metric_spec *g,
                        const struct ps_guess *v)
{
    if (m->kind == PS_METRIC_FORMULA) {
        ps_formula_add(formula_of(m), m->sums, v);
        m->part_count += ps_guess_part_count(v);
    } else if (m->kind == PS_METRIC_AUC) {
        for (size_t i = 0; i < m->width; i++)
            ps_auc_add(&m->ranks[i], score_of(v, g->first + i), is_labelled(v, g->first + i));
    } else if (m->kind == PS_METRIC_SPEC_CONFUSION && m->width == 2) {
        size_t class = g->first + g->count - 1;
        m->counts[2 * is_labelled(v, class) + is_predicted(g, v, class)]++;
    } else if (m->kind == PS_METRIC_SPEC_CONFUSION) {
        m->counts[v->label * m->width + v->best]++;
    } else if (v->kind == PS_OUTLET_CLASSES && m->width > 2) {
        m->counts[HITS * m->width + v->label] += v->best == v->label;
        m->counts[PREDICTIONS * m->width + v->best]++;
        m->counts[LABELS * m->width + v->label]++;
    } else {
        for (size_t i = 0; i < m->width; i++) {
            bool yes = is_predicted(g, v, g->first + i), is_true = is_labelled(v, g->first + i);
            m->counts[HITS * m->width + i] += yes && is_true;
            m->counts[PREDICTIONS * m->width + i] += yes;
            m->counts[LABELS * m->width + i] += is_true;
        }
    }
}

int ps_accumulator_check(const struct ps_accumulator *m, struct ps_error *err)
{
    for (size_t i = 0; m->ranks && i < m->width; i++)
        if (ps_auc_check(&m->ranks[i], err) < 0)
            return ps_fail_within(err, "%s", m->name);
    return 0;
}

static bool can_merge(const struct ps_accumulator *m, const struct ps_accumulator *other)
{
    if (strcmp(m->name, other->name) != 0 || m->kind != other->kind || m->width != other->width ||
        ps_formula_sum_count(formula_of(m)) != ps_formula_sum_count(formula_of(other)))
        return false;
    for (size_t i = 0; m->kind == PS_METRIC_AUC && i < m->width; i++)
        if (!m->ranks || !other->ranks || m->ranks[i].is_wide != other->ranks[i].is_wide)
            return false;
    return true;
}

int ps_accumulator_merge(struct ps_accumulator *m, const struct ps_accumulator *other,
                         struct ps_error *err)
{
    if (!can_merge(m, other))
        return ps_fail(err, "the workers disagree on what %s is", m->name);
    for (size_t i = 0, count = ps_formula_sum_count(formula_of(m)); i < count; i++)
        ps_exact_sum_merge(&m->sums[i], &other->sums[i]);
    m->part_count += other->part_count;
    for (size_t i = 0, count = count_count(m); i < count; i++)
        m->counts[i] += other->counts[i];
    for (size_t i = 0; m->ranks && i < m->width; i++)
        ps_auc_merge(&m->ranks[i], &other->ranks[i]);
    return ps_accumulator_check(m, err);
}

void ps_accumulator_finalize(struct ps_accumulator *m)
{
    if (m->ranks)
        m->settled_area = ps_accumulator_value(m);
    free_ranks(m);
}

static double mean_area(const struct ps_accumulator *m)
{
    double sum = 0, weights = 0;
    for (size_t i = 0; i < m->width; i++) {
        double weight =
            m->average == PS_AVERAGE_WEIGHTED ? (double)ps_auc_positive_count(&m->ranks[i]) : 1;
        sum += weight > 0 ? weight * ps_auc_area(&m->ranks[i]) : 0;
        weights += weight;
    }
    return sum / weights;
}

/* As in scikit-learn, a share of nothing is 0. */
static double mean_share(const struct ps_accumulator *m)
{
    double sum = 0, weights = 0;
    for (size_t i = 0; i < m->width; i++) {
        double hits = (double)m->counts[HITS * m->width + i],
               predictions = (double)m->counts[PREDICTIONS * m->width + i],
               labels = (double)m->counts[LABELS * m->width + i];
        double whole = m->kind == PS_METRIC_PRECISION ? predictions
                       : m->kind == PS_METRIC_RECALL  ? labels
                                                      : (predictions + labels) / 2;
        if (m->average == PS_AVERAGE_MICRO) {
            sum += hits;
            weights += whole;
        } else if (predictions + labels > 0 || !m->omits_unseen) {
            double weight = m->average == PS_AVERAGE_WEIGHTED ? labels : 1;
            sum += whole > 0 ? weight * (hits / whole) : 0;
            weights += weight;
        }
    }
    return weights > 0 ? sum / weights : 0;
}

double ps_accumulator_value(const struct ps_accumulator *m)
{
    if (m->kind == PS_METRIC_FORMULA)
        return ps_formula_value(formula_of(m), m->sums, m->part_count);
    if (m->kind == PS_METRIC_AUC)
        return m->ranks ? mean_area(m) : m->settled_area;
    return m->kind == PS_METRIC_SPEC_CONFUSION ? NAN : mean_share(m);
}

/* A task of a few records meets few of many classes. */
static void put_counts(struct ps_buffer *buffer, const struct ps_accumulator *m)
{
    size_t count = count_count(m);
    for (size_t i = 0; i < count; i++) {
        if (m->counts[i] > 0) {
            ps_put_u32(buffer, i);
            ps_put_u64(buffer, m->counts[i]);
        }
    }
    ps_put_u32(buffer, count);
}

void ps_accumulator_put(struct ps_buffer *buffer, const struct ps_accumulator *m)
{
    const size_t make[] = {m->kind, m->sense, m->average, m->is_minor, m->omits_unseen, m->width};
    ps_put_text(buffer, m->name);
    for (size_t i = 0; i < PS_COUNT_OF(make); i++)
        ps_put_u32(buffer, make[i]);
    if (m->kind == PS_METRIC_FORMULA) {
        for (size_t i = 0; i < m->width; i++) {
            ps_put_u8(buffer, m->steps[i].op);
            ps_put_f64(buffer, m->steps[i].number);
        }
        ps_put_u64(buffer, m->part_count);
        for (size_t i = 0, count = ps_formula_sum_count(formula_of(m)); i < count; i++)
            ps_exact_sum_put(buffer, &m->sums[i]);
    } else if (m->kind == PS_METRIC_AUC) {
        ps_put_u8(buffer, !m->ranks);
        ps_put_f64(buffer, m->settled_area);
        for (size_t i = 0; m->ranks && i < m->width; i++)
            ps_auc_put(buffer, &m->ranks[i]);
    } else {
        put_counts(buffer, m);
    }
}

static bool get_make(struct ps_cursor *cursor, struct ps_accumulator *m)
{
    static const size_t width_max[PS_METRIC_KIND_COUNT] = {
        PS_FORMULA_STEPS_MAX,   PS_COUNTED_CLASSES_MAX, PS_COUNTED_CLASSES_MAX,
        PS_COUNTED_CLASSES_MAX, PS_PAIRED_CLASSES_MAX,  PS_PAIRED_CLASSES_MAX};
    ps_text_scrub(m->name, sizeof m->name, ps_get_span(cursor));
    uint32_t kind = ps_get_u32(cursor), sense = ps_get_u32(cursor), average = ps_get_u32(cursor);
    m->is_minor = ps_get_u32(cursor);
    m->omits_unseen = ps_get_u32(cursor);
    m->width = ps_get_u32(cursor);
    if (kind >= PS_METRIC_KIND_COUNT || sense >= PS_SENSE_COUNT || average >= PS_AVERAGE_COUNT)
        return false;
    m->kind = (enum ps_metric_kind)kind;
    m->sense = (enum ps_sense)sense;
    m->average = (enum ps_average)average;
    return m->width <= width_max[kind];
}

static void get_formula(struct ps_cursor *cursor, struct ps_accumulator *m)
{
    struct ps_formula_step steps[PS_FORMULA_STEPS_MAX];
    for (size_t i = 0; i < m->width; i++) {
        steps[i].op = (enum ps_formula_op)ps_get_u8(cursor);
        steps[i].number = ps_get_f64(cursor);
    }
    if (!ps_cursor_require(cursor, ps_formula_is_valid((struct ps_formula){steps, m->width}) &&
                                       allocate(m, steps, &(struct ps_error){0}) == 0))
        return;
    m->part_count = ps_get_u64(cursor);
    for (size_t i = 0, count = ps_formula_sum_count(formula_of(m)); i < count; i++)
        ps_exact_sum_get(cursor, &m->sums[i]);
}

void ps_accumulator_get(struct ps_cursor *cursor, struct ps_accumulator *m)
{
    struct ps_error ignored;
    *m = (struct ps_accumulator){0};
    if (!ps_cursor_require(cursor, get_make(cursor, m)))
        return;
    if (m->kind == PS_METRIC_FORMULA) {
        get_formula(cursor, m);
    } else if (m->kind == PS_METRIC_AUC) {
        bool is_settled = ps_get_u8(cursor);
        m->settled_area = ps_get_f64(cursor);
        if (!is_settled && ps_cursor_require(cursor, allocate(m, NULL, &ignored) == 0))
            for (size_t i = 0; i < m->width; i++)
                ps_auc_get(cursor, &m->ranks[i]);
    } else if (ps_cursor_require(cursor, allocate(m, NULL, &ignored) == 0)) {
        for (size_t i; (i = ps_get_u32(cursor)) < count_count(m) && !cursor->failed;)
            m->counts[i] = ps_get_u64(cursor);
    }
}
