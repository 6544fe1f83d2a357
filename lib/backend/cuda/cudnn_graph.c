#include "backend/cuda/cudnn_graph.h"

#include <stdio.h>

#define MAKE(pool, type, fields)                                                                   \
    ps_descriptor_make(pool, CUDNN_BACKEND_##type##_DESCRIPTOR, fields, PS_COUNT_OF(fields))

static const cudnnDataType_t fp32 = CUDNN_DATA_FLOAT;

/* cuDNN always names sizes in the order N, C, H, W; the strides put channels last. */
static ps_descriptor make_tensor(struct ps_cudnn_pool *pool, size_t role, size_t count,
                                 struct ps_extent e, bool is_bf16)
{
    const int64_t height = (int64_t)e.height, width = (int64_t)e.width;
    const int64_t channels = (int64_t)e.channels, id = (int64_t)role + 1, alignment = 16;
    const int64_t sizes[] = {(int64_t)count, channels, height, width};
    const int64_t strides[] = {height * width * channels, 1, width * channels, channels};
    const cudnnDataType_t type = is_bf16 ? CUDNN_DATA_BFLOAT16 : fp32;
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_VALUE(TENSOR_DATA_TYPE, DATA_TYPE, &type),
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, sizes},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, strides},
        PS_CUDNN_VALUE(TENSOR_UNIQUE_ID, INT64, &id),
        PS_CUDNN_VALUE(TENSOR_BYTE_ALIGNMENT, INT64, &alignment),
    };
    return MAKE(pool, TENSOR, fields);
}

static ps_descriptor make_window(const struct ps_cudnn_problem *p, struct ps_cudnn_pool *pool)
{
    const int64_t rank = 2, pads[] = {(int64_t)p->pad, (int64_t)p->pad};
    const int64_t strides[] = {(int64_t)p->stride, (int64_t)p->stride}, dilations[] = {1, 1};
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_VALUE(CONVOLUTION_COMP_TYPE, DATA_TYPE, &fp32),
        PS_CUDNN_VALUE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, &mode),
        PS_CUDNN_VALUE(CONVOLUTION_SPATIAL_DIMS, INT64, &rank),
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, rank, pads},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, rank, pads},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, rank, dilations},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, rank, strides},
    };
    return MAKE(pool, CONVOLUTION, fields);
}

#define CONV_FIELDS(way, X, W, Y)                                                                  \
    {                                                                                              \
        PS_CUDNN_LINK(OPERATION_CONVOLUTION_##way##_##X, x),                                       \
            PS_CUDNN_LINK(OPERATION_CONVOLUTION_##way##_##W, w),                                   \
            PS_CUDNN_LINK(OPERATION_CONVOLUTION_##way##_##Y, y),                                   \
            PS_CUDNN_LINK(OPERATION_CONVOLUTION_##way##_CONV_DESC, window),                        \
            PS_CUDNN_VALUE(OPERATION_CONVOLUTION_##way##_ALPHA, FLOAT, &one),                      \
            PS_CUDNN_VALUE(OPERATION_CONVOLUTION_##way##_BETA, FLOAT, &zero),                      \
    }

ps_descriptor ps_cudnn_problem_describe(const struct ps_cudnn_problem *p,
                                        struct ps_cudnn_pool *pool)
{
    const struct ps_extent filter = {p->size, p->size, p->in.channels};
    const float one = 1, zero = 0;
    ps_descriptor x = make_tensor(pool, PS_CUDNN_X, p->record_count, p->in, p->is_bf16);
    ps_descriptor y = make_tensor(pool, PS_CUDNN_Y, p->record_count, p->out, p->is_bf16);
    ps_descriptor w = make_tensor(pool, PS_CUDNN_FILTER, p->out.channels, filter, p->is_bf16);
    ps_descriptor window = make_window(p, pool);
    const struct ps_cudnn_attribute forward[] = CONV_FIELDS(FORWARD, X, W, Y);
    const struct ps_cudnn_attribute to_data[] = CONV_FIELDS(BWD_DATA, DX, W, DY);
    const struct ps_cudnn_attribute to_filter[] = CONV_FIELDS(BWD_FILTER, X, DW, DY);
    if (p->op == PS_OP_CONV)
        return MAKE(pool, OPERATION_CONVOLUTION_FORWARD, forward);
    if (p->op == PS_OP_CONV_GRADIENT)
        return MAKE(pool, OPERATION_CONVOLUTION_BACKWARD_DATA, to_data);
    return MAKE(pool, OPERATION_CONVOLUTION_BACKWARD_FILTER, to_filter);
}

struct ps_cudnn_problem_name ps_cudnn_problem_to_text(const struct ps_cudnn_problem *p)
{
    struct ps_cudnn_problem_name name;
    snprintf(name.text, sizeof name.text, "%.28s of %u x %ux%ux%u to %u by %ux%u/%u in %s",
             ps_op_of((enum ps_op_code)p->op)->name, (unsigned)p->record_count,
             (unsigned)p->in.height, (unsigned)p->in.width, (unsigned)p->in.channels,
             (unsigned)p->out.channels, (unsigned)p->size, (unsigned)p->size, (unsigned)p->stride,
             p->is_bf16 ? "bf16" : "fp32");
    return name;
}
