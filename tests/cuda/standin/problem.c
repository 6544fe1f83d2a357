/* Reads an operation graph, and checks that its parts fit together. */
#include "dnn.h"

#define OPERATION(name) CUDNN_ATTR_OPERATION_##name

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
    return tensor_count(t) * (t->type == CUDNN_DATA_FLOAT ? 4 : 2);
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
                       (cudnnDataType_t)code_of(d, CUDNN_ATTR_TENSOR_DATA_TYPE)};
    INSIST(strides[1] == 1 && strides[3] == sizes[1] && strides[2] == sizes[3] * strides[3] &&
               strides[0] == sizes[2] * strides[2],
           "the strides are not those of a packed tensor with its channels last");
    INSIST(t.type == CUDNN_DATA_FLOAT || t.type == CUDNN_DATA_BFLOAT16,
           "the data type is not modelled");
    INSIST((t.alignment & (t.alignment - 1)) == 0, "the alignment is no power of two");
    INSIST(tensor_count(&t) <= INT32_MAX, "most engines count elements in 32 bits");
    return t;
}

static struct tensor tensor_at(const struct descriptor *operation, cudnnBackendAttributeName_t name)
{
    return tensor_of(linked(operation, name));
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

static enum pattern pattern_of(const struct descriptor *operation)
{
    static const cudnnBackendDescriptorType_t types[] = {
        [FORWARD] = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        [BACKWARD_DATA] = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
        [BACKWARD_FILTER] = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
    };
    for (enum pattern pattern = FORWARD; pattern <= BACKWARD_FILTER; pattern++)
        if (types[pattern] == operation->type)
            return pattern;
    fault("the graph is no convolution");
}

struct problem problem_of(const struct descriptor *graph)
{
    const struct descriptor *operation = linked(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    struct problem p = {pattern_of(operation)};
    read_convolution(&p, operation);
    for (enum role role = X; role < ROLE_COUNT; role++)
        INSIST(p.tensors[role].uid != p.tensors[(role + 1) % ROLE_COUNT].uid,
               "two tensors have the id %jd", (intmax_t)p.tensors[role].uid);
    return p;
}
