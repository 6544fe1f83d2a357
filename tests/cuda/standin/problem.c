/* Reads an operation graph, and checks that its parts fit together. */
#include "dnn.h"

#define OPERATION(name) CUDNN_ATTR_OPERATION_##name

static bool flag_of(const struct descriptor *d, cudnnBackendAttributeName_t name)
{
    const struct attribute *a = attribute_of(d, name);
    return a && a->flags[0];
}

static int code_of(const struct descriptor *d, cudnnBackendAttributeName_t name)
{
    return required(d, name)->codes[0];
}

static const int64_t *integers_of(const struct descriptor *d, cudnnBackendAttributeName_t name,
                                  size_t count, int64_t least)
{
    const struct attribute *a = required(d, name);
    INSIST(a->count == count, "%s has %zu elements, not %zu", rule_of(name)->text, a->count, count);
    for (size_t i = 0; i < count; i++)
        INSIST(a->integers[i] >= least && a->integers[i] <= INT32_MAX, "%s holds %jd",
               rule_of(name)->text, (intmax_t)a->integers[i]);
    return a->integers;
}

size_t tensor_count(const struct tensor *t)
{
    return t->n * t->c * t->h * t->w;
}

size_t tensor_size(const struct tensor *t)
{
    if (t->type == CUDNN_DATA_BFLOAT16)
        return tensor_count(t) * 2;
    return tensor_count(t) * (t->type == CUDNN_DATA_FLOAT ? 4 : 8);
}

struct tensor tensor_of(const struct descriptor *d)
{
    const int64_t *sizes = integers_of(d, CUDNN_ATTR_TENSOR_DIMENSIONS, 4, 1),
                  *strides = integers_of(d, CUDNN_ATTR_TENSOR_STRIDES, 4, 1);
    struct tensor t = {(size_t)sizes[0],
                       (size_t)sizes[1],
                       (size_t)sizes[2],
                       (size_t)sizes[3],
                       (size_t)*integers_of(d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1, 2),
                       required(d, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0],
                       (cudnnDataType_t)code_of(d, CUDNN_ATTR_TENSOR_DATA_TYPE),
                       flag_of(d, CUDNN_ATTR_TENSOR_IS_VIRTUAL),
                       flag_of(d, CUDNN_ATTR_TENSOR_IS_BY_VALUE)};
    INSIST(strides[1] == 1 && strides[3] == sizes[1] && strides[2] == sizes[3] * strides[3] &&
               strides[0] == sizes[2] * strides[2],
           "the strides are not those of a packed tensor with its channels last");
    INSIST(t.type == CUDNN_DATA_FLOAT || t.type == CUDNN_DATA_BFLOAT16 ||
               (t.type == CUDNN_DATA_DOUBLE && t.is_by_value),
           "the data type is not modelled");
    INSIST((t.alignment & (t.alignment - 1)) == 0, "the alignment is no power of two");
    INSIST(tensor_count(&t) <= INT32_MAX, "most engines count elements in 32 bits");
    return t;
}

static struct tensor tensor_at(const struct descriptor *operation, cudnnBackendAttributeName_t name)
{
    return tensor_of(linked(operation, name));
}

static bool have_one_shape(const struct tensor *a, const struct tensor *b)
{
    return a->n == b->n && a->c == b->c && a->h == b->h && a->w == b->w;
}

static void read_convolution(struct problem *p, const struct descriptor *operation)
{
    /* Each direction has the same six attributes, in a row. */
    cudnnBackendAttributeName_t alpha = OPERATION(CONVOLUTION_FORWARD_ALPHA) + 6 * p->pattern;
    const struct descriptor *c = linked(operation, alpha + 2);
    const struct tensor *x = &p->tensors[X], *w = &p->tensors[W], *y = &p->tensors[Y];
    p->alpha = required(operation, alpha)->singles[0];
    p->beta = required(operation, alpha + 1)->singles[0];
    p->tensors[W] = tensor_at(operation, alpha + 3);
    p->tensors[X] = tensor_at(operation, alpha + 4);
    p->tensors[Y] = tensor_at(operation, alpha + 5);
    static const enum role results[] = {[FORWARD] = Y, [BACKWARD_DATA] = X, [BACKWARD_FILTER] = W};
    p->results = 1U << results[p->pattern];
    INSIST(code_of(c, CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
               code_of(c, CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
               *integers_of(c, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 1, 1) == 2,
           "only cross-correlation in two dimensions, summed in floats, is modelled");
    INSIST(x->n == y->n && x->c == w->c && y->c == w->n, "the records or channels do not agree");
    for (size_t i = 0; i < 2; i++) {
        p->strides[i] = (size_t)integers_of(c, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 2, 1)[i];
        p->pads[i] = (size_t)integers_of(c, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 2, 0)[i];
        INSIST(integers_of(c, CUDNN_ATTR_CONVOLUTION_DILATIONS, 2, 1)[i] == 1 &&
                   (size_t)integers_of(c, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 2, 0)[i] ==
                       p->pads[i],
               "dilation and uneven padding are not modelled");
        size_t padded = (i ? x->w : x->h) + 2 * p->pads[i], size = i ? w->w : w->h;
        INSIST(padded >= size && (i ? y->w : y->h) == (padded - size) / p->strides[i] + 1,
               "the size of y does not follow from that of x");
    }
}

static void read_norm_forward(struct problem *p, const struct descriptor *operation)
{
    INSIST(code_of(operation, OPERATION(NORM_FWD_MODE)) == CUDNN_BATCH_NORM &&
               code_of(operation, OPERATION(NORM_FWD_PHASE)) == CUDNN_NORM_FWD_TRAINING,
           "only batch norm in training is modelled");
    p->tensors[X] = tensor_at(operation, OPERATION(NORM_FWD_XDESC));
    p->tensors[Y] = tensor_at(operation, OPERATION(NORM_FWD_YDESC));
    p->tensors[GAIN] = tensor_at(operation, OPERATION(NORM_FWD_SCALE_DESC));
    p->tensors[BIAS] = tensor_at(operation, OPERATION(NORM_FWD_BIAS_DESC));
    p->tensors[MEAN] = tensor_at(operation, OPERATION(NORM_FWD_MEAN_DESC));
    p->tensors[INVERSE] = tensor_at(operation, OPERATION(NORM_FWD_INV_VARIANCE_DESC));
    p->tensors[EPSILON] = tensor_at(operation, OPERATION(NORM_FWD_EPSILON_DESC));
    p->results = 1U << Y | 1U << MEAN | 1U << INVERSE;
}

static void read_norm_backward(struct problem *p, const struct descriptor *operation)
{
    INSIST(code_of(operation, OPERATION(NORM_BWD_MODE)) == CUDNN_BATCH_NORM,
           "only batch norm is modelled");
    p->tensors[X] = tensor_at(operation, OPERATION(NORM_BWD_XDESC));
    p->tensors[Y] = tensor_at(operation, OPERATION(NORM_BWD_DYDESC));
    p->tensors[GAIN] = tensor_at(operation, OPERATION(NORM_BWD_SCALE_DESC));
    p->tensors[MEAN] = tensor_at(operation, OPERATION(NORM_BWD_MEAN_DESC));
    p->tensors[INVERSE] = tensor_at(operation, OPERATION(NORM_BWD_INV_VARIANCE_DESC));
    p->tensors[DX] = tensor_at(operation, OPERATION(NORM_BWD_DXDESC));
    p->tensors[DGAIN] = tensor_at(operation, OPERATION(NORM_BWD_DSCALE_DESC));
    p->tensors[DBIAS] = tensor_at(operation, OPERATION(NORM_BWD_DBIAS_DESC));
    p->results = 1U << DX | 1U << DGAIN | 1U << DBIAS;
}

/* It takes the result so far, and its own becomes Y. */
static void read_pointwise(struct problem *p, const struct descriptor *operation)
{
    INSIST(p->pattern == NORM_FORWARD && !p->has_relu &&
               operation->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
           "only an addition and a ReLU after a norm are modelled");
    const struct descriptor *function = linked(operation, OPERATION(POINTWISE_PW_DESCRIPTOR));
    struct tensor *y = &p->tensors[Y], x = tensor_at(operation, OPERATION(POINTWISE_XDESC));
    int mode = code_of(function, CUDNN_ATTR_POINTWISE_MODE);
    INSIST(code_of(function, CUDNN_ATTR_POINTWISE_MATH_PREC) == CUDNN_DATA_FLOAT,
           "the precision must be that of floats");
    INSIST(y->is_virtual && x.is_virtual && x.uid == y->uid && x.type == y->type &&
               have_one_shape(&x, y) && have_one_shape(y, &p->tensors[X]),
           "an operation does not take the virtual result of the one before");
    if (mode == CUDNN_POINTWISE_ADD && p->tensors[ADDEND].n == 0) {
        p->tensors[ADDEND] = tensor_at(operation, OPERATION(POINTWISE_BDESC));
    } else {
        p->has_relu = true;
        INSIST(mode == CUDNN_POINTWISE_RELU_FWD &&
                   !attribute_of(operation, OPERATION(POINTWISE_BDESC)),
               "only an addition and a ReLU after a norm are modelled");
    }
    *y = tensor_at(operation, OPERATION(POINTWISE_YDESC));
    INSIST(y->uid != x.uid, "two tensors have the id %jd", (intmax_t)x.uid);
}

static void check_tensor(const struct problem *p, enum role role)
{
    const struct tensor *t = &p->tensors[role], *x = &p->tensors[X];
    INSIST(!t->is_virtual, "tensor %jd is virtual, but no link", (intmax_t)t->uid);
    INSIST(t->is_by_value == (role == EPSILON), "epsilon, and nothing else, is passed by value");
    for (enum role other = X; other < role; other++)
        INSIST(p->tensors[other].n == 0 || p->tensors[other].uid != t->uid,
               "two tensors have the id %jd", (intmax_t)t->uid);
    if (p->pattern < NORM_FORWARD)
        return;
    if (role == EPSILON)
        INSIST(tensor_count(t) == 1 && t->type != CUDNN_DATA_BFLOAT16, "epsilon is no one number");
    else if (role == X || role == Y || role == ADDEND || role == DX)
        INSIST(have_one_shape(t, x) && t->type == x->type, "tensor %jd is not like x",
               (intmax_t)t->uid);
    else
        INSIST(t->c == x->c && tensor_count(t) == t->c && t->type == CUDNN_DATA_FLOAT,
               "tensor %jd is not one float for each channel", (intmax_t)t->uid);
}

static enum pattern pattern_of(const struct descriptor *operation)
{
    static const cudnnBackendDescriptorType_t types[] = {
        [FORWARD] = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        [BACKWARD_DATA] = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
        [BACKWARD_FILTER] = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
        [NORM_FORWARD] = CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR,
        [NORM_BACKWARD] = CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR,
    };
    for (enum pattern pattern = FORWARD; pattern <= NORM_BACKWARD; pattern++)
        if (types[pattern] == operation->type)
            return pattern;
    fault("the graph starts with neither a convolution nor a norm");
}

struct problem problem_of(const struct descriptor *graph)
{
    const struct attribute *operations = required(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    const struct descriptor *first = operations->pointers[0];
    struct problem p = {pattern_of(first), .alpha = 1};
    if (p.pattern == NORM_FORWARD)
        read_norm_forward(&p, first);
    else if (p.pattern == NORM_BACKWARD)
        read_norm_backward(&p, first);
    else
        read_convolution(&p, first);
    for (size_t i = 1; i < operations->count; i++)
        read_pointwise(&p, operations->pointers[i]);
    for (enum role role = X; role < ROLE_COUNT; role++)
        if (p.tensors[role].n > 0)
            check_tensor(&p, role);
    return p;
}
