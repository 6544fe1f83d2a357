/* Imports the ops that reshape, transpose, slice and concatenate, for run-time tensors and
 * constants. */
#include "convert/onnx/import/importer.h"

#include <math.h>

static const char half_shortcut[] = "Slice with a step, but for the same on both sides of an image";

static int apply_identity(struct ps_onnx_importer *im)
{
    return 0;
}

static int set_shape(struct ps_onnx_importer *im, struct ps_shape shape)
{
    struct ps_onnx_value *x = im->out;
    if (x->kind == PS_ONNX_RUNTIME && shape.rank == PS_RANK_MAX)
        return ps_onnx_reject(im, "to more than 6 axes");
    if (x->is_transposed && ps_onnx_load(im, x) < 0)
        return -1;
    x->shape = shape;
    return 0;
}

static int apply_flatten(struct ps_onnx_importer *im)
{
    size_t axis;
    if (ps_onnx_axis(im, im->out, ps_onnx_number(im, "axis", 1), &axis) < 0)
        return -1;
    return axis > 0 ? ps_onnx_reject(im, "that changes the batch")
                    : set_shape(im, (struct ps_shape){1, {ps_shape_count(&im->out->shape)}});
}

static int apply_reshape(struct ps_onnx_importer *im)
{
    const struct ps_shape *old = &im->in[0]->shape;
    size_t batch_axes = im->out->kind == PS_ONNX_RUNTIME, count = ps_shape_count(old);
    bool zero_copies = ps_onnx_number(im, "allowzero", 0) == 0;
    struct ps_onnx_list sizes = ps_onnx_get_list(im, "shape", 1);
    if (sizes.count < batch_axes || sizes.count > PS_RANK_MAX)
        return ps_onnx_reject(im, "to no axes, or more than 6");
    const char *why = batch_axes ? "that changes the batch" : "with inputs that disagree";
    double first = batch_axes ? sizes.items[0] : 0, product = 1;
    if (batch_axes && !isnan(first) && first != im->batch && first != -1 &&
        !(first == 0 && zero_copies))
        return ps_onnx_reject(im, why);
    struct ps_shape shape = {sizes.count - batch_axes};
    size_t *inferred_size = NULL;
    for (size_t i = 0; i < shape.rank; i++) {
        double size = sizes.items[i + batch_axes];
        if (size == 0 && zero_copies && i < old->rank)
            size = (double)old->sizes[i];
        if (size == -1 && !inferred_size && first != -1) {
            inferred_size = &shape.sizes[i];
            continue;
        }
        if (!(size >= 0 && size <= (double)PS_ELEMENTS_MAX))
            return ps_onnx_reject(im, why);
        shape.sizes[i] = (size_t)size;
        product *= (double)shape.sizes[i];
    }
    if (inferred_size && product > 0) {
        *inferred_size = (size_t)((double)count / product);
        product *= (double)*inferred_size;
    }
    return product == (double)count ? set_shape(im, shape) : ps_onnx_reject(im, why);
}

static int apply_squeeze(struct ps_onnx_importer *im)
{
    const struct ps_onnx_value *x = im->in[0];
    struct ps_onnx_list axes = ps_onnx_get_list(im, "axes", 1);
    bool is_dropped[PS_RANK_MAX] = {0};
    for (size_t i = 0, axis; i < axes.count; i++) {
        if (ps_onnx_axis(im, x, axes.items[i], &axis) < 0)
            return -1;
        if (x->shape.sizes[axis] != 1)
            return ps_onnx_mismatch(im);
        is_dropped[axis] = true;
    }
    if (axes.count == 0 && x->kind == PS_ONNX_RUNTIME && im->batch == 1)
        return ps_onnx_reject(im, "that drops a batch of one");
    struct ps_shape shape = {0};
    for (size_t i = 0; i < x->shape.rank; i++)
        if (axes.count ? !is_dropped[i] : x->shape.sizes[i] != 1)
            shape.sizes[shape.rank++] = x->shape.sizes[i];
    return set_shape(im, shape);
}

static int apply_unsqueeze(struct ps_onnx_importer *im)
{
    struct ps_onnx_value wider = *im->in[0];
    struct ps_onnx_list axes = ps_onnx_get_list(im, "axes", 1);
    bool is_new[PS_RANK_MAX] = {0};
    wider.shape.rank += axes.count;
    if (wider.shape.rank > PS_RANK_MAX)
        return ps_onnx_reject(im, "to more than 6 axes");
    for (size_t i = 0, axis; i < axes.count; i++) {
        if (ps_onnx_axis(im, &wider, axes.items[i], &axis) < 0)
            return -1;
        if (is_new[axis])
            return ps_onnx_mismatch(im);
        is_new[axis] = true;
    }
    for (size_t i = 0, old = 0; i < wider.shape.rank; i++)
        wider.shape.sizes[i] = is_new[i] ? 1 : im->in[0]->shape.sizes[old++];
    return set_shape(im, wider.shape);
}

/* A Transpose needs no step if it moves the channels to the end, or back from there. */
static int apply_transpose(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    const struct ps_onnx_attr_proto *order = ps_onnx_find_attr(im, "perm");
    size_t rank = x->shape.rank;
    bool is_given = order && order->count == rank + 1 && order->numbers[0] == 0;
    bool stays = is_given, to_last = is_given, to_first = is_given;
    for (size_t i = 0; is_given && i < rank; i++) {
        stays &= order->numbers[i + 1] == (double)(i + 1);
        to_last &= order->numbers[i + 1] == (double)((i + 1) % rank + 1);
        to_first &= order->numbers[i + 1] == (double)((i + rank - 1) % rank + 1);
    }
    if (stays)
        return 0;
    if (!to_last && !to_first)
        return ps_onnx_reject(im, "other than between channels first and last");
    to_last &= !to_first || x->is_nchw;
    if (ps_onnx_set_layout(im, x, to_last) < 0)
        return -1;
    for (size_t i = 0; i < rank; i++)
        x->shape.sizes[i] = x->our_shape.sizes[to_last ? i : (i + rank - 1) % rank];
    x->is_nchw = !to_last;
    return 0;
}

/* A strided slice of the rows and then of the columns is ResNet's parameter-free shortcut. */
static int subsample(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                     struct ps_onnx_range range)
{
    struct ps_onnx_step *rows = x->step;
    size_t size = x->shape.sizes[range.axis];
    bool spans_side = x->is_nchw && x->shape.rank == 3 && range.axis > 0 && range.first == 0 &&
                      range.stride > 0 && range.count == ps_divide_up(size, (size_t)range.stride);
    bool follows_rows = rows->unsupported == half_shortcut && rows->number == (double)range.stride;
    if (!spans_side || (range.axis == 2 && !follows_rows))
        return ps_onnx_unsupported(im, "%s", half_shortcut);
    x->shape.sizes[range.axis] = x->our_shape.sizes[range.axis - 1] = range.count;
    struct ps_onnx_step step = {.function = "shortcut", .width = x->shape.sizes[0]};
    if (range.axis == 1) {
        step.unsupported = half_shortcut;
        step.number = (double)range.stride;
    } else {
        rows->is_fused = true;
        x->step = rows->left;
    }
    return ps_onnx_call(im, x, step, "stride=%lld", (long long)range.stride);
}

static int slice_range(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                       struct ps_onnx_range range)
{
    if (x->kind == PS_ONNX_CONSTANT)
        return ps_onnx_slice_constant(im, x, range);
    if (range.stride == 1 && range.count == x->shape.sizes[range.axis])
        return 0;
    if (ps_onnx_sync_shape(im, x) < 0)
        return -1;
    if (range.stride != 1)
        return subsample(im, x, range);
    size_t axis = ps_onnx_our_axis(x, range.axis);
    x->shape.sizes[range.axis] = x->our_shape.sizes[axis] = range.count;
    return ps_onnx_call(im, x, (struct ps_onnx_step){.function = "slice"}, "%zu, %zu, axis=%zu",
                        range.first, range.count, axis);
}

static int slice_axis(struct ps_onnx_importer *im, double axis, double start, double end,
                      double stride)
{
    struct ps_onnx_value *x = im->out;
    bool takes_all =
        start == 0 && stride == 1 && (end >= INT32_MAX || end >= im->batch || isnan(end));
    if (x->kind == PS_ONNX_RUNTIME && axis == 0 && takes_all)
        return 0;
    struct ps_onnx_range range;
    if (ps_onnx_axis(im, x, axis, &range.axis) < 0)
        return -1;
    if (isnan(start) || isnan(end) || !(fabs(stride) >= 1 && fabs(stride) <= INT32_MAX))
        return ps_onnx_mismatch(im);
    range.stride = (int64_t)stride;
    double size = (double)x->shape.sizes[range.axis], backwards = stride < 0;
    start = fmin(fmax(trunc(start < 0 ? start + size : start), 0), size - backwards);
    end = fmin(fmax(trunc(end < 0 ? end + size : end), -backwards), size - backwards);
    range.first = (size_t)fmax(start, 0);
    range.count = (size_t)fmax(ceil((end - start) / (double)range.stride), 0);
    return slice_range(im, x, range);
}

static int apply_slice(struct ps_onnx_importer *im)
{
    struct ps_onnx_list starts = ps_onnx_get_list(im, "starts", 1),
                        ends = ps_onnx_get_list(im, "ends", 2);
    struct ps_onnx_list axes = ps_onnx_get_list(im, "axes", 3),
                        steps = ps_onnx_get_list(im, "steps", 4);
    size_t count = starts.count;
    if (count > PS_RANK_MAX || ends.count != count || (axes.count && axes.count != count) ||
        (steps.count && steps.count != count))
        return ps_onnx_mismatch(im);
    for (size_t i = 0; i < count; i++)
        if (slice_axis(im, axes.count ? axes.items[i] : (double)i, starts.items[i], ends.items[i],
                       steps.count ? steps.items[i] : 1) < 0)
            return -1;
    return 0;
}

static int apply_gather(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out, *index = im->in[1];
    struct ps_onnx_range range = {.count = 1, .stride = 1};
    if (index->kind != PS_ONNX_CONSTANT)
        return ps_onnx_reject(im, "with computed indices, as in an embedding");
    if (ps_shape_count(&index->shape) != 1 || index->shape.rank > 1)
        return ps_onnx_reject(im, "with several indices");
    if (ps_onnx_load(im, index) < 0 ||
        ps_onnx_axis(im, x, ps_onnx_number(im, "axis", 0), &range.axis) < 0 ||
        ps_onnx_index(im, index->numbers[0], x->shape.sizes[range.axis], &range.first) < 0 ||
        slice_range(im, x, range) < 0)
        return -1;
    struct ps_shape shape = {0};
    for (size_t i = 0; i < x->shape.rank; i++)
        if (i != range.axis || index->shape.rank == 1)
            shape.sizes[shape.rank++] = x->shape.sizes[i];
    return set_shape(im, shape);
}

/* Without a list of sizes, each part has the size `each`, or as much as is left. */
static int split(struct ps_onnx_importer *im, struct ps_onnx_value *parts, size_t count,
                 size_t axis, const double *sizes, size_t each)
{
    size_t size = im->in[0]->shape.sizes[axis];
    struct ps_onnx_range range = {axis, .stride = 1};
    for (size_t i = 0; i < count; i++, range.first += range.count) {
        if (sizes && !(sizes[i] >= 0 && sizes[i] <= (double)(size - range.first)))
            return ps_onnx_mismatch(im);
        range.count = sizes ? (size_t)sizes[i] : PS_MIN(each, size - range.first);
        parts[i] = *im->in[0];
        if (slice_range(im, &parts[i], range) < 0)
            return -1;
    }
    return range.first == size ? 0 : ps_onnx_mismatch(im);
}

static int apply_split(struct ps_onnx_importer *im)
{
    struct ps_onnx_list sizes = ps_onnx_get_list(im, "split", 1);
    size_t axis, count = im->node.output_count;
    if (ps_onnx_axis(im, im->out, ps_onnx_number(im, "axis", 0), &axis) < 0)
        return -1;
    if (sizes.count && sizes.count != count)
        return ps_onnx_mismatch(im);
    return split(im, im->out, count, axis, sizes.count ? sizes.items : NULL,
                 ps_divide_up(im->out->shape.sizes[axis], count));
}

static int apply_split_to_sequence(struct ps_onnx_importer *im)
{
    struct ps_onnx_list sizes = ps_onnx_get_list(im, "split", 1);
    size_t axis;
    if (ps_onnx_axis(im, im->out, ps_onnx_number(im, "axis", 0), &axis) < 0)
        return -1;
    bool is_list = im->in[1]->shape.rank > 0;
    size_t each = is_list ? 1 : (size_t)fmin(fmax(sizes.items[0], 1), (double)PS_ELEMENTS_MAX);
    size_t count = is_list ? sizes.count : ps_divide_up(im->out->shape.sizes[axis], each);
    if (count > PS_ONNX_OPERANDS_MAX)
        return ps_onnx_reject(im, "into more than 256 parts");
    im->step_count += count;
    if (im->step_count > PS_ONNX_STEPS_MAX)
        return ps_onnx_reject(im, "so often");
    struct ps_onnx_value *parts = ps_arena_allocate(im->arena, count, sizeof *parts, im->err);
    *im->out = (struct ps_onnx_value){PS_ONNX_SEQUENCE, .shape = {1, {count}}, .items = parts};
    return parts ? split(im, parts, count, axis, is_list ? sizes.items : NULL, each) : -1;
}

static int apply_sequence_at(struct ps_onnx_importer *im)
{
    struct ps_onnx_list given = ps_onnx_get_list(im, "position", 1);
    size_t position;
    double number = given.count ? given.items[0] : NAN;
    if (ps_onnx_index(im, number, im->out->shape.sizes[0], &position) < 0)
        return -1;
    *im->out = im->in[0]->items[position];
    return 0;
}

static int apply_concat(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    size_t axis;
    if (ps_onnx_axis(im, x, ps_onnx_number(im, "axis", 0), &axis) < 0)
        return -1;
    if (axis != 0 && axis + 1 != x->shape.rank)
        return ps_onnx_reject(im, "along another axis than the channels");
    bool is_nchw = axis + 1 < x->shape.rank;
    if (ps_onnx_set_layout(im, x, is_nchw) < 0)
        return -1;
    for (size_t i = 1; i < im->node.input_count; i++) {
        struct ps_onnx_value other = *im->in[i];
        struct ps_shape rest = other.shape;
        rest.sizes[axis] = x->shape.sizes[axis];
        if (!ps_shape_equal(&rest, &x->shape))
            return ps_onnx_mismatch(im);
        x->our_shape.sizes[x->our_shape.rank - 1] = x->shape.sizes[axis] += other.shape.sizes[axis];
        if (ps_onnx_set_layout(im, &other, is_nchw) < 0 ||
            ps_onnx_call(im, x, (struct ps_onnx_step){.right = other.step, .function = "concat"},
                         NULL) < 0)
            return -1;
    }
    return 0;
}

static int apply_pad(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->out;
    struct ps_onnx_list pads = ps_onnx_get_list(im, "pads", 1),
                        value = ps_onnx_get_list(im, "value", 2);
    bool is_shortcut =
        x->shape.rank == 3 && pads.count == 8 && (!value.count || value.items[0] == 0);
    double added = is_shortcut ? pads.items[1] : 0;
    bool fits = added >= 0 && added <= INT32_MAX;
    for (size_t i = 0; i < pads.count; i++)
        fits &= pads.items[i] == (i % 4 == 1 ? added : 0);
    if (!fits)
        return ps_onnx_reject(im, "other than with as many zero channels before as after");
    if (added == 0)
        return 0;
    if (ps_onnx_set_layout(im, x, true) < 0)
        return -1;
    x->our_shape.sizes[2] = x->shape.sizes[0] += 2 * (size_t)added;
    return ps_onnx_call(
        im, x, (struct ps_onnx_step){.function = "shortcut", .width = x->our_shape.sizes[2]}, NULL);
}

const struct ps_onnx_rule ps_onnx_shape_rules[] = {
    {"Identity", "a", "", apply_identity},
    {"Flatten", "r", "axis", apply_flatten},
    {"Reshape", "al", "allowzero", apply_reshape},
    {"Squeeze", "aL", "axes", apply_squeeze},
    {"Unsqueeze", "aL", "axes", apply_unsqueeze},
    {"Transpose", "r", "perm", apply_transpose},
    {"Slice", "aLLLL", "starts ends axes", apply_slice},
    {"Gather", "aa", "axis", apply_gather},
    {"Split", "aL", "axis split num_outputs", apply_split},
    {"SplitToSequence", "al", "axis keepdims", apply_split_to_sequence},
    {"SequenceAt", "sl", "", apply_sequence_at},
    {"Concat", "r+", "axis", apply_concat},
    {"Pad", "rLL", "mode=constant pads value", apply_pad},
    {0},
};
