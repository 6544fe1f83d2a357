/* CUDA kernels for fused elementwise chains (graph/fusion.h), in one pass over memory.
 *
 * A thread keeps to one channel, or to four neighbours, and strides down the rows. The threads of a
 * column then merge their partial sums in a tree, and a second kernel merges the blocks' sums. */
#pragma once

#include "backend/cuda/kernels/moments.h"

enum { WIDTH_MAX = 4 };

/* Aligned, so that each is one load or store. */
struct __attribute__((aligned(16), may_alias)) four_floats {
    uint32_t words[4];
};

struct __attribute__((aligned(8), may_alias)) four_bf16 {
    uint32_t words[2];
};

/* Leaves bf16 packed, so that a thread need not wait for one load before it starts the next. */
INLINE struct four_floats load_packed(struct ps_gpu_floats from, uint32_t i, uint32_t width)
{
    struct four_floats raw = {{0, 0, 0, 0}};
    if (!from.data)
        return raw;
    if (width == 1) {
        raw.words[0] = from.is_bf16 ? ((uint16_t *)from.data)[i] : bits_of(as_fp32(from)[i]);
    } else if (from.is_bf16) {
        struct four_bf16 packed = ((const struct four_bf16 *)from.data)[i / 4];
        raw.words[0] = packed.words[0];
        raw.words[1] = packed.words[1];
    } else {
        raw = ((const struct four_floats *)from.data)[i / 4];
    }
    return raw;
}

INLINE float unpack(struct ps_gpu_floats from, struct four_floats raw, uint32_t k)
{
    if (!from.is_bf16)
        return float_of(raw.words[k]);
    uint32_t word = raw.words[k / 2];
    return float_of(k % 2 ? word & 0xFFFF0000U : word << 16);
}

INLINE void put(struct ps_gpu_floats to, uint32_t i, uint32_t width, const float *v)
{
    if (width == 1) {
        store(to, i, v[0]);
    } else if (to.is_bf16) {
        struct four_bf16 packed = {
            {ps_float_to_bf16(v[0]) | (uint32_t)ps_float_to_bf16(v[1]) << 16,
             ps_float_to_bf16(v[2]) | (uint32_t)ps_float_to_bf16(v[3]) << 16}};
        ((struct four_bf16 *)to.data)[i / 4] = packed;
    } else {
        struct four_floats raw = {{bits_of(v[0]), bits_of(v[1]), bits_of(v[2]), bits_of(v[3])}};
        ((struct four_floats *)to.data)[i / 4] = raw;
    }
}

/* With batch norm's gradient, the steps before the addend come to v * scale + (x - centre) *
 * x_scale + shift; without it, to (v - centre) * scale + shift. */
struct channel {
    float scale, centre, x_scale, shift;
    float pivot, first, second; /* its partial sums so far */
};

INLINE struct channel channel_of(const struct ps_chain_arguments *b, uint32_t k)
{
    struct channel c = {.scale = 1, .shift = b->bias ? b->bias[k] : 0};
    c.pivot = b->sum.mean ? b->sum.mean[k] : 0;
    if (b->norm_gradient.mean) {
        float inverse = inverse_deviation(b->norm_gradient.variance[k], b->norm_gradient.epsilon);
        c.scale = b->norm_gradient.gain[k] * inverse;
        c.centre = b->norm_gradient.mean[k];
        c.x_scale = -c.scale * inverse * b->norm_gradient.dgain[k] / (float)b->row_count;
        c.shift = -c.scale * b->norm_gradient.dbias[k] / (float)b->row_count;
    } else if (b->norm.mean) {
        c.scale = b->norm.gain[k] * inverse_deviation(b->norm.variance[k], b->norm.epsilon);
        c.centre = b->norm.mean[k] - c.shift;
        c.shift = b->norm.bias[k];
    }
    return c;
}

INLINE void apply_row(const struct ps_chain_arguments *b, struct channel *channels, uint32_t i,
                      uint32_t width, bool is_first)
{
    struct four_floats source = load_packed(b->source, i, width),
                       addend = load_packed(b->addend, i, width);
    struct four_floats relu_y = load_packed(b->relu_y, i, width),
                       norm_x = load_packed(b->norm_gradient.x, i, width);
    struct four_floats sum_x = load_packed(b->sum.x, i, width);
    float results[WIDTH_MAX];
    UNROLLED
    for (uint32_t k = 0; k < width; k++) {
        struct channel *c = &channels[k];
        float v = unpack(b->source, source, k);
        if (b->norm_gradient.mean)
            v = v * c->scale + (unpack(b->norm_gradient.x, norm_x, k) - c->centre) * c->x_scale +
                c->shift;
        else
            v = (v - c->centre) * c->scale + c->shift;
        v += unpack(b->addend, addend, k);
        if ((b->has_relu && v < 0) || (b->relu_y.data && !(unpack(b->relu_y, relu_y, k) > 0)))
            v = 0;
        results[k] = v;
        if (b->kind == PS_GPU_MOMENTS) {
            c->pivot = is_first ? v : c->pivot;
            c->first += v - c->pivot;
            c->second += (v - c->pivot) * (v - c->pivot);
        } else {
            c->first += v * (unpack(b->sum.x, sum_x, k) - c->pivot);
            c->second += v;
        }
    }
    if (b->result.data)
        put(b->result, i, width, results);
}

INLINE struct ps_gpu_partial partial_of(const struct ps_chain_arguments *b, struct channel c,
                                        uint32_t k, float count)
{
    struct ps_gpu_partial partial = {count, c.first, c.second};
    if (b->kind == PS_GPU_MOMENTS && count > 0) {
        float squares = c.second - c.first * c.first / count;
        partial.first = c.pivot + c.first / count;
        partial.second = squares < 0 ? 0 : squares;
    } else if (b->sum.mean) {
        partial.first *= inverse_deviation(b->sum.variance[k], b->sum.epsilon);
    }
    return partial;
}

/* Moments merge by the formula of Chan, Golub and LeVeque. */
INLINE struct ps_gpu_partial merge(enum ps_gpu_sum_kind kind, struct ps_gpu_partial a,
                                   struct ps_gpu_partial b)
{
    struct ps_gpu_partial both = {a.count + b.count, a.first + b.first, a.second + b.second};
    if (kind == PS_GPU_MOMENTS && both.count > 0) {
        float step = b.first - a.first, share = b.count / both.count;
        both.first = a.first + step * share;
        both.second += step * share * a.count * step;
    }
    return both;
}

/* `partials` is [width, threads]. The first `tile_width` threads end up with their columns'
 * sums. */
INLINE void merge_columns(enum ps_gpu_sum_kind kind, struct ps_gpu_partial *partials,
                          uint32_t tile_width, uint32_t width, struct ps_thread_block block)
{
    for (uint32_t half = PS_BLOCK_THREADS / 2; half >= tile_width; half /= 2) {
        EACH_THREAD (t) {
            for (uint32_t i = t; t < half && i < width * PS_BLOCK_THREADS; i += PS_BLOCK_THREADS)
                partials[i] = merge(kind, partials[i], partials[i + half]);
        }
    }
}

INLINE void apply_column(const struct ps_chain_arguments *b, uint32_t first_row,
                         uint32_t first_channel, uint32_t width, struct ps_gpu_partial *partials)
{
    struct channel channels[WIDTH_MAX];
    UNROLLED
    for (uint32_t k = 0; k < width; k++)
        channels[k] = channel_of(b, first_channel + k);
    uint32_t count = 0, step = b->part_count * (PS_BLOCK_THREADS / b->tile_width);
    for (uint32_t row = first_row; row < b->row_count; row += step)
        apply_row(b, channels, row * b->channels + first_channel, width, count++ == 0);
    UNROLLED
    for (uint32_t k = 0; k < width; k++)
        partials[(size_t)k * PS_BLOCK_THREADS] =
            partial_of(b, channels[k], first_channel + k, (float)count);
}

INLINE void apply_block(const struct ps_chain_arguments *b, struct ps_thread_block block,
                        uint32_t width, struct ps_gpu_partial *partials)
{
    uint32_t tile_count = block.count / b->part_count, part = block.index / tile_count;
    uint32_t left = block.index % tile_count * b->tile_width,
             down = PS_BLOCK_THREADS / b->tile_width;
    EACH_THREAD (t) {
        uint32_t channel = (left + t % b->tile_width) * width;
        struct ps_gpu_partial none = {0, 0, 0};
        if (channel < b->channels)
            apply_column(b, part * down + t / b->tile_width, channel, width, partials + t);
        for (uint32_t k = 0; channel >= b->channels && k < width; k++)
            partials[k * PS_BLOCK_THREADS + t] = none;
    }
    if (b->kind == PS_GPU_NO_SUMS)
        return;
    merge_columns(b->kind, partials, b->tile_width, width, block);
    EACH_THREAD (t) {
        uint32_t channel = (left + t) * width;
        for (uint32_t k = 0; t < b->tile_width && channel < b->channels && k < width; k++)
            b->partials[part * b->channels + channel + k] = partials[k * PS_BLOCK_THREADS + t];
    }
}

INLINE void run_fused_elementwise(const struct ps_chain_arguments *b, struct ps_thread_block block)
{
    SHARED struct ps_gpu_partial partials[PS_BLOCK_THREADS];
    apply_block(b, block, 1, partials);
}

/* The channels are a multiple of four, and the values aligned. */
INLINE void run_fused_elementwise_x4(const struct ps_chain_arguments *b,
                                     struct ps_thread_block block)
{
    SHARED struct ps_gpu_partial partials[WIDTH_MAX * PS_BLOCK_THREADS];
    apply_block(b, block, WIDTH_MAX, partials);
}

INLINE void run_merge_partials(const struct ps_merge_arguments *n, struct ps_thread_block block)
{
    SHARED struct ps_gpu_partial partials[PS_BLOCK_THREADS];
    uint32_t left = block.index * PS_MERGE_CHANNELS;
    EACH_THREAD (t) {
        uint32_t k = left + t % PS_MERGE_CHANNELS;
        struct ps_gpu_partial partial = {0, 0, 0};
        for (uint32_t part = t / PS_MERGE_CHANNELS; k < n->channels && part < n->part_count;
             part += PS_BLOCK_THREADS / PS_MERGE_CHANNELS)
            partial = merge(n->kind, partial, n->partials[part * n->channels + k]);
        partials[t] = partial;
    }
    merge_columns(n->kind, partials, PS_MERGE_CHANNELS, 1, block);
    EACH_THREAD (t) {
        if (t < PS_MERGE_CHANNELS && left + t < n->channels) {
            struct ps_gpu_partial partial = partials[t];
            if (n->first)
                n->first[left + t] = partial.first;
            n->second[left + t] =
                n->kind == PS_GPU_MOMENTS ? partial.second / partial.count : partial.second;
        }
    }
}
