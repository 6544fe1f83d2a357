#include "trial.h"

#include "../unit/check.h"

#include "backend/ref/ref.h"
#include "data/feature_extraction.h"

enum { CLASS_COUNT = 5, ITEMS_MAX = 4 };
enum { X, LABEL, IDS, TAGS, TAG_WEIGHTS, AMOUNTS, MASS, GOAL, FIELD_COUNT };

static const struct ps_field fields[FIELD_COUNT] = {
    [X] = {"x"},
    [LABEL] = {"label", PS_FIELD_LABEL, PS_I32, .class_count = CLASS_COUNT},
    [IDS] = {"ids", PS_FIELD_FEATURE, PS_I16, {1, {3}}},
    [TAGS] = {"tags", PS_FIELD_FEATURE, PS_I32, .form = PS_FORM_LIST},
    [TAG_WEIGHTS] = {"tags_weights", PS_FIELD_FEATURE, PS_F32, .form = PS_FORM_LIST},
    [AMOUNTS] = {"amounts", PS_FIELD_FEATURE, PS_F32, {1, {2}}},
    [MASS] = {"mass", PS_FIELD_FEATURE, PS_F32},
    [GOAL] = {"goal", PS_FIELD_TARGET, PS_F32, {1, {2}}},
};

void *op_trial_allocate(struct op_trial *t, size_t count, size_t size)
{
    struct ps_error err;
    void *memory = ps_arena_allocate(&t->arena, count, size, &err);
    require(memory);
    return memory;
}

static float draw_real(size_t field, uint64_t bits)
{
    if (field == AMOUNTS && bits % 5 == 0)
        return NAN;
    return field == X ? 2 * ps_random_uniform(bits) - 1 : ps_random_uniform(bits);
}

static const uint8_t *make_values(struct op_trial *t, size_t field, enum ps_dtype dtype,
                                  size_t count)
{
    size_t size = ps_dtype_size(dtype);
    uint8_t *values = op_trial_allocate(t, count, size);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = ps_random_draw(1 + field, i);
        float single = draw_real(field, bits);
        if (dtype == PS_F32)
            memcpy(values + i * size, &single, size);
        else if (dtype == PS_F64)
            memcpy(values + i * size, &(double){single}, size);
        else if (field == LABEL)
            ps_store_integer(values + i * size, bits % CLASS_COUNT, size);
        else
            ps_store_integer(values + i * size, dtype == PS_U8 ? bits : bits % 7 - 3, size);
    }
    return values;
}

static const uint8_t *make_column(struct op_trial *t, const struct ps_schema *data,
                                  const char *name, size_t count)
{
    size_t index = (size_t)ps_schema_find(data, name);
    const struct ps_field *field = &data->fields[index];
    if (field->form == PS_FORM_ARRAY)
        return make_values(t, index, field->dtype, count * ps_shape_count(&field->shape));
    const uint8_t *items = make_values(t, index, field->dtype, count * ITEMS_MAX);
    struct ps_span *lists = op_trial_allocate(t, count, sizeof *lists);
    size_t size = ps_dtype_size(field->dtype);
    for (size_t r = 0; r < count; r++)
        lists[r] = (struct ps_span){items + r * ITEMS_MAX * size, (r + 2) % (ITEMS_MAX + 1) * size};
    return (const uint8_t *)lists;
}

static void make_weights(struct op_trial *t, uint64_t seed)
{
    /* Gains of 1 and means of 0 would hide mistakes. */
    struct ps_layout *layout = &t->model.layout;
    for (struct ps_tensor *w = layout->tensors; w < layout->tensors + layout->tensor_count; w++) {
        w->init_range = w->init_range == 0 ? 0.5 : w->init_range;
        w->init_mean += strstr(w->name, "survey") != NULL;
    }
    t->weights = op_trial_allocate(t, layout->count, sizeof(float));
    ps_layout_initialise(layout, seed, (struct ps_slice){0, layout->count}, t->weights);
}

static void make_rows(struct op_trial *t, uint64_t seed)
{
    const struct ps_model *m = &t->model;
    struct ps_error err;
    t->features = ps_features_new(&m->features, &m->schema, &m->layout, t->batch.count, &err);
    require(t->features);
    assert_succeeds(ps_features_read(t->features, &t->batch, &t->feature_batch, &err));
    t->rows = op_trial_allocate(t, m->layout.table_count, sizeof *t->rows);
    ps_features_list_rows(t->features, t->rows);
    for (size_t i = 0; i < m->layout.table_count; i++)
        for (size_t k = 0; k < t->rows[i].count * m->layout.tables[i].width; k++)
            t->rows[i].values[k] = ps_random_uniform(ps_random_draw(seed + i, k)) - 0.5F;
}

void op_trial_open_model(struct op_trial *t, const struct ps_model_source *source,
                         const struct op_case *c, bool has_all_fields, enum ps_model_mode purpose,
                         uint64_t seed)
{
    *t = (struct op_trial){.purpose = purpose};
    struct ps_schema data = {op_trial_allocate(t, 1, sizeof fields),
                             has_all_fields ? FIELD_COUNT : IDS};
    memcpy(data.fields, fields, sizeof fields);
    data.fields[X].dtype = c->dtype;
    data.fields[X].shape = c->shape;
    struct ps_error err;
    assert_succeeds(ps_model_build(&t->model, &t->arena, source, &data, purpose, &err));

    const struct ps_schema *read = &t->model.schema;
    const uint8_t **columns = op_trial_allocate(t, read->field_count, sizeof *columns);
    for (size_t i = 0; i < read->field_count; i++)
        columns[i] = make_column(t, &data, read->fields[i].name, c->count);
    uint64_t *keys = op_trial_allocate(t, c->count, sizeof *keys);
    for (size_t r = 0; r < c->count; r++)
        keys[r] = ps_random_draw(2, r);
    t->batch = (struct ps_batch){c->count, columns, keys};
    make_weights(t, seed);
    make_rows(t, seed);
}

void op_trial_open(struct op_trial *t, const struct op_case *c, enum ps_model_mode purpose,
                   uint64_t seed)
{
    char text[sizeof c->body + 128];
    snprintf(text, sizeof text,
             "%s\nsmoothing = 0\n%s\noutput y = x | dense(%d)\n"
             "loss cross_entropy(y, label(), smoothing)",
             c->shape.rank ? "x = input(\"x\")" : "", c->body, CLASS_COUNT);
    op_trial_open_model(t, &(struct ps_model_source){"case", text}, c, true, purpose, seed);
}

void op_trial_close(struct op_trial *t)
{
    ps_features_free(t->features);
    ps_arena_free(&t->arena);
}

struct ps_pass op_trial_pass(struct op_trial *t)
{
    const struct ps_model *m = &t->model;
    float **outputs = op_trial_allocate(t, m->output_count, sizeof *outputs);
    for (size_t i = 0; i < m->output_count; i++)
        outputs[i] = op_trial_allocate(t, t->batch.count * m->outputs[i].count, sizeof(float));
    struct ps_batch_rows *rows = op_trial_allocate(t, m->layout.table_count, sizeof *rows);
    for (size_t i = 0; i < m->layout.table_count; i++) {
        size_t size = t->rows[i].count * m->layout.tables[i].width * sizeof(float);
        rows[i] = t->rows[i];
        rows[i].gradient = memset(op_trial_allocate(t, size, 1), 0xFF, size);
    }
    return (struct ps_pass){t->batch,
                            t->weights,
                            op_trial_allocate(t, m->layout.count, sizeof(float)),
                            outputs,
                            op_trial_allocate(t, t->batch.count, sizeof(float)),
                            .features = t->feature_batch,
                            .rows = rows};
}

struct ps_pass op_trial_part(struct op_trial *t, const struct ps_pass *whole, size_t first,
                             size_t count)
{
    const struct ps_model *m = &t->model;
    const struct ps_feature_spec *plan = &m->features;
    const uint8_t **columns = op_trial_allocate(t, m->schema.field_count, sizeof *columns);
    const float **numbers = op_trial_allocate(t, plan->numbers_count, sizeof *numbers);
    const struct ps_bag_entries **picks = op_trial_allocate(t, plan->lookup_count, sizeof(void *));
    for (const struct ps_value *v = m->graph.values; v < m->graph.values + m->graph.value_count;
         v++)
        if (v->kind == PS_VALUE_FIELD)
            columns[v->place] = whole->batch.columns[v->place] + first * ps_value_size(v);
        else if (v->kind == PS_VALUE_NUMBERS)
            numbers[v->place] =
                whole->features.numbers[v->place] + first * ps_shape_count(&v->shape);
        else if (v->kind == PS_VALUE_INDICES)
            picks[v->place] = whole->features.bag_entries[v->place] + first;
    struct ps_pass part = op_trial_pass(t);
    part.batch = (struct ps_batch){count, columns, whole->batch.random_keys + first};
    part.features = (struct ps_feature_batch){picks, numbers};
    part.weights = whole->weights;
    return part;
}

void op_trial_run_reference(struct op_trial *t, const struct ps_pass *pass)
{
    struct ps_error err;
    void *runner =
        ps_ref_backend.open(&t->model.graph, (struct ps_run_config){t->batch.count, 1}, &err);
    require(runner);
    assert_succeeds(ps_ref_backend.run(runner, pass, &err));
    ps_ref_backend.close(runner);
}
