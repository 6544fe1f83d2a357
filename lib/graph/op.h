/* The op table: each op's operands, shape rule and gradient rules, for all back ends.
 *
 * Shapes are those of one record, with channels last. x is an op's first input and y its result; dx
 * and dy are the loss's gradients with respect to x and y. The table is constant. */
#pragma once

#include "base/random.h"
#include "tensor/shape.h"

#include <math.h>

enum ps_op_code {
    PS_OP_NONE,
    PS_OP_CONVERT,               /* field -> y as floats; bytes become 0..1 */
    PS_OP_NORMALIZE,             /* x -> (x - mean) / deviation, by channel */
    PS_OP_PAD_CROP,              /* x -> x moved by up to pad pixels each way, zeros moving in */
    PS_OP_FLIP,                  /* x -> x, or its mirror image half of the time */
    PS_OP_DROPOUT,               /* x -> 0 with probability rate, else x / (1 - rate) */
    PS_OP_RELU,                  /* x -> y */
    PS_OP_RELU_GRADIENT,         /* dy, y -> dx */
    PS_OP_SIGMOID,               /* x -> y */
    PS_OP_SIGMOID_GRADIENT,      /* dy, y -> dx */
    PS_OP_TANH,                  /* x -> y */
    PS_OP_TANH_GRADIENT,         /* dy, y -> dx */
    PS_OP_GELU,                  /* x -> x * the standard normal CDF of x */
    PS_OP_GELU_GRADIENT,         /* dy, x -> dx */
    PS_OP_ADD,                   /* x, other -> y */
    PS_OP_BIAS,                  /* x, bias -> y */
    PS_OP_BIAS_GRADIENT,         /* dy -> dbias */
    PS_OP_CONV,                  /* x, weight [size, size, in, out] -> y */
    PS_OP_CONV_GRADIENT,         /* dy, weight -> dx */
    PS_OP_CONV_WEIGHT_GRADIENT,  /* dy, x -> dweight */
    PS_OP_DENSE,                 /* x, weight [shape of x, out] -> y */
    PS_OP_DENSE_GRADIENT,        /* dy, weight -> dx */
    PS_OP_DENSE_WEIGHT_GRADIENT, /* dy, x -> dweight */
    PS_OP_MOMENTS,               /* x -> mean, variance, by channel over the whole batch */
    PS_OP_BATCH_STATS,           /* mean, variance -> mean, unbiased variance */
    PS_OP_BATCH_NORM,            /* x, mean, variance, gain, bias -> y */
    PS_OP_BATCH_NORM_WEIGHT_GRADIENT, /* dy, x, mean, variance -> dgain, dbias */
    PS_OP_BATCH_NORM_GRADIENT,        /* dy, x, mean, variance, gain, dgain, dbias -> dx */
    PS_OP_FROZEN_NORM_GRADIENT,       /* dy, variance, gain -> dx */
    PS_OP_LAYER_NORM,                 /* x, gain, bias -> y, by the moments of each pixel */
    PS_OP_LAYER_NORM_WEIGHT_GRADIENT, /* dy, x -> dgain, dbias */
    PS_OP_LAYER_NORM_GRADIENT,        /* dy, x, gain -> dx */
    PS_OP_CONCAT,                     /* x, other -> the channels of both */
    PS_OP_CONCAT_FIRST_GRADIENT,      /* dy -> dx */
    PS_OP_CONCAT_SECOND_GRADIENT,     /* dy -> dother */
    PS_OP_MAX_POOL,                   /* x -> y */
    PS_OP_MAX_POOL_GRADIENT,          /* dy, x -> dx; the first of equal maxima takes it */
    PS_OP_MEAN_POOL,                  /* x -> the mean of each channel */
    PS_OP_MEAN_POOL_GRADIENT,         /* dy -> dx */
    PS_OP_SHORTCUT,                   /* x -> every stride-th pixel, between zero channels */
    PS_OP_SHORTCUT_GRADIENT,          /* dy -> dx */
    PS_OP_COPY,                       /* x -> x in another shape */
    PS_OP_SCALE,                      /* x -> x * number */
    PS_OP_SHIFT,                      /* x -> x + number */
    PS_OP_MULTIPLY,                   /* x, other -> y */
    PS_OP_UNARY,                      /* x -> a ps_unary function of each element */
    PS_OP_UNARY_GRADIENT,             /* dy, x -> dx */
    PS_OP_SOFTMAX,                    /* x -> y, across the channels of each pixel */
    PS_OP_SOFTMAX_GRADIENT,           /* dy, y -> dx */
    PS_OP_LOG_SOFTMAX,                /* x -> log(softmax(x)), without underflow */
    PS_OP_LOG_SOFTMAX_GRADIENT,       /* dy, y -> dx */
    PS_OP_SUM,                        /* x -> its sums along the axis */
    PS_OP_BROADCAST,                  /* x -> x broadcast along the axis */
    PS_OP_SLICE,                      /* x -> the range of the axis */
    PS_OP_SLICE_GRADIENT,             /* dy -> dx */
    PS_OP_TRANSPOSE,                  /* x as a matrix [axis.size, axis.inner] -> its transpose */
    PS_OP_TRANSPOSE_GRADIENT,         /* dy -> dx */
    PS_OP_PAIRS,                      /* x -> the sum of the products of all pairs of slots (FM) */
    PS_OP_PAIRS_GRADIENT,             /* dy, x -> dx */
    PS_OP_DOTS,                       /* x -> the dot product of each pair of slots (DLRM) */
    PS_OP_DOTS_GRADIENT,              /* dy, x -> dx */
    PS_OP_EMBED,                      /* indices, rows -> y [slots, width] */
    PS_OP_EMBED_GRADIENT,             /* dy, indices, rows -> drows */
    PS_OP_RUNNING_STATS,              /* x, statistics -> the statistics with this batch, twice */
    PS_OP_STANDARDIZE,                /* x, statistics -> (x - mean) / deviation; 0 for NaN */
    PS_OP_RESCALE,                    /* x, statistics -> x * deviation + mean */
    PS_OP_RESCALE_GRADIENT,           /* dy, statistics -> dx */
    PS_OP_CROSS_ENTROPY,              /* logits, label -> the record's loss */
    PS_OP_CROSS_ENTROPY_GRADIENT,     /* logits, label, dy -> dx */
    PS_OP_LOGISTIC_LOSS,              /* logits, targets -> the binary cross-entropy of each */
    PS_OP_LOGISTIC_LOSS_GRADIENT,     /* logits, targets, dy -> dx */
    PS_OP_MEAN_GRADIENT,              /* loss -> 1 / the batch size */
    PS_OP_COUNT,
};

/* Each back end has a file of each family's name, with the kernels of that family's ops. */
enum ps_op_family {
    PS_FAMILY_ACTIVATION,
    PS_FAMILY_AUGMENT,
    PS_FAMILY_AXIS_OPS,
    PS_FAMILY_CONV,
    PS_FAMILY_ELEMENTWISE,
    PS_FAMILY_EMBEDDING,
    PS_FAMILY_LOSS,
    PS_FAMILY_MATMUL,
    PS_FAMILY_NORM,
    PS_FAMILY_POOLING,
};

enum { PS_OP_INPUTS_MAX = 7, PS_OP_OUTPUTS_MAX = 2, PS_NORMALIZE_CHANNELS_MAX = 16 };

/* A shape viewed as an image. A shape whose rank is not 3 is one column of pixels. */
struct ps_extent {
    size_t height, width, channels;
};

enum ps_unary {
    PS_UNARY_EXP,
    PS_UNARY_LOG,
    PS_UNARY_SQRT,
    PS_UNARY_ABS,
    PS_UNARY_RECIPROCAL,
    PS_UNARY_SOFTPLUS
};

/* A shape viewed as [outer, size, inner], and the range [first, first + count) of the middle
 * axis. */
struct ps_axis {
    size_t outer, size, inner, first, count;
};

/* The rows of a running statistics tensor. Each row is shaped like x. NaNs are not counted. */
enum { PS_STATS_COUNT, PS_STATS_MEAN, PS_STATS_DEVIATION, PS_STATS_ROWS };

/* An op's parameters. Its gradient ops get a copy, so `in` and `out` always describe the forward x
 * and y. */
struct ps_attributes {
    struct ps_extent in, out;
    enum ps_dtype dtype; /* of x */
    size_t size, stride, pad;
    float rate, epsilon;
    float smoothing; /* label smoothing */
    float mean[PS_NORMALIZE_CHANNELS_MAX], deviation[PS_NORMALIZE_CHANNELS_MAX];
    uint64_t salt;              /* gives each random op its own stream */
    const float *class_weights; /* or NULL */

    struct ps_shape shape; /* of y, where the model chooses it */
    struct ps_axis axis;
    float number;
    enum ps_unary unary;

    bool squares;        /* a slot sums the squares of its weighted rows */
    bool accumulates;    /* onto a table's gradient from another lookup */
    bool ends_embedding; /* no later node writes a table's gradient */
};

enum ps_op_scope {
    PS_SCOPE_RECORD, /* a record's result needs no other record */
    PS_SCOPE_SUM,    /* one result for the batch, from all records */
    PS_SCOPE_BATCH,  /* one result for the batch, from other per-batch results */
};

/* The operands that a gradient rule may name: the forward op's inputs and result, the result's
 * gradient, and an input's gradient from an earlier rule. */
enum ps_operand {
    PS_OPERAND_END,
    PS_X0,
    PS_X1,
    PS_X2,
    PS_X3,
    PS_X4,
    PS_DX0,
    PS_DX1,
    PS_DX2,
    PS_DX3,
    PS_DX4,
    PS_Y,
    PS_DY,
};

/* The gradients of `targets` are op(operands). Without an op, the gradient is dy itself. */
struct ps_gradient_rule {
    enum ps_operand targets[PS_OP_OUTPUTS_MAX];
    enum ps_op_code op;
    enum ps_operand operands[PS_OP_INPUTS_MAX];
};

struct ps_op {
    const char *name;
    enum ps_op_family family;
    enum ps_op_scope scope;
    bool has_two_outputs;
    bool in_place;       /* y may take the memory of x */
    bool stops_gradient; /* another op's rules account for its effect */

    /* Optional: checks the inputs, and changes `result`, which on entry is the shape of x. By then
     * attributes->in is set, and so is out.channels if the model chooses it. Gradient ops have no
     * shape rule: their results are shaped like their targets. */
    int (*shape)(const struct ps_shape *inputs, const struct ps_attributes *attributes,
                 struct ps_shape *result, struct ps_error *err);
    struct ps_gradient_rule rules[2];
    struct ps_gradient_rule frozen_rule; /* optional; replaces `rules` if the weights are frozen */
};

const struct ps_op *ps_op_of(enum ps_op_code code);

struct ps_extent ps_extent_of(const struct ps_shape *shape);

static inline size_t ps_extent_pixels(struct ps_extent extent)
{
    return extent.height * extent.width;
}

static inline PS_HOST_DEVICE size_t ps_extent_count(struct ps_extent extent)
{
    return extent.height * extent.width * extent.channels;
}

/* Where PS_OP_DOTS puts the product of a slot with an earlier one. The order is (1, 0), (2, 0),
 * (2, 1), (3, 0) and so on. */
static inline PS_HOST_DEVICE size_t ps_dot_position(size_t slot, size_t earlier)
{
    return slot * (slot - 1) / 2 + earlier;
}

/* A constant column still has a small deviation, from rounding. */
static inline PS_HOST_DEVICE bool ps_has_varied(float mean, float deviation)
{
    return deviation > 1e-6F * fabsf(mean);
}

static inline PS_HOST_DEVICE float ps_standardize(float x, float mean, float deviation)
{
    return !isnan(x) && ps_has_varied(mean, deviation) ? (x - mean) / deviation : 0;
}

/* The random ops' draws, which all back ends share. `key` is the record's random seed. */

static inline PS_HOST_DEVICE bool ps_dropout_keeps(const struct ps_attributes *a, uint64_t key,
                                                   size_t index)
{
    return ps_random_uniform(ps_random_draw(ps_random_draw(key, a->salt), index)) >= a->rate;
}

static inline PS_HOST_DEVICE bool ps_flip_mirrors(const struct ps_attributes *a, uint64_t key)
{
    return ps_random_draw(key, a->salt) >> 63;
}

/* y[p] = x[p + shift], along axis 0 (down) or 1 (right). */
static inline PS_HOST_DEVICE ptrdiff_t ps_crop_shift(const struct ps_attributes *a, uint64_t key,
                                                     size_t axis)
{
    uint64_t bits = ps_random_draw(ps_random_draw(key, a->salt), axis);
    return (ptrdiff_t)(bits % (2 * a->pad + 1)) - (ptrdiff_t)a->pad;
}
