#include "backend/cuda/cudnn_graph.h"

#include <stdio.h>

#define MAKE(pool, type, fields)                                                                   \
    ps_descriptor_make(pool, CUDNN_BACKEND_##type##_DESCRIPTOR, fields, PS_COUNT_OF(fields))

/* The virtual tensors, which pass between the operations of a graph and are never stored. */
enum { NORMED = PS_CUDNN_ROLE_COUNT, SUMMED };

static const cudnnDataType_t fp32 = CUDNN_DATA_FLOAT;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static const cudnnBackendAttributeName_t nan_rule = CUDNN_ATTR_POINTWISE_NAN_PROPAGATION;
static const cudnnBackendAttributeType_t nan_rule_type = CUDNN_TYPE_NAN_PROPOGATION;
static const cudnnNanPropagation_t keeps_nan = CUDNN_PROPAGATE_NAN;
#pragma GCC diagnostic pop

/* cuDNN always names sizes in the order N, C, H, W; the strides put channels last. */
static ps_descriptor make_tensor(struct ps_cudnn_pool *pool, size_t role, size_t count,
                                 struct ps_extent e, bool is_bf16)
{
    const int64_t height = (int64_t)e.height, width = (int64_t)e.width;
    const int64_t channels = (int64_t)e.channels, id = (int64_t)role + 1, alignment = 16;
    const int64_t sizes[] = {(int64_t)count, channels, height, width};
    const int64_t strides[] = {height * width * channels, 1, width * channels, channels};
    const cudnnDataType_t type = is_bf16 ? CUDNN_DATA_BFLOAT16 : fp32;
    const bool yes = true;
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_VALUE(TENSOR_DATA_TYPE, DATA_TYPE, &type),
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, sizes},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, strides},
        PS_CUDNN_VALUE(TENSOR_UNIQUE_ID, INT64, &id),
        PS_CUDNN_VALUE(TENSOR_BYTE_ALIGNMENT, INT64, &alignment),
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, role >= NORMED, &yes},
        {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, role == PS_CUDNN_EPSILON, &yes},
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

static ps_descriptor make_conv(const struct ps_cudnn_problem *p, struct ps_cudnn_pool *pool)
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

/* A tensor of batch norm, or of what follows it. */
static ps_descriptor make_operand(const struct ps_cudnn_problem *p, struct ps_cudnn_pool *pool,
                                  size_t role)
{
    if (role == PS_CUDNN_X || role == PS_CUDNN_Y || role == PS_CUDNN_ADDEND ||
        role == PS_CUDNN_DX || role >= NORMED)
        return make_tensor(pool, role, p->record_count, p->in, p->is_bf16 && role < NORMED);
    size_t count = role == PS_CUDNN_EPSILON ? 1 : p->in.channels;
    return make_tensor(pool, role, 1, (struct ps_extent){1, 1, count}, false);
}

#define OPERAND(name, role)                                                                        \
    PS_CUDNN_LINK(OPERATION_NORM_##name, (ps_descriptor){make_operand(p, pool, PS_CUDNN_##role)})

/* `other` is NULL for an operation of one operand. */
static ps_descriptor make_pointwise(struct ps_cudnn_pool *pool, cudnnPointwiseMode_t mode,
                                    ps_descriptor x, ps_descriptor other, ps_descriptor y)
{
    const struct ps_cudnn_attribute config[] = {
        PS_CUDNN_VALUE(POINTWISE_MODE, POINTWISE_MODE, &mode),
        PS_CUDNN_VALUE(POINTWISE_MATH_PREC, DATA_TYPE, &fp32),
        {nan_rule, nan_rule_type, mode == CUDNN_POINTWISE_RELU_FWD, &keeps_nan},
    };
    ps_descriptor pointwise = MAKE(pool, POINTWISE, config);
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, pointwise),
        PS_CUDNN_LINK(OPERATION_POINTWISE_XDESC, x),
        {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR, other != NULL,
         &other},
        PS_CUDNN_LINK(OPERATION_POINTWISE_YDESC, y),
    };
    return MAKE(pool, OPERATION_POINTWISE, fields);
}

static const cudnnBackendNormMode_t batch_norm = CUDNN_BATCH_NORM;

static ps_descriptor make_norm(const struct ps_cudnn_problem *p, struct ps_cudnn_pool *pool,
                               ps_descriptor y)
{
    const cudnnBackendNormFwdPhase_t phase = CUDNN_NORM_FWD_TRAINING;
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_VALUE(OPERATION_NORM_FWD_MODE, NORM_MODE, &batch_norm),
        PS_CUDNN_VALUE(OPERATION_NORM_FWD_PHASE, NORM_FWD_PHASE, &phase),
        OPERAND(FWD_XDESC, X),
        OPERAND(FWD_MEAN_DESC, MEAN),
        OPERAND(FWD_INV_VARIANCE_DESC, INVERSE),
        OPERAND(FWD_SCALE_DESC, GAIN),
        OPERAND(FWD_BIAS_DESC, BIAS),
        OPERAND(FWD_EPSILON_DESC, EPSILON),
        PS_CUDNN_LINK(OPERATION_NORM_FWD_YDESC, y),
    };
    return MAKE(pool, OPERATION_NORM_FORWARD, fields);
}

static size_t make_norm_and_tail(const struct ps_cudnn_problem *p, struct ps_cudnn_pool *pool,
                                 ps_descriptor *operations)
{
    size_t count = 0;
    ps_descriptor last = make_operand(p, pool, p->has_addend || p->has_relu ? NORMED : PS_CUDNN_Y);
    operations[count++] = make_norm(p, pool, last);
    if (p->has_addend) {
        ps_descriptor addend = make_operand(p, pool, PS_CUDNN_ADDEND);
        ps_descriptor sum = make_operand(p, pool, p->has_relu ? SUMMED : PS_CUDNN_Y);
        operations[count++] = make_pointwise(pool, CUDNN_POINTWISE_ADD, last, addend, sum);
        last = sum;
    }
    if (p->has_relu)
        operations[count++] = make_pointwise(pool, CUDNN_POINTWISE_RELU_FWD, last, NULL,
                                             make_operand(p, pool, PS_CUDNN_Y));
    return count;
}

static ps_descriptor make_norm_gradient(const struct ps_cudnn_problem *p,
                                        struct ps_cudnn_pool *pool)
{
    const struct ps_cudnn_attribute fields[] = {
        PS_CUDNN_VALUE(OPERATION_NORM_BWD_MODE, NORM_MODE, &batch_norm),
        OPERAND(BWD_XDESC, X),
        OPERAND(BWD_DYDESC, Y),
        OPERAND(BWD_SCALE_DESC, GAIN),
        OPERAND(BWD_MEAN_DESC, MEAN),
        OPERAND(BWD_INV_VARIANCE_DESC, INVERSE),
        OPERAND(BWD_DSCALE_DESC, DGAIN),
        OPERAND(BWD_DBIAS_DESC, DBIAS),
        OPERAND(BWD_DXDESC, DX),
    };
    return MAKE(pool, OPERATION_NORM_BACKWARD, fields);
}

size_t ps_cudnn_problem_describe(const struct ps_cudnn_problem *p, struct ps_cudnn_pool *pool,
                                 ps_descriptor operations[PS_CUDNN_OPERATIONS_MAX])
{
    if (p->op == PS_OP_BATCH_NORM)
        return make_norm_and_tail(p, pool, operations);
    operations[0] =
        p->op == PS_OP_BATCH_NORM_GRADIENT ? make_norm_gradient(p, pool) : make_conv(p, pool);
    return 1;
}

struct ps_cudnn_problem_name ps_cudnn_problem_to_text(const struct ps_cudnn_problem *p)
{
    struct ps_cudnn_problem_name name;
    char window[80] = "";
    if (p->size)
        snprintf(window, sizeof window, " to %zu by %zux%zu/%zu", p->out.channels, p->size, p->size,
                 p->stride);
    snprintf(name.text, sizeof name.text, "%.28s%s%s of %u x %ux%ux%u%s in %s",
             ps_op_of((enum ps_op_code)p->op)->name, p->has_addend ? " + add" : "",
             p->has_relu ? " + relu" : "", (unsigned)p->record_count, (unsigned)p->in.height,
             (unsigned)p->in.width, (unsigned)p->in.channels, window, p->is_bf16 ? "bf16" : "fp32");
    return name;
}
