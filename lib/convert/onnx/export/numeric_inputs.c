/* The graph's numeric inputs. A field enters as a shard stores it, and the graph itself scales it
 * and fills in missing values, as the feature extraction does in training. */
#include "convert/onnx/export/exporter.h"

#include <float.h>

static const enum ps_onnx_type types[PS_DTYPE_COUNT] = {
    [PS_U8] = PS_ONNX_UINT8,  [PS_I8] = PS_ONNX_INT8,   [PS_I16] = PS_ONNX_INT16,
    [PS_I32] = PS_ONNX_INT32, [PS_F32] = PS_ONNX_FLOAT, [PS_F64] = PS_ONNX_DOUBLE,
    [PS_I64] = PS_ONNX_INT64,
};

/* Declares a field as an input, once. For a decoded image, `shape` differs from the field's. */
static ps_onnx_name declare_field(struct ps_onnx_exporter *e, size_t position,
                                  struct ps_shape shape)
{
    const struct ps_field *field = &e->model.schema.fields[position];
    struct ps_onnx_io *io = &e->fields[position];
    if (!io->name) {
        *io = (struct ps_onnx_io){ps_onnx_new_name(&e->builder, field->name, ""),
                                  types[field->dtype], shape};
        ps_onnx_add_io(&e->builder, GRAPH_INPUT, *io);
    }
    return io->name;
}

/* Returns the field as [batch, count] of `type`, with NaN for a missing value. */
static ps_onnx_name read_floats(struct ps_onnx_exporter *e, size_t position, enum ps_onnx_type type)
{
    struct ps_onnx_builder *b = &e->builder;
    const struct ps_field *field = &e->model.schema.fields[position];
    ps_onnx_name x = e->fields[position].name;
    if (field->shape.rank != 1)
        x = ps_onnx_reshape(b, x, (struct ps_shape){1, {ps_shape_count(&field->shape)}});
    ps_onnx_name y = types[field->dtype] == type ? x : ps_onnx_apply_with(b, "Cast", x, "to", type);
    if (field->dtype != PS_I64)
        return y;
    ps_onnx_name is_missing = PS_ONNX_APPLY(b, "Equal", x, PS_ONNX_LIST(b, PS_MISSING_I64));
    return PS_ONNX_APPLY(b, "Where", is_missing, ps_onnx_add_scalar(b, type, NAN), y);
}

static ps_onnx_name scale_doubles(struct ps_onnx_builder *b, const struct ps_numeric_input *n,
                                  ps_onnx_name x)
{
    struct ps_shape shape = {1, {n->count}};
    if (n->transform == PS_NUMERIC_LOG1P) {
        ps_onnx_name y = PS_ONNX_APPLY(b, "Abs", x);
        y = PS_ONNX_APPLY(b, "Add", y, ps_onnx_add_scalar(b, PS_ONNX_DOUBLE, 1));
        y = PS_ONNX_APPLY(b, "Log", y);
        x = PS_ONNX_APPLY(b, "Mul", y, PS_ONNX_APPLY(b, "Sign", x));
    }
    if (n->means) {
        x = PS_ONNX_APPLY(b, "Sub", x, ps_onnx_add_constant(b, PS_ONNX_DOUBLE, shape, n->means));
        x = PS_ONNX_APPLY(b, "Div", x,
                          ps_onnx_add_constant(b, PS_ONNX_DOUBLE, shape, n->deviations));
    }
    return ps_onnx_apply_with(b, "Cast", x, "to", PS_ONNX_FLOAT);
}

static ps_onnx_name read_numbers(struct ps_onnx_exporter *e, const struct ps_numeric_input *n)
{
    struct ps_onnx_builder *b = &e->builder;
    bool is_scaled = n->transform == PS_NUMERIC_LOG1P || n->means;
    ps_onnx_name *parts = ps_onnx_allocate(e, n->field_count, sizeof *parts);
    if (!parts)
        return 0;
    for (size_t i = 0; i < n->field_count; i++)
        parts[i] = read_floats(e, n->fields[i], is_scaled ? PS_ONNX_DOUBLE : PS_ONNX_FLOAT);
    ps_onnx_name x = ps_onnx_concat(b, parts, n->field_count, 1);
    if (is_scaled)
        x = scale_doubles(b, n, x);
    ps_onnx_name size = PS_ONNX_APPLY(b, "Abs", x);
    ps_onnx_name is_finite =
        PS_ONNX_APPLY(b, "LessOrEqual", size, ps_onnx_add_scalar(b, PS_ONNX_FLOAT, FLT_MAX));
    if (n->transform == PS_NUMERIC_IS_MISSING)
        x = ps_onnx_add_scalar(b, PS_ONNX_FLOAT, 0);
    return PS_ONNX_APPLY(b, "Where", is_finite, x,
                         ps_onnx_add_scalar(b, PS_ONNX_FLOAT, n->missing));
}

void ps_onnx_add_fields(struct ps_onnx_exporter *e)
{
    const struct ps_model *model = &e->model;
    const struct ps_value *values = model->graph.values;
    /* The fields get their names before any node can take one. */
    for (size_t id = 1; id < model->graph.value_count; id++)
        if (values[id].kind == PS_VALUE_FIELD && e->use_counts[id] > 0)
            e->values[id].native = declare_field(e, values[id].place, values[id].shape);
    for (size_t i = 0; i < model->features.numbers_count; i++) {
        const struct ps_numeric_input *n = &model->features.numbers[i];
        for (size_t k = 0; k < n->field_count; k++)
            declare_field(e, n->fields[k], model->schema.fields[n->fields[k]].shape);
    }
    for (size_t id = 1; id < model->graph.value_count; id++)
        if (values[id].kind == PS_VALUE_NUMBERS && e->use_counts[id] > 0)
            e->values[id].native = read_numbers(e, &model->features.numbers[values[id].place]);
}
