/* Constant folding: constants, and the ops with which exporters compute shapes and settings from
 * them. */
#include "convert/onnx/import/importer.h"

#include <float.h>
#include <math.h>

/* Limits for one folded constant, and for all of them. A layer's weights count in neither. */
enum { NUMBERS_MAX = 1 << 16, ALL_NUMBERS_MAX = 1 << 24 };

/* Floats of this size are 2^-9 apart, so a difference from one has few digits left. */
enum { OFFSET_MAX = 1 << 14 };

int ps_onnx_import_tensor(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                          struct ps_span message)
{
    struct ps_onnx_tensor_proto *tensor = ps_arena_allocate(im->arena, 1, sizeof *tensor, im->err);
    if (!tensor)
        return -1;
    if (!ps_onnx_read_tensor(tensor, message))
        return ps_fail(im->err, "a tensor is malformed, or has over 6 axes or 2^34 elements");
    *x = (struct ps_onnx_value){PS_ONNX_CONSTANT, tensor->name, tensor->shape, .stored = tensor,
                                .is_integer = !ps_onnx_is_float(tensor->element)};
    if (ps_onnx_tensor_is_readable(tensor))
        return ps_onnx_tensor_check(&im->store, tensor, im->err);
    return ps_onnx_unsupported(im, "tensors of element type %lld", (long long)tensor->element);
}

double *ps_onnx_make_constant(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                              struct ps_shape shape, bool is_integer)
{
    /* An empty constant has loops over its other sizes. */
    double bound = 1;
    for (size_t i = 0; i < shape.rank; i++)
        bound *= (double)PS_MAX(shape.sizes[i], 1);
    if (bound > NUMBERS_MAX) {
        ps_onnx_note_unsupported(im, "%s with a constant of over %d numbers",
                                 ps_onnx_show(im->node.op).text, NUMBERS_MAX);
        return NULL;
    }
    im->number_count += (size_t)bound;
    if (im->number_count > ALL_NUMBERS_MAX) {
        ps_error_set(im->err, PS_ERROR_FAILED,
                     "it computes over 2^24 constants, which is the limit");
        return NULL;
    }
    double *numbers = ps_arena_allocate(im->arena, (size_t)bound, sizeof *numbers, im->err);
    *x = (struct ps_onnx_value){PS_ONNX_CONSTANT, x->name, shape, .numbers = numbers,
                                .is_integer = is_integer};
    return numbers;
}

/* Stores a matrix of that many rows and columns as its transpose. */
static struct ps_onnx_scatter transposing(double *numbers, size_t rows, size_t columns)
{
    return (struct ps_onnx_scatter){{1, rows, columns}, {0, 1, rows}, .doubles = numbers};
}

int ps_onnx_load(struct ps_onnx_importer *im, struct ps_onnx_value *x)
{
    if (x->numbers)
        return 0;
    double *numbers = ps_onnx_make_constant(im, &(struct ps_onnx_value){0}, x->shape, false);
    struct ps_onnx_scatter out = x->is_transposed
                                     ? transposing(numbers, x->shape.sizes[1], x->shape.sizes[0])
                                     : transposing(numbers, 1, ps_shape_count(&x->shape));
    if (!numbers || ps_onnx_tensor_read(&im->store, x->stored, &out, im->err) < 0)
        return -1;
    x->numbers = numbers;
    return 0;
}

int ps_onnx_check_offset(struct ps_onnx_importer *im, struct ps_onnx_value *offset)
{
    if (!im->takes_doubles)
        return 0;
    if (ps_onnx_load(im, offset) < 0)
        return -1;
    for (size_t i = 0; i < ps_shape_count(&offset->shape); i++)
        if (fabs(offset->numbers[i]) > OFFSET_MAX)
            return ps_onnx_reject(
                im, "of doubles with an offset beyond 16,384, as it computes in floats");
    return 0;
}

int ps_onnx_slice_constant(struct ps_onnx_importer *im, struct ps_onnx_value *x,
                           struct ps_onnx_range range)
{
    if (ps_onnx_load(im, x) < 0)
        return -1;
    const double *from = x->numbers;
    struct ps_shape shape = x->shape;
    size_t size = shape.sizes[range.axis], inner = 1;
    for (size_t i = range.axis + 1; i < shape.rank; i++)
        inner *= shape.sizes[i];
    shape.sizes[range.axis] = range.count;
    double *to = ps_onnx_make_constant(im, x, shape, x->is_integer);
    for (size_t i = 0; to && i < ps_shape_count(&shape); i++) {
        size_t index = range.first + i / inner % range.count * (size_t)range.stride;
        to[i] = from[(i / inner / range.count * size + index) * inner + i % inner];
    }
    return to ? 0 : -1;
}

static int apply_constant(struct ps_onnx_importer *im)
{
    const struct ps_onnx_attr_proto *a = &im->node.attributes[0];
    if (im->node.attribute_count != 1)
        return ps_onnx_mismatch(im);
    if (ps_onnx_equals(a->name, "value"))
        return ps_onnx_import_tensor(im, im->out, a->tensor);
    bool is_list = ps_onnx_equals(a->name, "value_ints") || ps_onnx_equals(a->name, "value_floats");
    double *numbers =
        ps_onnx_make_constant(im, im->out, (struct ps_shape){is_list, {a->count}}, !a->is_float);
    if (numbers)
        memcpy(numbers, a->numbers, ps_shape_count(&im->out->shape) * sizeof *numbers);
    return numbers ? 0 : -1;
}

static size_t clamp_index(double given, size_t count)
{
    return (size_t)fmin(fmax(given < 0 ? given + (double)count : given, 0), (double)count);
}

static int apply_shape(struct ps_onnx_importer *im)
{
    const struct ps_onnx_value *x = im->in[0];
    size_t batch_axes = x->kind == PS_ONNX_RUNTIME, rank = x->shape.rank + batch_axes;
    size_t first = clamp_index(ps_onnx_number(im, "start", 0), rank);
    size_t end = clamp_index(ps_onnx_number(im, "end", INFINITY), rank);
    double *sizes = ps_onnx_make_constant(
        im, im->out, (struct ps_shape){1, {end > first ? end - first : 0}}, true);
    for (size_t i = first; sizes && i < end; i++)
        sizes[i - first] = i < batch_axes ? im->batch : (double)x->shape.sizes[i - batch_axes];
    return sizes ? 0 : -1;
}

/* Repeats one number, in the shape that an input gives. */
static int fill(struct ps_onnx_importer *im, struct ps_onnx_value *value, size_t input)
{
    struct ps_onnx_list sizes = ps_onnx_get_list(im, "shape", input);
    if (ps_onnx_load(im, value) < 0)
        return -1;
    if (ps_shape_count(&value->shape) != 1 || sizes.count > PS_RANK_MAX ||
        value->shape.rank > PS_MAX(sizes.count, 1))
        return ps_onnx_reject(im, "of more than one number");
    struct ps_shape shape = {sizes.count};
    for (size_t i = 0; i < sizes.count; i++) {
        if (!(sizes.items[i] >= 0))
            return ps_onnx_reject(im, "to the size of the batch");
        shape.sizes[i] = (size_t)fmin(sizes.items[i], NUMBERS_MAX + 1);
    }
    double *numbers = ps_onnx_make_constant(im, im->out, shape, value->is_integer);
    for (size_t i = 0; numbers && i < ps_shape_count(&shape); i++)
        numbers[i] = value->numbers[0];
    return numbers ? 0 : -1;
}

static int apply_expand(struct ps_onnx_importer *im)
{
    return fill(im, im->in[0], 1);
}

static int apply_constant_of_shape(struct ps_onnx_importer *im)
{
    const struct ps_onnx_attr_proto *given = ps_onnx_find_attr(im, "value");
    struct ps_onnx_value value = {PS_ONNX_CONSTANT, .numbers = &(double){0}};
    return given && ps_onnx_import_tensor(im, &value, given->tensor) < 0 ? -1 : fill(im, &value, 0);
}

static int cast(struct ps_onnx_importer *im, bool is_integer)
{
    struct ps_onnx_value *x = im->in[0];
    if (x->kind == PS_ONNX_RUNTIME && is_integer)
        return ps_onnx_reject(im, "to integers");
    if (x->is_integer || !is_integer) {
        im->out->is_integer = is_integer;
        return 0;
    }
    double *numbers =
        ps_onnx_load(im, x) < 0 ? NULL : ps_onnx_make_constant(im, im->out, x->shape, true);
    for (size_t i = 0; numbers && i < ps_shape_count(&x->shape); i++)
        numbers[i] = trunc(x->numbers[i]);
    return numbers ? 0 : -1;
}

static int cast_to(struct ps_onnx_importer *im, int64_t element)
{
    if (element == PS_ONNX_INT64 || ps_onnx_is_float(element))
        return cast(im, element == PS_ONNX_INT64);
    if (element != PS_ONNX_INT32)
        return ps_onnx_reject(im, "to other types than floats, int32 and int64");
    if (cast(im, true) < 0 || ps_onnx_load(im, im->out) < 0)
        return -1;
    for (size_t i = 0; i < ps_shape_count(&im->out->shape); i++)
        if (im->out->numbers[i] < INT32_MIN || im->out->numbers[i] > INT32_MAX)
            return ps_onnx_reject(im, "to int32 of a number that does not fit");
    return 0;
}

static int apply_cast(struct ps_onnx_importer *im)
{
    int64_t element = (int64_t)fmin(fmax(ps_onnx_number(im, "to", 0), 0), 255);
    /* On a processor, onnxruntime rounds to that type, and computes float16 in floats as we do. */
    return element == PS_ONNX_BFLOAT16 ? ps_onnx_reject(im, "to bfloat16") : cast_to(im, element);
}

static int apply_cast_like(struct ps_onnx_importer *im)
{
    const struct ps_onnx_value *like = im->in[1];
    if (!like->is_integer)
        return cast(im, false);
    if (like->kind == PS_ONNX_RUNTIME)
        return cast_to(im, PS_ONNX_UINT8);
    /* Which integers a computed constant has is not kept, so the number must fit either kind. */
    return cast_to(im, like->stored ? like->stored->element : PS_ONNX_INT32);
}

static int apply_transpose(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *x = im->in[0];
    if (x->shape.rank != 2 || ps_onnx_number(im, "perm", 1) != 1)
        return ps_onnx_reject(im, "of a constant that is not a matrix");
    size_t rows = x->shape.sizes[0], columns = x->shape.sizes[1];
    im->out->shape = (struct ps_shape){2, {columns, rows}};
    im->out->is_transposed = !x->is_transposed;
    if (!x->numbers)
        return 0;
    double *numbers = ps_onnx_make_constant(im, im->out, im->out->shape, x->is_integer);
    struct ps_onnx_scatter out = transposing(numbers, rows, columns);
    for (size_t i = 0; numbers && i < rows * columns; i++)
        ps_onnx_scatter_put(&out, x->numbers[i]);
    return numbers ? 0 : -1;
}

static int apply_concat(struct ps_onnx_importer *im)
{
    struct ps_shape shape = {1};
    for (size_t i = 0; i < im->node.input_count; i++) {
        if (im->in[i]->shape.rank != 1)
            return ps_onnx_reject(im, "of constants that are not vectors");
        if (ps_onnx_load(im, im->in[i]) < 0)
            return -1;
        shape.sizes[0] += im->in[i]->shape.sizes[0];
    }
    double *numbers = ps_onnx_make_constant(im, im->out, shape, im->in[0]->is_integer);
    for (size_t i = 0, at = 0; numbers && i < im->node.input_count;
         at += im->in[i++]->shape.sizes[0])
        memcpy(numbers + at, im->in[i]->numbers, im->in[i]->shape.sizes[0] * sizeof *numbers);
    return numbers ? 0 : -1;
}

static double calculate(char sign, double a, double b)
{
    if (sign == '+' || sign == '-')
        return sign == '+' ? a + b : a - b;
    return sign == '*' ? a * b : a / b;
}

static bool fits_float(double number)
{
    return fabs(number) <= FLT_MAX && (float)number == number;
}

static int apply_arithmetic(struct ps_onnx_importer *im)
{
    struct ps_onnx_value *a = im->in[0], *b = im->in[1];
    if (a->stored && a->stored->element == PS_ONNX_UINT8)
        return ps_onnx_reject(im, "of bytes");
    if (ps_onnx_load(im, a) < 0 || ps_onnx_load(im, b) < 0)
        return -1;
    bool a_is_one = ps_shape_count(&a->shape) == 1, b_is_one = ps_shape_count(&b->shape) == 1;
    struct ps_shape shape =
        a_is_one && (!b_is_one || b->shape.rank > a->shape.rank) ? b->shape : a->shape;
    if ((!a_is_one && !b_is_one && !ps_shape_equal(&a->shape, &b->shape)) ||
        shape.rank < PS_MAX(a->shape.rank, b->shape.rank))
        return ps_onnx_reject(im, "of constants in different shapes");
    double *numbers = ps_onnx_make_constant(im, im->out, shape, a->is_integer);
    for (size_t i = 0; numbers && i < ps_shape_count(&shape); i++) {
        double left = a->numbers[a_is_one ? 0 : i], right = b->numbers[b_is_one ? 0 : i];
        double number = calculate(*im->rule->ours, left, right);
        /* Floats give a float: 0.7 * 10 must be 7, and not slightly less, which a cast would make
         * 6. */
        if (!a->is_integer && fits_float(left) && fits_float(right) && fabs(number) <= FLT_MAX)
            number = (float)number;
        if (!isfinite(number))
            return ps_onnx_reject(im, "of the batch's size, or with no finite result");
        numbers[i] = a->is_integer ? trunc(number) : number;
    }
    return numbers ? 0 : -1;
}

const struct ps_onnx_rule ps_onnx_constant_rules[] = {
    {"Constant", "", "value value_float value_floats value_int value_ints", apply_constant},
    {"ConstantOfShape", "l", "value", apply_constant_of_shape},
    {"Shape", "a", "start end", apply_shape},
    {"Expand", "cl", "", apply_expand},
    {"Cast", "a", "to saturate round_mode", apply_cast},
    {"CastLike", "aa", "saturate round_mode", apply_cast_like},
    {"Transpose", "c", "perm", apply_transpose},
    {"Concat", "c+", "axis", apply_concat},
    {"Add", "cc", "", apply_arithmetic, "+"},
    {"Sub", "cc", "", apply_arithmetic, "-"},
    {"Mul", "cc", "", apply_arithmetic, "*"},
    {"Div", "cc", "", apply_arithmetic, "/"},
    {0},
};
