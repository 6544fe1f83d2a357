/* A convolution as a cuDNN operation. A problem is a plain value, and the key
 * of the engine cache. */
#pragma once

#include "backend/cuda/cudnn_descriptor.h"
#include "graph/op.h"

/* The tensors of a problem. A tensor's id in cuDNN is its role plus one. */
enum ps_cudnn_role {
    PS_CUDNN_X, /* or dx */
    PS_CUDNN_Y, /* or dy */
    PS_CUDNN_FILTER,
    PS_CUDNN_ROLE_COUNT,
};

/* The struct has no padding, so memcmp can compare two problems. */
struct ps_cudnn_problem {
    size_t op; /* a convolution or a gradient of one */
    size_t record_count;
    struct ps_extent in, out;
    size_t size, stride, pad;
    size_t is_bf16;
};

/* Creates the operation in the pool. */
ps_descriptor ps_cudnn_problem_describe(const struct ps_cudnn_problem *problem,
                                        struct ps_cudnn_pool *pool);

struct ps_cudnn_problem_name {
    char text[192];
};

struct ps_cudnn_problem_name ps_cudnn_problem_to_text(const struct ps_cudnn_problem *problem);
