#include "executor/same_function.h"

#include "base/dictionary.h"
#include "executor/executor.h"

enum { RECORD_COUNT = 4, LIST_LENGTH = 2, VALUE_COUNT = 3 };

#define TOLERANCE 1e-4

struct side {
    struct ps_executor executor;
    float *weights;
    struct ps_dictionary *rows; /* the tables' keys that the saved model has looked up */
    bool is_saved;
};

static double draw(uint64_t key, size_t index)
{
    return 2 * ps_random_uniform(ps_random_draw(key, index)) - 1;
}

/* Only the keys that the saved model uses have rows. */
static int fetch_rows(void *context, struct ps_batch_rows *sets, struct ps_error *err)
{
    struct side *side = context;
    const struct ps_layout *layout = &side->executor.model.layout;
    for (size_t t = 0; t < layout->table_count; t++) {
        size_t width = layout->tables[t].width;
        for (size_t i = 0; i < sets[t].count; i++) {
            uint64_t key = ps_random_key(sets[t].keys[i], layout->tables[t].name);
            struct ps_span span = {(const uint8_t *)&key, sizeof key};
            if (side->is_saved && ps_dictionary_add(side->rows, span, err) < 0)
                return -1;
            sets[t].has_row[i] = ps_dictionary_find(side->rows, span) >= 0;
            for (size_t k = 0; k < width; k++)
                sets[t].values[i * width + k] = sets[t].has_row[i] ? (float)(draw(key, k) / 4) : 0;
        }
    }
    return 0;
}

/* The values are few, so that fields which share their keys by `as` meet in the same rows. */
static void put_item(struct ps_buffer *out, const struct ps_field *field, size_t index)
{
    int64_t integer =
        1 + (int64_t)(ps_random_draw(ps_random_key(0, field->name), index) % VALUE_COUNT);
    if (field->form == PS_FORM_TEXTS)
        ps_put_u32(out, 1);
    if (ps_field_has_strings(field))
        ps_put_u8(out, '0' + (unsigned)integer);
    else if (field->dtype == PS_F32)
        ps_put_bytes(out, &(float){(float)integer}, sizeof(float));
    else if (field->dtype == PS_F64)
        ps_put_f64(out, (double)integer);
    else
        ps_put_bytes(out, &integer, ps_dtype_size(field->dtype));
}

static const uint8_t *make_column(struct ps_arena *arena, const struct ps_field *field,
                                  struct ps_error *err)
{
    struct ps_buffer items = {0};
    size_t length = ps_field_is_list(field) ? LIST_LENGTH : ps_shape_count(&field->shape);
    for (size_t i = 0; i < RECORD_COUNT * length; i++)
        put_item(&items, field, i);
    size_t size = items.size / RECORD_COUNT;
    const uint8_t *values =
        ps_buffer_check(&items, err) < 0 ? NULL : ps_arena_copy(arena, items.data, items.size, err);
    ps_buffer_free(&items);
    if (!values || field->form == PS_FORM_ARRAY)
        return values;
    struct ps_span *spans = ps_arena_allocate(arena, RECORD_COUNT, sizeof *spans, err);
    for (size_t r = 0; spans && r < RECORD_COUNT; r++)
        spans[r] = (struct ps_span){values + r * size, size};
    return (const uint8_t *)spans;
}

static int predict(struct side *side, struct ps_arena *arena, struct ps_error *err)
{
    const struct ps_model *model = &side->executor.model;
    const uint8_t **columns =
        ps_arena_allocate(arena, model->schema.field_count, sizeof *columns, err);
    if (!columns)
        return -1;
    for (size_t f = 0; f < model->schema.field_count; f++) {
        columns[f] = model->is_read[f] ? make_column(arena, &model->schema.fields[f], err) : NULL;
        if (model->is_read[f] && !columns[f])
            return -1;
    }
    struct ps_unknown_keys unknown_keys = {0};
    int result = ps_executor_predict(&side->executor, (struct ps_batch){RECORD_COUNT, columns},
                                     side->weights, &unknown_keys, err);
    ps_unknown_keys_clear(&unknown_keys);
    return result;
}

/* Training moves the saved weights from their initial values. A new number would read as 0 without
 * the statistics that the first step gives it; a batch norm's are vectors, and stay as they are. */
static void make_weights(const struct ps_layout *layout, bool is_saved, float *weights)
{
    ps_layout_initialise(layout, is_saved, (struct ps_slice){0, layout->count}, weights);
    for (const struct ps_tensor *t = layout->tensors; t < layout->tensors + layout->tensor_count;
         t++) {
        for (size_t i = t->offset; i < t->offset + ps_shape_count(&t->shape); i++) {
            if (t->kind == PS_TENSOR_STATISTIC && (is_saved || t->shape.rank > 1))
                weights[i] = (float)(1 + draw(is_saved, i) / 2);
            else if (is_saved && t->init_range == 0)
                weights[i] += (float)(draw(is_saved, i) / 4);
        }
    }
}

static int open_side(struct side *side, struct ps_arena *arena, const struct ps_model *model,
                     struct ps_model_source source, const struct ps_schema *schema,
                     struct ps_error *err)
{
    struct ps_executor_config config = {.device = {ps_backend_find("ref", err), .thread_count = 1},
                                        .source = source,
                                        .schema = schema,
                                        .layout = &model->layout,
                                        .purpose = PS_MODEL_PREDICT,
                                        .rules.batch_size = RECORD_COUNT,
                                        .rows = {side, fetch_rows}};
    side->weights = ps_arena_allocate(arena, model->layout.count, sizeof *side->weights, err);
    if (!config.device.backend || !side->weights)
        return -1;
    make_weights(&model->layout, side->is_saved, side->weights);
    return ps_executor_open(&side->executor, config, err);
}

static void widen(const struct ps_widening *widening, const struct side *saved, struct side *job)
{
    const struct ps_layout *layout = &job->executor.model.layout;
    ps_widening_clear(widening, layout, job->weights);
    for (size_t t = 0; t < layout->tensor_count; t++) {
        const struct ps_tensor *from =
            ps_layout_find(&saved->executor.model.layout, layout->tensors[t].name);
        if (from)
            ps_widened_tensor_copy(&widening->tensors[t], job->weights + layout->tensors[t].offset,
                                   saved->weights + from->offset, 0, ps_shape_count(&from->shape));
    }
}

static bool are_close(const float *saved, const float *job, size_t count)
{
    double size = 1;
    for (size_t i = 0; i < count; i++)
        size = fmax(size, fabsf(saved[i]));
    for (size_t i = 0; i < count; i++)
        if (isfinite(saved[i]) && !(fabsf(saved[i] - job[i]) <= TOLERANCE * size))
            return false;
    return true;
}

static int compare(const struct ps_executor *saved, const struct ps_executor *job,
                   struct ps_error *err)
{
    for (size_t i = 0; i < saved->model.output_count; i++) {
        const struct ps_output_spec *output = &saved->model.outputs[i];
        if (i >= job->model.output_count || job->model.outputs[i].count != output->count ||
            !are_close(saved->outputs[i], job->outputs[i], RECORD_COUNT * output->count))
            return ps_fail(err, "the model's output `%s` would change before the first step",
                           output->name);
    }
    return 0;
}

int ps_same_function_check(const struct ps_widening *widening, struct ps_widening_config models,
                           struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_dictionary rows = {0};
    struct ps_model before, after;
    struct side saved = {.rows = &rows, .is_saved = true}, job = {.rows = &rows};
    bool is_same =
        ps_model_build(&before, &arena, &models.saved, models.saved_schema, PS_MODEL_PREDICT,
                       err) == 0 &&
        ps_model_build(&after, &arena, &models.job, models.job_schema, PS_MODEL_PREDICT, err) == 0;
    /* No JPEG file is made up, so a model of images goes by the tracing alone. */
    if (is_same && after.images.count == 0) {
        is_same = open_side(&saved, &arena, &before, models.saved, models.saved_schema, err) == 0 &&
                  open_side(&job, &arena, &after, models.job, models.job_schema, err) == 0;
        if (is_same)
            widen(widening, &saved, &job);
        is_same = is_same && predict(&saved, &arena, err) == 0 && predict(&job, &arena, err) == 0 &&
                  compare(&saved.executor, &job.executor, err) == 0;
    }
    ps_executor_close(&saved.executor);
    ps_executor_close(&job.executor);
    ps_dictionary_free(&rows);
    ps_arena_free(&arena);
    return is_same ? 0 : -1;
}
