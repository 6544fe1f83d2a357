#include "executor/metrics_update.h"

/* Records whose guesses are made once, for all gauges. */
enum { GROUP_COUNT = 64 };

static bool next_gauge(const struct ps_model *model, size_t *position, struct ps_metric_spec *gauge)
{
    return ps_metric_specs_next(&model->gauges, model->outlets, model->outlet_count, position,
                                gauge);
}

/* The first outlet that classifies, or NULL. */
static const struct ps_output_spec *find_classifier(const struct ps_model *model)
{
    for (size_t i = 0; i < model->outlet_count; i++)
        if (model->outlets[i].kind == PS_OUTLET_CLASSES ||
            model->outlets[i].kind == PS_OUTLET_BINARY)
            return &model->outlets[i];
    return NULL;
}

/* Gives metrics that have no meters yet the empty ones of that model. */
static int open_meters(struct ps_metrics *metrics, const struct ps_model *model,
                       struct ps_error *err)
{
    if (metrics->meters)
        return 0;
    struct ps_metric_spec gauge;
    size_t count = 0, labelled_count = 0;
    for (size_t position = 0; next_gauge(model, &position, &gauge);)
        count++;
    for (size_t i = 0; i < model->outlet_count; i++)
        labelled_count += model->outlets[i].kind != PS_OUTLET_PLAIN;
    metrics->lacks_accuracy = !find_classifier(model);
    if (!(metrics->meters = ps_allocate(count, sizeof *metrics->meters, err)))
        return -1;
    for (size_t position = 0; next_gauge(model, &position, &gauge);) {
        const struct ps_output_spec *outlet = &model->outlets[gauge.outlet];
        if (ps_accumulator_open(&metrics->meters[metrics->meter_count++], &gauge, outlet,
                                labelled_count > 1 ? outlet->name : NULL, err) < 0)
            return -1;
    }
    return 0;
}

int ps_metrics_update_check_metric(const struct ps_model *model, const char *name,
                                   enum ps_sense *sense, struct ps_error *err)
{
    struct ps_metrics empty = {0};
    enum ps_sense own = PS_SENSE_UNKNOWN;
    int result = open_meters(&empty, model, err) < 0
                     ? -1
                     : ps_metrics_find(&empty, name, &(double){0}, &own, err);
    ps_metrics_clear(&empty);
    *sense = *sense ? *sense : own;
    if (result == 0 && !*sense)
        return ps_fail_usage(
            err, "the model does not say which way %s is better; write max:%s or min:%s", name,
            name, name);
    return result;
}

struct ps_guess ps_metrics_update_judge(const struct ps_model *model,
                                        const struct ps_output_spec *outlet,
                                        const struct ps_batch *batch, const float *outputs,
                                        size_t record)
{
    struct ps_guess guess = {outlet->kind, outlet->count, outputs + record * outlet->count};
    const void *labels = batch->columns[outlet->label_field];
    if (model->schema.fields[outlet->label_field].dtype == PS_F32)
        guess.targets = (const float *)labels + record * outlet->count;
    else
        guess.label = (size_t)((const int32_t *)labels)[record];
    ps_guess_choose(&guess);
    return guess;
}

static void add_group(struct ps_metrics *metrics, const struct ps_model *model,
                      const struct ps_batch *batch, float *const *outputs, const float *losses,
                      size_t first)
{
    struct ps_guess guesses[GROUP_COUNT];
    struct ps_metric_spec gauge;
    struct ps_accumulator *meter = metrics->meters;
    size_t count = PS_MIN(batch->count - first, GROUP_COUNT);
    for (size_t position = 0, judged = SIZE_MAX; next_gauge(model, &position, &gauge); meter++) {
        for (size_t i = 0; judged != gauge.outlet && i < count; i++) {
            guesses[i] = ps_metrics_update_judge(model, &model->outlets[gauge.outlet], batch,
                                                 outputs[gauge.outlet], first + i);
            guesses[i].loss = losses[first + i];
            ps_guess_normalise(&guesses[i]);
        }
        judged = gauge.outlet;
        for (size_t i = 0; i < count; i++)
            ps_accumulator_add(meter, &gauge, &guesses[i]);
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
        struct ps_guess guess = ps_metrics_update_judge(model, classifier, batch,
                                                        outputs[classifier - model->outlets], i);
        metrics->right_count += ps_guess_is_right(&guess);
    }
}

int ps_metrics_update_add(struct ps_metrics *metrics, const struct ps_model *model,
                          enum ps_purpose purpose, const struct ps_batch *batch,
                          float *const *outputs, const float *losses, struct ps_error *err)
{
    add_totals(metrics, model, batch, outputs, losses);
    if (purpose == PS_FOR_TRAINING)
        return 0;
    if (open_meters(metrics, model, err) < 0)
        return -1;
    for (size_t first = 0; first < batch->count; first += GROUP_COUNT)
        add_group(metrics, model, batch, outputs, losses, first);
    for (size_t i = 0; i < metrics->meter_count; i++)
        if (ps_accumulator_check(&metrics->meters[i], err) < 0)
            return -1;
    return 0;
}
