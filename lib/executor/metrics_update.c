#include "executor/metrics_update.h"

/* Predictions are made for this many records at a time, and shared by all metrics. */
enum { GROUP_COUNT = 64 };

static bool next_metric(const struct ps_model *model, size_t *position,
                        struct ps_metric_spec *metric)
{
    return ps_metric_specs_next(&model->metrics, model->outputs, model->output_count, position,
                                metric);
}

/* The first output that classifies, or NULL. */
static const struct ps_output_spec *find_classifier(const struct ps_model *model)
{
    for (size_t i = 0; i < model->output_count; i++)
        if (ps_output_is_classifier(&model->outputs[i]))
            return &model->outputs[i];
    return NULL;
}

/* Gives the metrics an empty accumulator for each of the model's, unless they have them. */
static int open_accumulators(struct ps_metrics *metrics, const struct ps_model *model,
                             struct ps_error *err)
{
    if (metrics->accumulators)
        return 0;
    struct ps_metric_spec metric;
    size_t count = 0, labelled_count = 0;
    for (size_t position = 0; next_metric(model, &position, &metric);)
        count++;
    for (size_t i = 0; i < model->output_count; i++)
        labelled_count += model->outputs[i].kind != PS_OUTPUT_PLAIN;
    metrics->lacks_accuracy = !find_classifier(model);
    metrics->accumulators = ps_allocate(count, sizeof *metrics->accumulators, err);
    if (!metrics->accumulators)
        return -1;
    for (size_t position = 0; next_metric(model, &position, &metric);) {
        const struct ps_output_spec *spec = &model->outputs[metric.output];
        if (ps_accumulator_open(&metrics->accumulators[metrics->accumulator_count++], &metric, spec,
                                labelled_count > 1 ? spec->name : NULL, err) < 0)
            return -1;
    }
    return 0;
}

int ps_metrics_update_check_metric(const struct ps_model *model, const char *name,
                                   enum ps_metric_direction *direction, struct ps_error *err)
{
    struct ps_metrics empty = {0};
    enum ps_metric_direction own = PS_METRIC_NO_DIRECTION;
    int result = open_accumulators(&empty, model, err);
    if (result == 0)
        result = ps_metrics_find(&empty, name, &(double){0}, &own, err);
    ps_metrics_clear(&empty);
    *direction = *direction ? *direction : own;
    if (result == 0 && !*direction)
        return ps_fail_usage(
            err, "the model does not say which way %s is better; write max:%s or min:%s", name,
            name, name);
    return result;
}

struct ps_prediction ps_metrics_update_prediction(const struct ps_model *model,
                                                  const struct ps_output_spec *spec,
                                                  const struct ps_batch *batch,
                                                  const float *outputs, size_t record)
{
    struct ps_prediction prediction = {spec->kind, spec->count, outputs + record * spec->count};
    const void *labels = batch->columns[spec->label_field];
    if (model->schema.fields[spec->label_field].dtype == PS_F32)
        prediction.targets = (const float *)labels + record * spec->count;
    else
        prediction.label = (size_t)((const int32_t *)labels)[record];
    ps_prediction_find_argmax(&prediction);
    return prediction;
}

static void add_group(struct ps_metrics *metrics, const struct ps_model *model,
                      const struct ps_batch *batch, float *const *outputs, const float *losses,
                      size_t first)
{
    struct ps_prediction predictions[GROUP_COUNT];
    struct ps_metric_spec metric;
    struct ps_accumulator *accumulator = metrics->accumulators;
    size_t count = PS_MIN(batch->count - first, GROUP_COUNT);
    for (size_t position = 0, last_output = SIZE_MAX; next_metric(model, &position, &metric);
         accumulator++) {
        for (size_t i = 0; last_output != metric.output && i < count; i++) {
            predictions[i] = ps_metrics_update_prediction(model, &model->outputs[metric.output],
                                                          batch, outputs[metric.output], first + i);
            predictions[i].loss = losses[first + i];
            ps_prediction_normalise(&predictions[i]);
        }
        last_output = metric.output;
        ps_accumulator_add(accumulator, &metric, predictions, count);
    }
}

static void add_totals(struct ps_metrics *metrics, const struct ps_model *model,
                       const struct ps_batch *batch, float *const *outputs, const float *losses)
{
    const struct ps_output_spec *classifier = find_classifier(model);
    metrics->lacks_accuracy = !classifier;
    metrics->record_count += batch->count;
    for (size_t i = 0; i < batch->count; i++)
        ps_exact_sum_add(&metrics->loss, losses[i]);
    for (size_t i = 0; classifier && i < batch->count; i++) {
        struct ps_prediction prediction = ps_metrics_update_prediction(
            model, classifier, batch, outputs[classifier - model->outputs], i);
        metrics->correct_count += ps_prediction_is_correct(&prediction);
    }
}

int ps_metrics_update_add(struct ps_metrics *metrics, const struct ps_model *model,
                          enum ps_model_mode purpose, const struct ps_batch *batch,
                          float *const *outputs, const float *losses, struct ps_error *err)
{
    add_totals(metrics, model, batch, outputs, losses);
    if (purpose == PS_MODEL_TRAIN)
        return 0;
    if (open_accumulators(metrics, model, err) < 0)
        return -1;
    for (size_t first = 0; first < batch->count; first += GROUP_COUNT)
        add_group(metrics, model, batch, outputs, losses, first);
    for (size_t i = 0; i < metrics->accumulator_count; i++)
        if (ps_accumulator_check(&metrics->accumulators[i], err) < 0)
            return -1;
    return 0;
}
