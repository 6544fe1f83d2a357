/* Exports the ops that have weights, a sliding window, an embedding table or running statistics. */
#include "convert/onnx/export/op_context.h"

struct ps_onnx_tensors ps_onnx_emit_bias(const struct op_context *c)
{
    ps_onnx_name x = native(c, 0);
    return as_native(PS_ONNX_APPLY(c->b, "Add", x, native(c, 1)));
}

static struct ps_onnx_node window(const struct op_context *c)
{
    int64_t size = (int64_t)c->a->size, stride = (int64_t)c->a->stride, pad = (int64_t)c->a->pad;
    return (struct ps_onnx_node){c->op,
                                 {nchw(c, 0)},
                                 {{"kernel_shape", PS_ATTR_INTS, {size, size}, 2},
                                  {"strides", PS_ATTR_INTS, {stride, stride}, 2},
                                  {"pads", PS_ATTR_INTS, {pad, pad, pad, pad}, 4}}};
}

struct ps_onnx_tensors ps_onnx_emit_conv(const struct op_context *c)
{
    struct ps_shape shape = {4, {c->a->out.channels, c->a->in.channels, c->a->size, c->a->size}};
    struct ps_onnx_node node = window(c);
    node.inputs[1] = add_tensor(c->e, c->node->inputs[1], shape, PS_BLOB_CONV_WEIGHT);
    node.inputs[2] = c->bias ? ps_onnx_native(c->e, c->bias) : 0;
    return as_nchw(ps_onnx_add_node(c->b, node));
}

struct ps_onnx_tensors ps_onnx_emit_max_pool(const struct op_context *c)
{
    return as_nchw(ps_onnx_add_node(c->b, window(c)));
}

struct ps_onnx_tensors ps_onnx_emit_dense(const struct op_context *c)
{
    struct ps_shape shape = {2, {ps_shape_count(&c->x_shape), c->a->out.channels}};
    struct ps_onnx_node node = {"Gemm", {view(c, 0, (struct ps_shape){1, {shape.sizes[0]}})}};
    node.inputs[1] = add_tensor(c->e, c->node->inputs[1], shape, PS_BLOB_BYTES);
    node.inputs[2] = c->bias ? ps_onnx_native(c->e, c->bias) : 0;
    return as_native(ps_onnx_add_node(c->b, node));
}

static struct ps_onnx_node normalization(const struct op_context *c, ps_onnx_name x)
{
    return (struct ps_onnx_node){c->op, {x}, {{"epsilon", PS_ATTR_FLOAT, .f = c->a->epsilon}}};
}

/* ONNX's channels are axis 1, so an input that is neither an image nor a vector is transposed. */
struct ps_onnx_tensors ps_onnx_emit_batch_norm(const struct op_context *c)
{
    static const size_t order[] = {3, 4, 1, 2};
    struct ps_shape image = {3, {ps_extent_pixels(c->a->in), 1, c->a->in.channels}};
    struct ps_onnx_node swap = {"Transpose", {0}, {{"perm", PS_ATTR_INTS, {0, 3, 2, 1}, 4}}};
    bool is_image = c->x_shape.rank == 3, is_flat = c->x_shape.rank == 1;
    struct ps_onnx_node node = normalization(c, is_image ? nchw(c, 0) : native(c, 0));
    if (!is_image && !is_flat) {
        swap.inputs[0] = view(c, 0, image);
        node.inputs[0] = ps_onnx_add_node(c->b, swap);
    }
    for (size_t i = 0; i < PS_COUNT_OF(order); i++)
        node.inputs[1 + i] = native(c, order[i]);
    ps_onnx_name y = ps_onnx_add_node(c->b, node);
    if (is_image || is_flat)
        return is_image ? as_nchw(y) : as_native(y);
    swap.inputs[0] = y;
    return from_view(c, ps_onnx_add_node(c->b, swap), image);
}

struct ps_onnx_tensors ps_onnx_emit_layer_norm(const struct op_context *c)
{
    struct ps_onnx_node node = normalization(c, native(c, 0));
    node.inputs[1] = native(c, 1);
    node.inputs[2] = native(c, 2);
    return as_native(ps_onnx_add_node(c->b, node));
}

struct ps_onnx_tensors ps_onnx_emit_mean_pool(const struct op_context *c)
{
    if (is_nchw(c))
        return as_native(
            PS_ONNX_APPLY(c->b, "Flatten", PS_ONNX_APPLY(c->b, "GlobalAveragePool", nchw(c, 0))));
    size_t pixels = ps_extent_pixels(c->a->in);
    ps_onnx_name x = view(c, 0, (struct ps_shape){2, {pixels, c->a->in.channels}});
    return as_native(with_scalar(c, "Div", ps_onnx_sum(c->b, x, 1, false), (double)pixels));
}

struct ps_onnx_tensors ps_onnx_emit_shortcut(const struct op_context *c)
{
    int64_t added = (int64_t)(c->a->out.channels - c->a->in.channels);
    ps_onnx_name x = nchw(c, 0);
    if (c->a->stride > 1) {
        x = add_slice(c, x, 2, 0, c->a->in.height, c->a->stride);
        x = add_slice(c, x, 3, 0, c->a->in.width, c->a->stride);
    }
    return as_nchw(PS_ONNX_APPLY(
        c->b, "Pad", x, PS_ONNX_LIST(c->b, 0, added / 2, 0, 0, 0, added - added / 2, 0, 0)));
}

struct ps_onnx_tensors ps_onnx_emit_embed(const struct op_context *c)
{
    size_t lookup = c->e->model.graph.values[c->node->inputs[0]].place;
    /* The reshaping restores the sizes that a list's length hides from shape inference. */
    return as_native(ps_onnx_reshape(c->b, ps_onnx_embed(c->e, lookup, c->a->squares), c->y_shape));
}

/* Returns the node's running means, followed by its standard deviations. */
static float *read_statistics(const struct op_context *c)
{
    size_t count = ps_shape_count(&c->x_shape);
    size_t offset = c->e->model.graph.values[c->node->inputs[1]].place + PS_STATS_MEAN * count;
    float *rows = ps_onnx_allocate(c->e, 2 * count, sizeof *rows);
    if (rows && ps_file_read_at(&c->e->writer.scratch, rows, 2 * count * sizeof *rows,
                                offset * sizeof *rows, c->b->err) == 0)
        return rows;
    c->b->failed = true;
    return NULL;
}

struct ps_onnx_tensors ps_onnx_emit_standardize(const struct op_context *c)
{
    size_t count = ps_shape_count(&c->x_shape);
    float *means = read_statistics(c);
    if (!means)
        return as_native(0);
    /* A column that has never varied gives 0, as a missing value does. */
    float *deviations = means + count;
    for (size_t i = 0; i < count; i++)
        if (!ps_has_varied(means[i], deviations[i]))
            deviations[i] = INFINITY;
    ps_onnx_name y = with_floats(c, "Sub", native(c, 0), c->x_shape, means);
    y = with_floats(c, "Div", y, c->x_shape, deviations);
    ps_onnx_name is_missing = PS_ONNX_APPLY(c->b, "IsNaN", y);
    return as_native(
        PS_ONNX_APPLY(c->b, "Where", is_missing, ps_onnx_add_scalar(c->b, PS_ONNX_FLOAT, 0), y));
}

struct ps_onnx_tensors ps_onnx_emit_rescale(const struct op_context *c)
{
    const float *means = read_statistics(c);
    if (!means)
        return as_native(0);
    const float *deviations = means + ps_shape_count(&c->x_shape);
    ps_onnx_name y = with_floats(c, "Mul", native(c, 0), c->x_shape, deviations);
    return as_native(with_floats(c, "Add", y, c->x_shape, means));
}
