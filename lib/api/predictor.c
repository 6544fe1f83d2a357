/* ps_predictor(3): batched inference with a snapshot's model, in the caller's process.
 *
 * A predictor holds a reference to its snapshot, and belongs to one thread at a time. */
#include "api/argument_check.h"
#include "api/input_column.h"
#include "api/locale_and_env.h"
#include "api/records.h"
#include "api/snapshot.h"
#include "executor/model_loader.h"
#include "os/thread_pool.h"
#include "runtime/setup/model_zoo.h"

#include <stdlib.h>

enum { THREADS_MAX = 1024, BATCH_SIZE_DEFAULT = 256, BATCH_SIZE_MAX = 1 << 20 };

struct ps_predictor {
    struct ps_arena arena;
    struct ps_snapshot *snapshot;
    struct ps_executor executor;
    struct ps_schema wanted;    /* the inputs, as the model has them */
    struct ps_schema described; /* and as callers give them */
    struct ps_input_column *inputs;
    const uint8_t **columns;                 /* by field of the model */
    struct ps_values offered[PS_FIELDS_MAX]; /* what ps_records_read gave last */
    struct result {
        float *values;
        size_t capacity;
    } results[PS_OUTPUTS_MAX];
    struct ps_unknown_keys unknown_keys; /* of the last run */
};

static int open_inputs(struct ps_predictor *p, size_t batch_size, struct ps_error *err)
{
    const struct ps_schema *all = &p->executor.model.schema,
                           *trained = &p->snapshot->manifest.schema;
    struct ps_arena *arena = &p->arena;
    size_t size = sizeof *all->fields, count = 0;
    p->wanted.fields = ps_arena_allocate(arena, all->field_count, size, err);
    p->described.fields = ps_arena_allocate(arena, all->field_count, size, err);
    p->inputs = ps_arena_allocate(arena, all->field_count, sizeof *p->inputs, err);
    p->columns = ps_arena_allocate(arena, all->field_count, sizeof *p->columns, err);
    if (!p->wanted.fields || !p->described.fields || !p->inputs || !p->columns)
        return -1;
    for (size_t f = 0; f < all->field_count; f++) {
        if (!ps_executor_reads(&p->executor, f))
            continue;
        const struct ps_field *field = &all->fields[f];
        uint8_t *column = ps_arena_allocate(arena, batch_size, ps_loader_value_size(field), err);
        if (!column)
            return -1;
        p->inputs[count] = (struct ps_input_column){field, .column = column};
        p->columns[f] = column;
        p->wanted.fields[count] = *field;
        /* A model that resizes images asks for JPEG files, but may have learned from pixels. */
        int position = field->form == PS_FORM_JPEG ? ps_schema_find(trained, field->name) : -1;
        p->described.fields[count++] = position < 0 ? *field : trained->fields[position];
    }
    p->wanted.field_count = p->described.field_count = count;
    return 0;
}

static int assemble(struct ps_predictor *p, const char *device, size_t thread_count,
                    size_t batch_size, struct ps_error *err)
{
    const struct ps_manifest *m = &p->snapshot->manifest;
    if (thread_count > THREADS_MAX)
        return ps_fail_usage(err, "%zu threads are over the limit of %d", thread_count,
                             THREADS_MAX);
    if (batch_size > BATCH_SIZE_MAX)
        return ps_fail_usage(err, "a batch size of %zu is over the limit of %d", batch_size,
                             BATCH_SIZE_MAX);
    if (!*m->model_text)
        return ps_fail_usage(err,
                             "the checkpoint has no model to run: its workers brought their own");
    struct ps_executor_config config = {
        .device = {ps_backend_find_keeping_env(device, err),
                   thread_count ? thread_count : ps_core_count(), .name = device},
        .source = ps_manifest_model(m),
        .schema = &m->schema,
        .layout = &m->layout,
        .purpose = PS_MODEL_PREDICT,
        .precision = PS_AUTO_PRECISION,
        .rules = {.batch_size = batch_size ? batch_size : BATCH_SIZE_DEFAULT},
        .rows = ps_loaded_checkpoint_rows(p->snapshot->loaded)};
    if (!config.device.backend || ps_executor_open(&p->executor, config, err) < 0)
        return -1;
    return open_inputs(p, config.rules.batch_size, err);
}

struct ps_predictor *ps_predictor_open(struct ps_snapshot *snapshot, const char *device,
                                       size_t thread_count, size_t batch_size, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    struct ps_predictor *p = PS_IS_NULL(snapshot, err) ? NULL : ps_allocate(1, sizeof *p, err);
    if (!p)
        return NULL;
    p->snapshot = snapshot;
    snapshot->reference_count++;
    locale_t before = ps_c_locale_enter();
    int result = assemble(p, device ? device : "cpu", thread_count, batch_size, err);
    ps_c_locale_leave(before);
    if (result == 0)
        return p;
    ps_predictor_close(p);
    return NULL;
}

void ps_predictor_close(struct ps_predictor *predictor)
{
    if (!predictor)
        return;
    ps_executor_close(&predictor->executor);
    for (size_t i = 0; i < predictor->wanted.field_count; i++)
        ps_input_column_free(&predictor->inputs[i]);
    for (size_t i = 0; i < PS_OUTPUTS_MAX; i++)
        free(predictor->results[i].values);
    ps_unknown_keys_clear(&predictor->unknown_keys);
    ps_arena_free(&predictor->arena);
    ps_snapshot_close(predictor->snapshot);
    free(predictor);
}

int ps_predictor_input_count(const struct ps_predictor *predictor, struct ps_error *err)
{
    return PS_IS_NULL(predictor, err) ? -1 : (int)predictor->described.field_count;
}

int ps_predictor_input(const struct ps_predictor *predictor, int input, struct ps_field_info *info,
                       struct ps_error *err)
{
    if (PS_IS_NULL(predictor, err) || PS_IS_NULL(info, err) ||
        ps_check_index("input", input, predictor->described.field_count, err) < 0)
        return -1;
    *info = ps_field_info_of(&predictor->described.fields[input]);
    return 0;
}

int ps_predictor_output_count(const struct ps_predictor *predictor, struct ps_error *err)
{
    return PS_IS_NULL(predictor, err) ? -1 : (int)predictor->executor.model.output_count;
}

int ps_predictor_output(const struct ps_predictor *predictor, int output,
                        struct ps_output_info *info, struct ps_error *err)
{
    if (PS_IS_NULL(predictor, err) || PS_IS_NULL(info, err) ||
        ps_check_index("output", output, predictor->executor.model.output_count, err) < 0)
        return -1;
    const struct ps_model *model = &predictor->executor.model;
    const struct ps_output_spec *o = &model->outputs[output];
    *info = (struct ps_output_info){o->name, (int)o->kind, o->count};
    if (o->kind != PS_OUTPUT_PLAIN) {
        info->class_count = model->schema.fields[o->label_field].class_count;
        info->class_names = model->schema.fields[o->label_field].class_names;
    }
    return 0;
}

static int check_outputs(const struct ps_predictor *p, size_t output_count, struct ps_error *err)
{
    size_t count = p->executor.model.output_count;
    if (output_count != count)
        return ps_fail_usage(err, "the model has %zu outputs, and there is room for %zu", count,
                             output_count);
    return 0;
}

static int run_batch(struct ps_predictor *p, size_t first, size_t count, struct ps_error *err)
{
    struct ps_executor *e = &p->executor;
    for (size_t i = 0; i < p->wanted.field_count; i++)
        ps_input_column_fill(&p->inputs[i], first, count);
    if (ps_executor_predict(e, (struct ps_batch){count, p->columns}, p->snapshot->loaded->dense,
                            &p->unknown_keys, err) < 0)
        return -1;
    for (size_t i = 0; i < e->model.output_count; i++) {
        size_t width = e->model.outputs[i].count;
        memcpy(p->results[i].values + first * width, e->outputs[i], count * width * sizeof(float));
    }
    return 0;
}

/* Runs on the values that the input columns have been given. */
static int run(struct ps_predictor *p, size_t count, struct ps_values *outputs,
               struct ps_error *err)
{
    const struct ps_model *model = &p->executor.model;
    size_t batch_size = p->executor.config.rules.batch_size;
    if (count > 0)
        ps_unknown_keys_reset(&p->unknown_keys);
    else
        ps_unknown_keys_clear(&p->unknown_keys);
    for (size_t i = 0; i < model->output_count; i++)
        if (ps_grow(&p->results[i].values, &p->results[i].capacity, PS_MAX(count, 1),
                    model->outputs[i].count * sizeof(float), err) < 0)
            return -1;
    for (size_t first = 0; first < count; first += batch_size)
        if (run_batch(p, first, PS_MIN(batch_size, count - first), err) < 0)
            return -1;
    for (size_t i = 0; i < model->output_count; i++)
        outputs[i] = (struct ps_values){p->results[i].values,
                                        count * model->outputs[i].count * sizeof(float)};
    return 0;
}

int ps_predictor_run(struct ps_predictor *predictor, size_t count, const struct ps_values *inputs,
                     size_t input_count, struct ps_values *outputs, size_t output_count,
                     struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(predictor, err) || PS_IS_NULL(inputs, err) || PS_IS_NULL(outputs, err) ||
        ps_check_record_count(count, err) < 0 || check_outputs(predictor, output_count, err) < 0)
        return -1;
    if (input_count != predictor->wanted.field_count)
        return ps_fail_usage(err, "the model has %zu inputs, and %zu are given",
                             predictor->wanted.field_count, input_count);
    for (size_t i = 0; i < input_count; i++) {
        const struct ps_schema *form =
            inputs[i].offsets ? &predictor->wanted : &predictor->described;
        if (ps_input_column_set(&predictor->inputs[i], &form->fields[i], inputs[i], count, err) < 0)
            return -1;
    }
    return run(predictor, count, outputs, err);
}

int64_t ps_predictor_run_records(struct ps_predictor *predictor, struct ps_records *records,
                                 const uint64_t *numbers, size_t count, struct ps_values *outputs,
                                 size_t output_count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (PS_IS_NULL(predictor, err) || PS_IS_NULL(records, err) || PS_IS_NULL(outputs, err) ||
        check_outputs(predictor, output_count, err) < 0)
        return -1;
    const struct ps_catalog *catalog = records->catalog;
    const struct ps_schema *data = &catalog->schema;
    if (ps_model_check_data(&predictor->executor.model, catalog, false, err) < 0)
        return -1;
    int64_t got =
        ps_records_read(records, numbers, count, predictor->offered, data->field_count, err);
    for (size_t i = 0; got >= 0 && i < predictor->wanted.field_count; i++) {
        int f = ps_schema_find(data, predictor->wanted.fields[i].name);
        struct ps_values values = f < 0 ? (struct ps_values){0} : predictor->offered[f];
        if (ps_input_column_set_stored(&predictor->inputs[i], f < 0 ? NULL : &data->fields[f],
                                       values, (size_t)got, err) < 0)
            return -1;
    }
    return got < 0 || run(predictor, (size_t)got, outputs, err) < 0 ? -1 : got;
}

int ps_predictor_unknown_keys(const struct ps_predictor *predictor,
                              const struct ps_field_keys **fields, struct ps_error *err)
{
    if (PS_IS_NULL(predictor, err) || PS_IS_NULL(fields, err))
        return -1;
    *fields = predictor->unknown_keys.fields;
    return (int)predictor->unknown_keys.field_count;
}
