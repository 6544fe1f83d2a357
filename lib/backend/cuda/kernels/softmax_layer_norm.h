/* The CUDA kernel for the ops that reduce over a pixel's channels: softmax, cross-entropy, layer
 * norm and their gradients.
 *
 * A warp takes a pixel. It finds up to four totals, each of which may need the totals before it,
 * and then writes the result. */
#pragma once

#include "backend/cuda/kernels/loss_formulas.h"
#include "backend/cuda/kernels/moments.h"

enum { LANES = PS_BLOCK_THREADS / PS_REDUCE_PIXELS, TOTALS_MAX = 4 };

/* The totals of the softmax family, and of layer norm. */
enum { TOP, EXPONENTIALS, TARGETS };
enum { PLAIN_SUM, SQUARES, SCALED_DY, SCALED_DY_TIMES_X };

struct pixel {
    const struct ps_node_arguments *n;
    const float *totals;
    uint32_t index, channels;
};

INLINE bool is_layer_norm(enum ps_op_code op)
{
    return op == PS_OP_LAYER_NORM || op == PS_OP_LAYER_NORM_GRADIENT;
}

INLINE bool is_softmax_gradient(enum ps_op_code op)
{
    return op == PS_OP_SOFTMAX_GRADIENT || op == PS_OP_LOG_SOFTMAX_GRADIENT;
}

INLINE uint32_t total_count_of(enum ps_op_code op)
{
    switch (op) {
    case PS_OP_SOFTMAX_GRADIENT:
    case PS_OP_LOG_SOFTMAX_GRADIENT:
        return 1;
    case PS_OP_SOFTMAX:
    case PS_OP_LOG_SOFTMAX:
    case PS_OP_LAYER_NORM:
        return 2;
    case PS_OP_LAYER_NORM_GRADIENT:
        return 4;
    default:
        return 3;
    }
}

INLINE float input_at(struct pixel p, uint32_t input, uint32_t k)
{
    return as_fp32(p.n->in[input])[p.index * p.channels + k];
}

INLINE float target_at(struct pixel p, uint32_t k)
{
    int32_t label = ((const int32_t *)p.n->in[1].data)[p.index];
    return weighted_target(&p.n->a, k == (uint32_t)label ? 1 : 0, k, p.channels);
}

INLINE float exponential_at(struct pixel p, uint32_t k)
{
    return expf(input_at(p, 0, k) - p.totals[TOP]);
}

INLINE float layer_x_at(struct pixel p, uint32_t k)
{
    return input_at(p, p.n->op == PS_OP_LAYER_NORM ? 0 : 1, k);
}

INLINE float centred_at(struct pixel p, uint32_t k)
{
    return layer_x_at(p, k) - p.totals[PLAIN_SUM] / (float)p.channels;
}

INLINE float layer_inverse(struct pixel p)
{
    return inverse_deviation(p.totals[SQUARES] / (float)p.channels, p.n->a.epsilon);
}

INLINE float scaled_dy_at(struct pixel p, uint32_t k)
{
    return input_at(p, 0, k) * as_fp32(p.n->in[2])[k];
}

INLINE float layer_term(struct pixel p, uint32_t total, uint32_t k)
{
    if (total == PLAIN_SUM)
        return layer_x_at(p, k);
    if (total == SQUARES)
        return centred_at(p, k) * centred_at(p, k);
    return scaled_dy_at(p, k) * (total == SCALED_DY ? 1 : centred_at(p, k) * layer_inverse(p));
}

INLINE float term_of(struct pixel p, uint32_t total, uint32_t k)
{
    if (is_layer_norm(p.n->op))
        return layer_term(p, total, k);
    if (p.n->op == PS_OP_SOFTMAX_GRADIENT)
        return input_at(p, 0, k) * input_at(p, 1, k);
    if (p.n->op == PS_OP_LOG_SOFTMAX_GRADIENT)
        return input_at(p, 0, k);
    if (total != TARGETS)
        return total == TOP ? input_at(p, 0, k) : exponential_at(p, k);
    float target = target_at(p, k);
    if (p.n->op == PS_OP_CROSS_ENTROPY_GRADIENT || target == 0)
        return target;
    return target * (p.totals[TOP] - input_at(p, 0, k) + logf(p.totals[EXPONENTIALS]));
}

/* Layer norm without a gain gives the standardised x. */
INLINE float result_at(struct pixel p, uint32_t k)
{
    const struct ps_node_arguments *n = p.n;
    const float *totals = p.totals;
    if (n->op == PS_OP_SOFTMAX_GRADIENT)
        return input_at(p, 1, k) * (input_at(p, 0, k) - totals[0]);
    if (n->op == PS_OP_LOG_SOFTMAX_GRADIENT)
        return input_at(p, 0, k) - expf(input_at(p, 1, k)) * totals[0];
    if (n->op == PS_OP_LOG_SOFTMAX)
        return input_at(p, 0, k) - totals[TOP] - logf(totals[EXPONENTIALS]);
    if (!is_layer_norm(n->op)) {
        float probability = exponential_at(p, k) / totals[EXPONENTIALS];
        return n->op == PS_OP_SOFTMAX
                   ? probability
                   : (totals[TARGETS] * probability - target_at(p, k)) * as_fp32(n->in[2])[p.index];
    }
    float standard = centred_at(p, k) * layer_inverse(p);
    if (n->op == PS_OP_LAYER_NORM)
        return n->in[1].data ? standard * as_fp32(n->in[1])[k] + as_fp32(n->in[2])[k] : standard;
    float through = (totals[SCALED_DY] + standard * totals[SCALED_DY_TIMES_X]) / (float)p.channels;
    return (scaled_dy_at(p, k) - through) * layer_inverse(p);
}

INLINE struct pixel pixel_of(const struct ps_node_arguments *n, struct ps_thread_block block,
                             unsigned t, const float *totals)
{
    uint32_t first_total = t / LANES * TOTALS_MAX;
    struct pixel p = {n, totals + first_total, block.index * PS_REDUCE_PIXELS + t / LANES,
                      (uint32_t)n->a.in.channels};
    return p;
}

INLINE float combine(bool is_top, float a, float b)
{
    return is_top ? fmaxf(a, b) : a + b;
}

INLINE void run_channel_reduce(const struct ps_node_arguments *n, struct ps_thread_block block)
{
    SHARED float parts[PS_BLOCK_THREADS], totals[PS_REDUCE_PIXELS * TOTALS_MAX];
    for (uint32_t total = 0; total < total_count_of(n->op); total++) {
        bool is_top = total == TOP && !is_layer_norm(n->op) && !is_softmax_gradient(n->op);
        EACH_THREAD (t) {
            struct pixel p = pixel_of(n, block, t, totals);
            float part = is_top ? -INFINITY : 0;
            for (uint32_t k = t % LANES; p.index < n->count && k < p.channels; k += LANES)
                part = combine(is_top, part, term_of(p, total, k));
            parts[t] = part;
        }
        EACH_THREAD (t) {
            if (t % LANES == 0) {
                float combined = parts[t];
                for (unsigned lane = 1; lane < LANES; lane++)
                    combined = combine(is_top, combined, parts[t + lane]);
                totals[t / LANES * TOTALS_MAX + total] = combined;
            }
        }
    }
    EACH_THREAD (t) {
        struct pixel p = pixel_of(n, block, t, totals);
        if (p.index < n->count && n->op != PS_OP_CROSS_ENTROPY) {
            for (uint32_t k = t % LANES; k < p.channels; k += LANES)
                as_fp32(n->out[0])[p.index * p.channels + k] = result_at(p, k);
        } else if (p.index < n->count && t % LANES == 0) {
            as_fp32(n->out[0])[p.index] = p.totals[TARGETS];
        }
    }
}
