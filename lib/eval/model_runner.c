#include "eval/model_runner.h"

#include "data/loader.h"
#include "executor/metrics_update.h"
#include "executor/model_loader.h"
#include "infer/loaded_checkpoint.h"
#include "runtime/setup/model_zoo.h"
#include "schema/schema_union.h"

struct ps_loaded_member {
    struct ps_executor executor;
    struct ps_loaded_checkpoint *weights;
};

static int build_member(struct ps_model *model, struct ps_arena *arena,
                        struct ps_eval_member member, enum ps_model_mode mode, struct ps_error *err)
{
    const struct ps_manifest *manifest = ps_checkpoint_manifest(member.checkpoint);
    struct ps_model_source source = ps_manifest_model(manifest);
    if (ps_model_build(model, arena, &source, &manifest->schema, mode, err) < 0)
        return ps_fail_prefix(err, "%s", member.name);
    return 0;
}

int ps_eval_member_model(struct ps_model *model, struct ps_arena *arena,
                         struct ps_eval_member member, struct ps_error *err)
{
    return build_member(model, arena, member, PS_MODEL_EVAL, err);
}

int ps_eval_member_warn_of_changes(struct ps_eval_member member, const struct ps_catalog *catalog,
                                   bool predicts, struct ps_dictionary *said,
                                   const struct ps_log *log, struct ps_error *err)
{
    struct ps_arena arena = {0};
    const struct ps_manifest *manifest = ps_checkpoint_manifest(member.checkpoint);
    struct ps_model_source source = ps_manifest_model(manifest);
    struct ps_schema schema;
    struct ps_model model;
    struct ps_error ignored; /* the evaluation reports it */
    bool fits = ps_schema_follow_fractions(&schema, &arena, &manifest->schema, &catalog->schema,
                                           &ignored) == 0 &&
                ps_model_build(&model, &arena, &source, &schema,
                               predicts ? PS_MODEL_PREDICT : PS_MODEL_EVAL, &ignored) == 0 &&
                ps_model_check_data(&model, catalog, !predicts, &ignored) == 0;
    int result = fits ? ps_model_warn_of_changes(&model, catalog, said, log, err) : 0;
    ps_arena_free(&arena);
    return result;
}

/* Predictions come with metrics, if the data has every field that only they read. Metrics that
 * the request asks for are never left out, so a lacking field is then an error. */
static int choose_purpose(struct ps_model_runner *e, const struct ps_catalog *data,
                          struct ps_eval_candidate candidate, struct ps_error *err)
{
    int result = 0;
    e->purpose = PS_MODEL_EVAL;
    const struct ps_metric_request *asked = &e->request->metrics;
    bool is_optional = e->request->predicts && !asked->statements.count && !asked->slices.count;
    for (size_t i = 0; is_optional && result == 0 && i < candidate.count; i++) {
        struct ps_arena arena = {0};
        struct ps_model model;
        result = build_member(&model, &arena, candidate.members[i], PS_MODEL_PREDICT, err);
        for (size_t k = 0; result == 0 && k < model.schema.field_count; k++)
            if (!model.is_read[k] && ps_catalog_find_lacking(data, model.schema.fields[k].name))
                e->purpose = PS_MODEL_PREDICT;
        for (size_t k = 0; result == 0 && k < model.metrics.field_count; k++)
            if (ps_schema_find(&data->schema, model.metrics.fields[k].name) < 0)
                e->purpose = PS_MODEL_PREDICT;
        ps_arena_free(&arena);
    }
    return result;
}

static int add_member(struct ps_model_runner *e, struct ps_device_config device,
                      struct ps_dataset *data, struct ps_eval_member member, size_t capacity,
                      struct ps_error *err)
{
    struct ps_loaded_member *loaded = &e->members[e->member_count++];
    const struct ps_model *model = &loaded->executor.model;
    const struct ps_manifest *m = ps_checkpoint_manifest(member.checkpoint);
    loaded->weights = e->original ? e->original->members[e->member_count - 1].weights
                                  : ps_loaded_checkpoint_new(member.checkpoint, err);
    if (!loaded->weights)
        return -1;
    struct ps_executor_config config = {.device = device,
                                        .source = ps_manifest_model(m),
                                        .schema = &m->schema,
                                        .layout = &m->layout,
                                        .data = data,
                                        .purpose = e->purpose,
                                        .precision = e->request->precision,
                                        .metrics = e->request->metrics,
                                        .rules.batch_size = capacity,
                                        .rows = ps_loaded_checkpoint_rows(loaded->weights)};
    int status = ps_executor_open(&loaded->executor, config, err);
    if (status == 0 && e->request->is_ensemble)
        status = e->member_count == 1
                     ? ps_ensemble_open(&e->ensemble, &e->arena, model, capacity, err)
                     : ps_ensemble_check(&e->ensemble, model, err);
    return status < 0 ? ps_fail_prefix(err, "%s", member.name) : 0;
}

/* Training falls back to fp32, but here the precision is what is being measured. */
static int check_precision(struct ps_device_config device, enum ps_precision precision,
                           struct ps_error *err)
{
    struct ps_fingerprint fingerprint = {0};
    if (precision != PS_BF16)
        return 0;
    if (device.backend->describe(device.name, &fingerprint, err) < 0)
        return -1;
    if (!fingerprint.has_bf16)
        return ps_fail(err, "--precision bf16: this device has no bf16 arithmetic (%s)",
                       fingerprint.text);
    return 0;
}

static int open_format(struct ps_model_runner *e, struct ps_dataset *data, size_t capacity,
                       struct ps_error *err)
{
    if (ps_prediction_format_open(&e->format, &e->arena, e->request, e->model,
                                  &ps_dataset_catalog(data)->schema, err) < 0)
        return -1;
    if (e->format.ids.field_count == 0)
        return 0;
    e->id_loader = ps_loader_new(data, &e->format.ids, capacity, err);
    return e->id_loader ? 0 : -1;
}

int ps_model_runner_open(struct ps_model_runner *e, struct ps_device_config device,
                         struct ps_dataset *data, const struct ps_eval_request *request,
                         struct ps_eval_candidate candidate, const struct ps_model_runner *original,
                         struct ps_error *err)
{
    *e = (struct ps_model_runner){.request = request, .original = original};
    const struct ps_catalog *catalog = ps_dataset_catalog(data);
    size_t capacity = PS_MIN(request->batch_size, ps_catalog_record_count(catalog));
    e->members = ps_arena_allocate(&e->arena, candidate.count, sizeof *e->members, err);
    if (!e->members)
        return -1;
    e->model = &e->members[0].executor.model;
    if (check_precision(device, request->precision, err) < 0 ||
        choose_purpose(e, catalog, candidate, err) < 0)
        return -1;
    for (size_t i = 0; i < candidate.count; i++)
        if (add_member(e, device, data, candidate.members[i], capacity, err) < 0)
            return -1;
    return request->predicts ? open_format(e, data, capacity, err) : 0;
}

void ps_model_runner_close(struct ps_model_runner *e)
{
    for (size_t i = 0; i < e->member_count; i++) {
        ps_executor_close(&e->members[i].executor);
        if (!e->original)
            ps_loaded_checkpoint_free(e->members[i].weights);
    }
    ps_loader_free(e->id_loader);
    ps_arena_free(&e->arena);
    *e = (struct ps_model_runner){0};
}

int ps_model_runner_run(struct ps_model_runner *e, uint64_t first, size_t count,
                        struct ps_eval_result *result, struct ps_error *err)
{
    for (size_t i = 0; i < e->member_count; i++) {
        struct ps_loaded_member *loaded = &e->members[i];
        if (ps_executor_evaluate(&loaded->executor, first, count,
                                 ps_loaded_checkpoint_dense(loaded->weights), &result->metrics[i],
                                 err) < 0)
            return -1;
        if (e->request->is_ensemble)
            ps_ensemble_add(&e->ensemble, &loaded->executor);
    }
    const struct ps_executor *executor = &e->members[0].executor;
    bool has_labels = e->purpose == PS_MODEL_EVAL;
    const struct ps_batch *labels = has_labels ? &executor->batch : NULL;
    if (e->request->is_ensemble) {
        ps_ensemble_finish(&e->ensemble, count, labels);
        if (has_labels &&
            ps_metrics_update_add(&result->metrics[e->member_count], &executor->model, e->purpose,
                                  labels, e->ensemble.outputs, e->ensemble.losses, err) < 0)
            return -1;
    }
    if (!e->request->predicts)
        return 0;
    struct ps_batch ids = {0};
    if (e->id_loader && ps_loader_gather(e->id_loader, 0, executor->records, count, &ids, err) < 0)
        return -1;
    ps_predictions_put(&result->rows, &e->format, first, count,
                       e->request->is_ensemble ? e->ensemble.outputs : executor->outputs,
                       ids.columns);
    return ps_buffer_check(&result->rows, err);
}
