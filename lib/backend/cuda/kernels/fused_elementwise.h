/* CUDA kernels for fused elementwise chains (graph/fusion.h), in one pass over memory.
 *
 * A thread keeps to one channel, or to four neighbours, and strides down the rows. The threads of a
 * column then merge their partial sums in a tree, and a second kernel merges the blocks' sums. */
#pragma once

#include "backend/cuda/kernels/norm.h"

enum { WIDTH_MAX = 4 };

/* Aligned, so that each is one load or store. */
struct __attribute__((aligned(16), may_alias)) four_floats {
    uint32_t words[4];
};

struct __attribute__((aligned(8), may_alias)) four_bf16 {
    uint32_t words[2];
};

/* Leaves bf16 packed, so that a thread need not wait for one load before it starts the next. */
INLINE struct four_floats fetch(struct ps_floats from, uint32_t i, uint32_t width)
{
    struct four_floats raw = {{0, 0, 0, 0}};
    if (!from.data)
        return raw;
    if (width == 1) {
        raw.words[0] = from.is_narrow ? ((uint16_t *)from.data)[i] : bits_of(plain(from)[i]);
    } else if (from.is_narrow) {
        struct four_bf16 packed = ((const struct four_bf16 *)from.data)[i / 4];
        raw.words[0] = packed.words[0];
        raw.words[1] = packed.words[1];
    } else {
        raw = ((const struct four_floats *)from.data)[i / 4];
    }
    return raw;
}

INLINE float unpack(struct ps_floats from, struct four_floats raw, uint32_t k)
{
    if (!from.is_narrow)
        return float_of(raw.words[k]);
    uint32_t word = raw.words[k / 2];
    return float_of(k % 2 ? word & 0xFFFF0000U : word << 16);
}

INLINE void put(struct ps_floats to, uint32_t i, uint32_t width, const float *v)
{
    if (width == 1) {
        store(to, i, v[0]);
    } else if (to.is_narrow) {
        struct four_bf16 packed = {{ps_bf16_of(v[0]) | (uint32_t)ps_bf16_of(v[1]) << 16,
                                    ps_bf16_of(v[2]) | (uint32_t)ps_bf16_of(v[3]) << 16}};
        ((struct four_bf16 *)to.data)[i / 4] = packed;
    } else {
        struct four_floats raw = {{bits_of(v[0]), bits_of(v[1]), bits_of(v[2]), bits_of(v[3])}};
        ((struct four_floats *)to.data)[i / 4] = raw;
    }
}

/* With batch norm's gradient, the steps before the addend come to v * scale + (x - centre) *
 * x_scale + shift; without it, to (v - centre) * scale + shift. */
struct channel {
    float scale, centre, lean, shift;
    float pivot, first, second; /* its partial sums so far */
};

INLINE struct channel channel_of(const struct ps_blend_arguments *b, uint32_t k)
{
    struct channel c = {.scale = 1, .shift = b->bias ? b->bias[k] : 0};
    c.pivot = b->sum.mean ? b->sum.mean[k] : 0;
    if (b->slope.mean) {
        float inverse = inverse_deviation(b->slope.variance[k], b->slope.epsilon);
        c.scale = b->slope.gain[k] * inverse;
        c.centre = b->slope.mean[k];
        c.lean = -c.scale * inverse * b->slope.dgain[k] / (float)b->row_count;
        c.shift = -c.scale * b->slope.dbias[k] / (float)b->row_count;
    } else if (b->norm.mean) {
        c.scale = b->norm.gain[k] * inverse_deviation(b->norm.variance[k], b->norm.epsilon);
        c.centre = b->norm.mean[k] - c.shift;
        c.shift = b->norm.bias[k];
    }
    return c;
}

INLINE void blend_row(const struct ps_blend_arguments *b, struct channel *channels, uint32_t i,
                      uint32_t width, bool is_first)
{
    struct four_floats source = fetch(b->source, i, width), addend = fetch(b->addend, i, width);
    struct four_floats gate = fetch(b->gate, i, width), slope_x = fetch(b->slope.x, i, width);
    struct four_floats sum_x = fetch(b->sum.x, i, width);
    float results[WIDTH_MAX];
    UNROLLED
    for (uint32_t k = 0; k < width; k++) {
        struct channel *c = &channels[k];
        float v = unpack(b->source, source, k);
        if (b->slope.mean)
            v = v * c->scale + (unpack(b->slope.x, slope_x, k) - c->centre) * c->lean + c->shift;
        else
            v = (v - c->centre) * c->scale + c->shift;
        v += unpack(b->addend, addend, k);
        if ((b->has_relu && v < 0) || (b->gate.data && !(unpack(b->gate, gate, k) > 0)))
            v = 0;
        results[k] = v;
        if (b->kind == PS_TALLY_MOMENTS) {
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

INLINE struct ps_tally tally_of(const struct ps_blend_arguments *b, struct channel c, uint32_t k,
                                float count)
{
    struct ps_tally tally = {count, c.first, c.second};
    if (b->kind == PS_TALLY_MOMENTS && count > 0) {
        float squares = c.second - c.first * c.first / count;
        tally.first = c.pivot + c.first / count;
        tally.second = squares < 0 ? 0 : squares;
    } else if (b->sum.mean) {
        tally.first *= inverse_deviation(b->sum.variance[k], b->sum.epsilon);
    }
    return tally;
}

/* Moments merge by the formula of Chan, Golub and LeVeque. */
INLINE struct ps_tally merge(enum ps_tally_kind kind, struct ps_tally a, struct ps_tally b)
{
    struct ps_tally both = {a.count + b.count, a.first + b.first, a.second + b.second};
    if (kind == PS_TALLY_MOMENTS && both.count > 0) {
        float step = b.first - a.first, share = b.count / both.count;
        both.first = a.first + step * share;
        both.second += step * share * a.count * step;
    }
    return both;
}

/* `partials` is [width, threads]. The first `tile_width` threads end up with their columns'
 * sums. */
INLINE void merge_columns(enum ps_tally_kind kind, struct ps_tally *tallies, uint32_t across,
                          uint32_t width, struct ps_block block)
{
    for (uint32_t half = PS_BLOCK_THREADS / 2; half >= across; half /= 2) {
        EACH_THREAD (t) {
            for (uint32_t i = t; t < half && i < width * PS_BLOCK_THREADS; i += PS_BLOCK_THREADS)
                tallies[i] = merge(kind, tallies[i], tallies[i + half]);
        }
    }
}

INLINE void blend_column(const struct ps_blend_arguments *b, uint32_t first_row,
                         uint32_t first_channel, uint32_t width, struct ps_tally *tallies)
{
    struct channel channels[WIDTH_MAX];
    UNROLLED
    for (uint32_t k = 0; k < width; k++)
        channels[k] = channel_of(b, first_channel + k);
    uint32_t count = 0, step = b->part_count * (PS_BLOCK_THREADS / b->across);
    for (uint32_t row = first_row; row < b->row_count; row += step)
        blend_row(b, channels, row * b->channels + first_channel, width, count++ == 0);
    UNROLLED
    for (uint32_t k = 0; k < width; k++)
        tallies[(size_t)k * PS_BLOCK_THREADS] =
            tally_of(b, channels[k], first_channel + k, (float)count);
}

INLINE void blend_block(const struct ps_blend_arguments *b, struct ps_block block, uint32_t width,
                        struct ps_tally *tallies)
{
    uint32_t tile_count = block.count / b->part_count, part = block.index / tile_count;
    uint32_t left = block.index % tile_count * b->across, down = PS_BLOCK_THREADS / b->across;
    EACH_THREAD (t) {
        uint32_t channel = (left + t % b->across) * width;
        struct ps_tally none = {0, 0, 0};
        if (channel < b->channels)
            blend_column(b, part * down + t / b->across, channel, width, tallies + t);
        for (uint32_t k = 0; channel >= b->channels && k < width; k++)
            tallies[k * PS_BLOCK_THREADS + t] = none;
    }
    if (b->kind == PS_TALLY_NONE)
        return;
    merge_columns(b->kind, tallies, b->across, width, block);
    EACH_THREAD (t) {
        uint32_t channel = (left + t) * width;
        for (uint32_t k = 0; t < b->across && channel < b->channels && k < width; k++)
            b->tallies[part * b->channels + channel + k] = tallies[k * PS_BLOCK_THREADS + t];
    }
}

INLINE void run_blend(const struct ps_blend_arguments *b, struct ps_block block)
{
    SHARED struct ps_tally tallies[PS_BLOCK_THREADS];
    blend_block(b, block, 1, tallies);
}

/* The channels are a multiple of four, and the values aligned. */
INLINE void run_blend_by_four(const struct ps_blend_arguments *b, struct ps_block block)
{
    SHARED struct ps_tally tallies[WIDTH_MAX * PS_BLOCK_THREADS];
    blend_block(b, block, WIDTH_MAX, tallies);
}

INLINE void run_tally(const struct ps_tally_arguments *n, struct ps_block block)
{
    SHARED struct ps_tally tallies[PS_BLOCK_THREADS];
    uint32_t left = block.index * PS_TALLY_CHANNELS;
    EACH_THREAD (t) {
        uint32_t k = left + t % PS_TALLY_CHANNELS;
        struct ps_tally tally = {0, 0, 0};
        for (uint32_t part = t / PS_TALLY_CHANNELS; k < n->channels && part < n->part_count;
             part += PS_BLOCK_THREADS / PS_TALLY_CHANNELS)
            tally = merge(n->kind, tally, n->tallies[part * n->channels + k]);
        tallies[t] = tally;
    }
    merge_columns(n->kind, tallies, PS_TALLY_CHANNELS, 1, block);
    EACH_THREAD (t) {
        if (t < PS_TALLY_CHANNELS && left + t < n->channels) {
            struct ps_tally tally = tallies[t];
            if (n->first)
                n->first[left + t] = tally.first;
            n->second[left + t] =
                n->kind == PS_TALLY_MOMENTS ? tally.second / tally.count : tally.second;
        }
    }
}
