#include "executor/executor.h"

#include "base/aligned_block.h"
#include "data/feature_extraction.h"
#include "executor/metrics_update.h"
#include "executor/model_loader.h"
#include "image/batch_decoder.h"
#include "model/metric_request.h"
#include "os/clock.h"
#include "schema/schema_union.h"

#include <math.h>

/* A worker that computes very many lanes decodes chunks again rather than hold more than this. */
#define CACHE_SIZE_MAX ((size_t)2 << 30)

bool ps_executor_reads(const struct ps_executor *e, size_t field)
{
    /* Every image is decoded, even one that only the loss takes. */
    return e->model.is_read[field] || e->model.schema.fields[field].form == PS_FORM_JPEG;
}

static int allocate_buffers(struct ps_executor *e, size_t capacity, struct ps_error *err)
{
    struct ps_arena *arena = &e->arena;
    for (size_t i = 0; i < e->model.output_count; i++) {
        size_t size = e->model.outputs[i].count * sizeof(float);
        e->outputs[i] = ps_arena_allocate(arena, capacity, size, err);
        if (!e->outputs[i])
            return -1;
    }
    e->losses = ps_arena_allocate(arena, capacity, sizeof *e->losses, err);
    return e->losses ? 0 : -1;
}

/* After a failure, a later call goes on from there. */
static int open_input(struct ps_executor *e, struct ps_executor_input *in, struct ps_error *err)
{
    const struct ps_model *m = &e->model;
    if (!in->row_sets) {
        in->records = ps_arena_allocate(&e->arena, e->capacity, 2 * sizeof *in->records, err);
        if (!in->records)
            return -1;
        in->random_keys = in->records + e->capacity;
        in->row_sets =
            ps_arena_allocate(&e->arena, m->layout.table_count, sizeof *in->row_sets, err);
    }
    if (!in->features)
        in->features = ps_features_new(&m->features, &m->schema, &m->layout, e->capacity, err);
    if (!in->row_sets || !in->features)
        return -1;
    if (m->images.count == 0 || in->images)
        return 0;
    in->images = ps_batch_decoder_new(&m->images, &m->schema, e->capacity,
                                      e->config.device.thread_count, err);
    return in->images ? 0 : -1;
}

static int open_data(struct ps_executor *e, size_t capacity, struct ps_error *err)
{
    const struct ps_executor_config *config = &e->config;
    if (ps_model_check_data(&e->model, ps_dataset_catalog(config->data),
                            config->purpose != PS_MODEL_PREDICT, err) < 0)
        return -1;
    e->loader = ps_model_loader_new(config->data, &e->model, capacity, err);
    if (!e->loader)
        return -1;
    if (config->purpose != PS_MODEL_TRAIN)
        return 0;
    e->sampler = ps_sampler_new(ps_dataset_catalog(config->data), config->rules, err);
    return e->sampler ? 0 : -1;
}

static int build_model(struct ps_executor *e, struct ps_error *err)
{
    const struct ps_executor_config *config = &e->config;
    const struct ps_schema *schema = config->schema;
    struct ps_schema followed;
    if (schema && config->data) {
        if (ps_schema_follow_fractions(&followed, &e->arena, schema,
                                       &ps_dataset_catalog(config->data)->schema, err) < 0)
            return -1;
        schema = &followed;
    }
    return ps_model_build(&e->model, &e->arena, &config->source, schema, config->purpose, err);
}

static int build(struct ps_executor *e, struct ps_error *err)
{
    const struct ps_executor_config *config = &e->config;
    size_t capacity = config->rules.batch_size;
    if (config->data)
        capacity = PS_MIN(capacity, ps_catalog_record_count(ps_dataset_catalog(config->data)));
    if (build_model(e, err) < 0)
        return -1;
    if (ps_layout_check_same(config->layout, &e->model.layout, err) < 0)
        return ps_fail_prefix(err, "the weights do not fit the model %s", config->source.name);
    if (config->purpose == PS_MODEL_EVAL && config->data &&
        ps_model_add_metrics(&e->model, &e->arena, &config->metrics,
                             &ps_dataset_catalog(config->data)->schema, err) < 0)
        return -1;
    if ((config->data && open_data(e, capacity, err) < 0) || allocate_buffers(e, capacity, err) < 0)
        return -1;
    e->capacity = capacity;
    if (open_input(e, e->inputs, err) < 0)
        return -1;
    struct ps_run_config run = {.capacity = capacity,
                                .thread_count = config->device.thread_count,
                                .precision = config->precision,
                                .device = config->device.name};
    e->runner = config->device.backend->open(&e->model.graph, run, err);
    return e->runner ? 0 : -1;
}

int ps_executor_open(struct ps_executor *e, struct ps_executor_config config, struct ps_error *err)
{
    *e = (struct ps_executor){.config = config};
    if (build(e, err) == 0)
        return 0;
    ps_executor_close(e);
    return -1;
}

void ps_executor_close(struct ps_executor *e)
{
    if (e->runner)
        e->config.device.backend->close(e->runner);
    ps_sampler_free(e->sampler);
    ps_loader_free(e->loader);
    for (size_t i = 0; i < PS_EXECUTOR_INPUT_COUNT; i++) {
        ps_batch_decoder_free(e->inputs[i].images);
        ps_features_free(e->inputs[i].features);
    }
    ps_arena_free(&e->arena);
    *e = (struct ps_executor){0};
}

static void add_time(const struct ps_executor *e, enum ps_profile_phase phase, double ms)
{
    if (e->config.device.profile)
        e->config.device.profile->phase_ms[phase] += ms;
}

static int fetch_rows(struct ps_executor *e, struct ps_error *err)
{
    if (e->model.layout.table_count == 0)
        return 0;
    double start_ms = ps_clock_ms();
    int result = e->config.rows.fetch(e->config.rows.context, e->inputs->row_sets, err);
    add_time(e, PS_PHASE_WIRE, ps_clock_ms() - start_ms);
    return result;
}

/* Smaller buffers may share a page, and are quick to copy anyway. */
static void pin(const struct ps_executor *e, const void *data, size_t size)
{
    if (e->config.device.backend->pin && size >= PS_HUGE_PAGE_SIZE)
        e->config.device.backend->pin(e->runner, data, size);
}

/* The decoder has mapped pages for each column of images. */
static void pin_images(const struct ps_executor *e, const struct ps_batch *batch)
{
    for (size_t i = 0; i < e->model.images.count; i++) {
        const struct ps_image_transform *t = &e->model.images.items[i];
        pin(e, batch->columns[t->column], e->capacity * t->height * t->width * t->channels);
    }
}

static int run(struct ps_executor *e, const struct ps_executor_input *in, struct ps_pass pass,
               struct ps_metrics *metrics, struct ps_error *err)
{
    double start_ms = ps_clock_ms();
    e->records = in->records;
    pass.batch = e->batch = in->batch;
    pass.features = in->feature_batch;
    pass.rows = in->row_sets;
    pass.outputs = e->outputs;
    pass.losses = e->losses;
    pass.callbacks = e->config.callbacks;
    pass.profile = e->config.device.profile;
    pin_images(e, &in->batch);
    if (e->config.device.backend->run(e->runner, &pass, err) < 0)
        return -1;
    add_time(e, PS_PHASE_COMPUTE, ps_clock_ms() - start_ms);
    if (!ps_pass_await_weights(&pass, 0)) /* a cancelled run has no outputs */
        return ps_fail_transient(err, "the task was cancelled");
    if (pass.profile)
        pass.profile->record_count += pass.batch.count;
    if (e->config.purpose == PS_MODEL_PREDICT)
        return 0;
    return ps_metrics_update_add(metrics, &e->model, e->config.purpose, &e->batch, e->outputs,
                                 e->losses, err);
}

static bool is_column_finite(const struct ps_field *field, const uint8_t *column,
                             size_t record_count)
{
    size_t count = record_count * ps_shape_count(&field->shape);
    bool can_be_missing = field->dtype == PS_I64 || !ps_dtype_is_integer(field->dtype);
    for (size_t i = 0; can_be_missing && i < count; i++)
        if (!isfinite(ps_dtype_read(field->dtype, column, i)))
            return false;
    return true;
}

/* Training finds a NaN input in its gradient. Evaluation has to look for it, because a ReLU could
 * hide the NaN, and even NaN logits pick a class. */
static int check_raw_inputs(const struct ps_executor *e, const struct ps_batch *batch,
                            struct ps_error *err)
{
    const struct ps_graph *graph = &e->model.graph;
    for (const struct ps_value *v = graph->values; v < graph->values + graph->value_count; v++) {
        if (v->kind != PS_VALUE_FIELD || !e->model.is_read[v->place])
            continue;
        const struct ps_field *field = &e->model.schema.fields[v->place];
        if (field->role == PS_FIELD_FEATURE && field->form == PS_FORM_ARRAY &&
            !is_column_finite(field, batch->columns[v->place], batch->count))
            return ps_fail(err,
                           "a value of `%s` is missing or not finite, and the model has no number "
                           "for that; fill it in, or train a model that reads it with numbers()",
                           field->name);
    }
    return 0;
}

static int preprocess(struct ps_executor *e, struct ps_executor_input *in, struct ps_error *err)
{
    in->batch.random_keys = in->random_keys;
    if (e->config.purpose != PS_MODEL_TRAIN && check_raw_inputs(e, &in->batch, err) < 0)
        return -1;
    if ((in->images && ps_batch_decoder_prepare(in->images, &in->batch, err) < 0) ||
        ps_features_read(in->features, &in->batch, &in->feature_batch, err) < 0)
        return -1;
    ps_features_list_rows(in->features, in->row_sets);
    return 0;
}

static int load_batch(struct ps_executor *e, size_t input, size_t count, struct ps_error *err)
{
    struct ps_executor_input *in = &e->inputs[input];
    if (ps_loader_gather(e->loader, input, in->records, count, &in->batch, err) < 0)
        return -1;
    return preprocess(e, in, err);
}

struct ps_batch_rows *ps_executor_load(struct ps_executor *e, size_t input, uint64_t epoch,
                                       uint64_t batch, struct ps_error *err)
{
    struct ps_executor_input *in = &e->inputs[input];
    if (open_input(e, in, err) < 0)
        return NULL;
    size_t count = ps_sampler_batch(e->sampler, epoch, batch, in->records, in->random_keys);
    if (count == 0) {
        ps_error_set(err, PS_ERROR_FAILED, "the data has no batch %ju", (uintmax_t)batch);
        return NULL;
    }
    size_t cache_size = ps_sampler_working_size(e->sampler);
    ps_loader_set_cache_size(e->loader, PS_MIN(cache_size, CACHE_SIZE_MAX));
    return load_batch(e, input, count, err) < 0 ? NULL : in->row_sets;
}

struct ps_batch_rows *ps_executor_load_range(struct ps_executor *e, size_t input, uint64_t first,
                                             size_t count, struct ps_error *err)
{
    struct ps_executor_input *in = &e->inputs[input];
    if (open_input(e, in, err) < 0)
        return NULL;
    for (size_t i = 0; i < count; i++)
        in->records[i] = first + i;
    return load_batch(e, input, count, err) < 0 ? NULL : in->row_sets;
}

int ps_executor_compute(struct ps_executor *e, size_t input, const float *weights,
                        uint64_t weights_id, float *gradient, struct ps_metrics *metrics,
                        struct ps_error *err)
{
    const struct ps_executor_input *in = &e->inputs[input];
    bool is_training = e->config.purpose == PS_MODEL_TRAIN;
    struct ps_pass pass = {.weights = weights, .weights_id = weights_id};
    if (is_training) {
        pass.gradient = gradient;
        pin(e, weights, e->model.layout.count * sizeof *weights);
        pin(e, gradient, e->model.layout.count * sizeof *gradient);
    }
    if (run(e, in, pass, metrics, err) < 0)
        return -1;
    if (is_training)
        return 0;
    return ps_features_count_unknown(in->features, in->row_sets, &metrics->unknown_keys, err);
}

int ps_executor_evaluate(struct ps_executor *e, uint64_t first, size_t count, const float *weights,
                         struct ps_metrics *metrics, struct ps_error *err)
{
    double start_ms = ps_clock_ms();
    bool is_loaded = ps_executor_load_range(e, 0, first, count, err) != NULL;
    add_time(e, PS_PHASE_INPUT, ps_clock_ms() - start_ms);
    if (!is_loaded || fetch_rows(e, err) < 0)
        return -1;
    return ps_executor_compute(e, 0, weights, (uintptr_t)weights, NULL, metrics, err);
}

int ps_executor_predict(struct ps_executor *e, struct ps_batch batch, const float *weights,
                        struct ps_unknown_keys *unknown_keys, struct ps_error *err)
{
    struct ps_executor_input *in = e->inputs;
    struct ps_pass pass = {.weights = weights, .weights_id = (uintptr_t)weights};
    in->batch = batch;
    if (preprocess(e, in, err) < 0 || fetch_rows(e, err) < 0 || run(e, in, pass, NULL, err) < 0)
        return -1;
    return ps_features_count_unknown(in->features, in->row_sets, unknown_keys, err);
}
