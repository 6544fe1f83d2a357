#include "eval/ensemble.h"

#include "executor/metrics_update.h"

#include <math.h>

/* A logit under a sigmoid has a sum for no and one for yes, just like a softmax of two. */
static size_t sum_count(const struct ps_output_spec *spec)
{
    return spec->count * (spec->kind == PS_OUTPUT_BINARY ? 2 : 1);
}

int ps_ensemble_open(struct ps_ensemble *e, struct ps_arena *arena, const struct ps_model *first,
                     size_t capacity, struct ps_error *err)
{
    e->model = first;
    for (size_t i = 0; i < first->output_count; i++) {
        const struct ps_output_spec *spec = &first->outputs[i];
        e->sums[i] = ps_arena_allocate(arena, capacity, sum_count(spec) * sizeof(double), err);
        e->outputs[i] = ps_arena_allocate(arena, capacity, spec->count * sizeof(float), err);
        if (!e->sums[i] || !e->outputs[i])
            return -1;
    }
    e->losses = ps_arena_allocate(arena, capacity, sizeof *e->losses, err);
    return e->losses ? 0 : -1;
}

int ps_ensemble_check(const struct ps_ensemble *e, const struct ps_model *model,
                      struct ps_error *err)
{
    if (model->output_count != e->model->output_count)
        return ps_fail(err, "it has %zu outputs, and the ensemble's first member has %zu",
                       model->output_count, e->model->output_count);
    for (size_t i = 0; i < model->output_count; i++) {
        const struct ps_output_spec *own = &model->outputs[i], *first = &e->model->outputs[i];
        bool is_pair =
            ps_output_is_classifier(own) && ps_output_is_classifier(first) && sum_count(own) == 2;
        if (sum_count(own) != sum_count(first) || (own->kind != first->kind && !is_pair))
            return ps_fail(err, "its `%s` is not of the kind and size of the first one's `%s`",
                           own->name, first->name);
        if (own->kind == PS_OUTPUT_PLAIN)
            continue;
        const struct ps_field *label = &model->schema.fields[own->label_field],
                              *wanted = &e->model->schema.fields[first->label_field];
        if (strcmp(label->name, wanted->name) != 0)
            return ps_fail(err, "it predicts `%s`, and the ensemble's first predicts `%s`",
                           label->name, wanted->name);
        if (ps_field_check_compatible(label, wanted, err) < 0)
            return ps_fail_prefix(err,
                                  "its label differs from that of the ensemble's first member");
    }
    return 0;
}

/* log(exp(x) + exp(y)) */
static double log_add_exp(double x, double y)
{
    if (x == y)
        return x + M_LN2;
    return (x > y ? x : y) + log1p(exp(-fabs(x - y)));
}

static void add_record(double *sums, bool is_first, const struct ps_output_spec *spec,
                       const float *outputs)
{
    struct ps_prediction prediction = {spec->kind, spec->count, outputs};
    ps_prediction_find_argmax(&prediction);
    ps_prediction_normalise(&prediction);
    double shift =
        spec->kind == PS_OUTPUT_CLASSES ? outputs[prediction.argmax] + log(prediction.exp_sum) : 0;
    for (size_t k = 0; k < sum_count(spec); k++) {
        double term;
        if (spec->kind == PS_OUTPUT_BINARY)
            term = -log_add_exp(0, k % 2 ? -outputs[k / 2] : outputs[k / 2]);
        else
            term = outputs[k] - shift;
        if (is_first)
            sums[k] = term;
        else
            sums[k] = ps_output_is_classifier(spec) ? log_add_exp(sums[k], term) : sums[k] + term;
    }
}

void ps_ensemble_add(struct ps_ensemble *e, const struct ps_executor *executor)
{
    for (size_t i = 0; i < e->model->output_count; i++) {
        const struct ps_output_spec *spec = &executor->model.outputs[i];
        for (size_t r = 0; r < executor->batch.count; r++)
            add_record(e->sums[i] + r * sum_count(spec), e->member_count == 0, spec,
                       executor->outputs[i] + r * spec->count);
    }
    e->member_count++;
}

static double loss_of(struct ps_prediction prediction)
{
    double sum = 0;
    ps_prediction_normalise(&prediction);
    for (size_t part = 0; part < ps_prediction_part_count(&prediction); part++) {
        double residual =
            ps_prediction_value(&prediction, part) - ps_prediction_label(&prediction, part);
        sum += prediction.kind == PS_OUTPUT_VALUES ? residual * residual
                                                   : ps_prediction_log_loss(&prediction, part);
    }
    return sum / (double)ps_prediction_part_count(&prediction);
}

/* A classifier's mean is a logit again. */
static double mean_output(const struct ps_output_spec *spec, const double *sums, size_t k,
                          double member_count)
{
    if (spec->kind == PS_OUTPUT_BINARY)
        return sums[2 * k + 1] - sums[2 * k];
    return ps_output_is_classifier(spec) ? sums[k] - log(member_count) : sums[k] / member_count;
}

void ps_ensemble_finish(struct ps_ensemble *e, size_t count, const struct ps_batch *labels)
{
    memset(e->losses, 0, count * sizeof *e->losses);
    for (size_t i = 0; i < e->model->output_count; i++) {
        const struct ps_output_spec *spec = &e->model->outputs[i];
        for (size_t k = 0; k < count * spec->count; k++)
            e->outputs[i][k] = (float)mean_output(spec, e->sums[i], k, (double)e->member_count);
        for (size_t r = 0; labels && spec->kind != PS_OUTPUT_PLAIN && r < count; r++)
            e->losses[r] += (float)loss_of(
                ps_metrics_update_prediction(e->model, spec, labels, e->outputs[i], r));
    }
    e->member_count = 0;
}
