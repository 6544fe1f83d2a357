/* A convolution or batch norm as a cuDNN operation graph. A problem is a plain value, and the key
 * of the engine cache. */
#pragma once

#include "backend/cuda/cudnn_descriptor.h"
#include "graph/op.h"

/* The tensors of a problem. A tensor's id in cuDNN is its role plus one. */
enum ps_cudnn_role {
    PS_CUDNN_X, /* or dx of a convolution */
    PS_CUDNN_Y, /* or dy */
    PS_CUDNN_FILTER,
    PS_CUDNN_GAIN,
    PS_CUDNN_BIAS,
    PS_CUDNN_MEAN,
    PS_CUDNN_INVERSE, /* of the deviation */
    PS_CUDNN_EPSILON, /* a float of the host */
    PS_CUDNN_ADDEND,
    PS_CUDNN_DX, /* of batch norm */
    PS_CUDNN_DGAIN,
    PS_CUDNN_DBIAS,
    PS_CUDNN_ROLE_COUNT,
};

/* The struct has no padding, so memcmp can compare two problems. */
struct ps_cudnn_problem {
    size_t op; /* a convolution or a gradient of one; or in training, the norm or its gradient */
    size_t record_count;
    struct ps_extent in, out;
    size_t size, stride, pad;
    size_t is_bf16, has_addend, has_relu;
};

enum { PS_CUDNN_OPERATIONS_MAX = 3 };

/* Creates the operations in the pool, and returns their number. */
size_t ps_cudnn_problem_describe(const struct ps_cudnn_problem *problem, struct ps_cudnn_pool *pool,
                                 ps_descriptor operations[PS_CUDNN_OPERATIONS_MAX]);

struct ps_cudnn_problem_name {
    char text[192];
};

struct ps_cudnn_problem_name ps_cudnn_problem_to_text(const struct ps_cudnn_problem *problem);
