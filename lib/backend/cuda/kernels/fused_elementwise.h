/* CUDA kernels for fused elementwise chains (graph/fusion.h), in one pass over memory.
 *
 * A thread keeps to one channel, or to four neighbours, and strides down the rows. The block then
 * adds up its threads' sums, and a second kernel merges the blocks' sums.
 *
 * To keep up with the memory, a thread has about twenty instructions for each number, and needs
 * several loads in flight. So the one source is compiled for each common kind of chain and each
 * type, without the steps that the kind lacks. */
#pragma once

#include "backend/cuda/kernels/moments.h"
#include "backend/cuda/kernels/vector_access.h"

enum { UNROLL_MAX = 8 };
enum storage { ALL_FP32, ALL_BF16, MIXED };

/* What a kernel is compiled for. */
struct variant {
    unsigned steps; /* that a chain may have */
    enum storage storage;
    uint32_t width, unroll; /* a thread loads that many channels of that many rows at once */
};

INLINE bool has(const struct ps_chain_arguments *b, struct variant v, unsigned steps)
{
    return (v.steps & b->steps & steps) != 0;
}

INLINE struct ps_gpu_floats typed(struct ps_gpu_floats floats, struct variant v)
{
    if (v.storage != MIXED)
        floats.is_bf16 = v.storage == ALL_BF16;
    return floats;
}

/* Batch norm's gradient comes to v * scale + (x - centre) * x_scale + shift, and a bias and a batch
 * norm to (v - centre) * scale + shift. */
struct channel {
    float scale, centre, x_scale, shift;
    float pivot, first, second; /* its partial sums so far */
};

INLINE struct channel channel_of(const struct ps_chain_arguments *b, struct variant v, uint32_t k)
{
    struct channel c = {.scale = 1};
    if (has(b, v, PS_GPU_SCALE_AND_SHIFT) && b->bias)
        c.shift = b->bias[k];
    if (has(b, v, PS_GPU_SUMS) && b->sum.mean)
        c.pivot = b->sum.mean[k];
    if (has(b, v, PS_GPU_NORM_GRADIENT)) {
        float inverse = inverse_deviation(b->norm_gradient.variance[k], b->norm_gradient.epsilon);
        c.scale = b->norm_gradient.gain[k] * inverse;
        c.centre = b->norm_gradient.mean[k];
        c.x_scale = -c.scale * inverse * b->norm_gradient.dgain[k] * b->row_share;
        c.shift = -c.scale * b->norm_gradient.dbias[k] * b->row_share;
    } else if (has(b, v, PS_GPU_SCALE_AND_SHIFT) && b->norm.mean) {
        c.scale = b->norm.gain[k] * inverse_deviation(b->norm.variance[k], b->norm.epsilon);
        c.centre = b->norm.mean[k] - c.shift;
        c.shift = b->norm.bias[k];
    }
    return c;
}

/* A thread's part of one row of each operand. */
struct row {
    struct four_words source, norm_x, addend, relu_y, sum_x;
};

INLINE struct row load_row(const struct ps_chain_arguments *b, struct variant v, uint32_t i)
{
    struct row r = {load_packed(typed(b->source, v), i, v.width)};
    if (has(b, v, PS_GPU_NORM_GRADIENT))
        r.norm_x = load_packed(typed(b->norm_gradient.x, v), i, v.width);
    if (has(b, v, PS_GPU_ADD))
        r.addend = load_packed(typed(b->addend, v), i, v.width);
    if (has(b, v, PS_GPU_RELU_GRADIENT))
        r.relu_y = load_packed(typed(b->relu_y, v), i, v.width);
    if (has(b, v, PS_GPU_SUMS) && b->sum.x.data)
        r.sum_x = load_packed(typed(b->sum.x, v), i, v.width);
    return r;
}

/* Takes the row's k-th number through the steps before the sums. */
INLINE float evaluate(const struct ps_chain_arguments *b, struct variant v, struct channel c,
                      struct row r, uint32_t k)
{
    float y = unpack(typed(b->source, v), r.source, k);
    if (has(b, v, PS_GPU_NORM_GRADIENT)) {
        float x = unpack(typed(b->norm_gradient.x, v), r.norm_x, k);
        y = y * c.scale + (x - c.centre) * c.x_scale + c.shift;
    } else if (v.steps & PS_GPU_SCALE_AND_SHIFT) {
        y = (y - c.centre) * c.scale + c.shift;
    }
    if (v.steps & PS_GPU_ADD)
        y += unpack(typed(b->addend, v), r.addend, k);
    if (has(b, v, PS_GPU_RELU) && y < 0)
        y = 0;
    if (has(b, v, PS_GPU_RELU_GRADIENT) && !(unpack(typed(b->relu_y, v), r.relu_y, k) > 0))
        y = 0;
    return y;
}

INLINE void apply_row(const struct ps_chain_arguments *b, struct variant v,
                      struct channel *channels, struct row r, uint32_t i)
{
    float results[VECTOR_WIDTH];
    UNROLLED
    for (uint32_t k = 0; k < v.width; k++) {
        struct channel *c = &channels[k];
        float y = results[k] = evaluate(b, v, *c, r, k);
        if (has(b, v, PS_GPU_MOMENTS)) {
            c->first += y - c->pivot;
            c->second += (y - c->pivot) * (y - c->pivot);
        } else if (v.steps & PS_GPU_SUMS) {
            c->first += y * (unpack(typed(b->sum.x, v), r.sum_x, k) - c->pivot);
            c->second += y;
        }
    }
    if (has(b, v, PS_GPU_STORE))
        store_vector(typed(b->result, v), i, v.width, results);
}

/* A block's rows are a run of `part_rows`, and its columns a tile. */
struct area {
    uint32_t top, bottom, left;
};

INLINE void apply_column(const struct ps_chain_arguments *b, struct variant v,
                         struct channel *channels, uint32_t row, uint32_t end, uint32_t channel)
{
    uint32_t step = PS_BLOCK_THREADS / b->tile_width;
    for (; row + (v.unroll - 1) * step < end; row += v.unroll * step) {
        struct row rows[UNROLL_MAX];
        UNROLLED
        for (uint32_t u = 0; u < v.unroll; u++)
            rows[u] = load_row(b, v, (row + u * step) * b->channels + channel);
        UNROLLED
        for (uint32_t u = 0; u < v.unroll; u++)
            apply_row(b, v, channels, rows[u], (row + u * step) * b->channels + channel);
    }
    for (; v.unroll > 1 && row < end; row += step) {
        uint32_t i = row * b->channels + channel;
        apply_row(b, v, channels, load_row(b, v, i), i);
    }
}

/* By thread and then by channel, which is also by row of threads and then by the tile's channel. */
struct block_sums {
    float pivot[PS_BLOCK_THREADS * VECTOR_WIDTH];
    float first[PS_BLOCK_THREADS * VECTOR_WIDTH], second[PS_BLOCK_THREADS * VECTOR_WIDTH];
};

/* Moments are summed as distances from the block's first row, so that a large mean costs no
 * precision. A chain may work in place, so all threads must have read that row before any goes
 * on. */
INLINE void find_pivots(const struct ps_chain_arguments *b, struct variant v, struct area area,
                        struct block_sums *sums, struct ps_thread_block block)
{
    EACH_THREAD (t) {
        uint32_t channel = area.left + t * v.width;
        if (t >= b->tile_width || channel >= b->channels)
            continue;
        struct row r = load_row(b, v, area.top * b->channels + channel);
        UNROLLED
        for (uint32_t k = 0; k < v.width; k++)
            sums->pivot[t * v.width + k] = evaluate(b, v, channel_of(b, v, channel + k), r, k);
    }
}

INLINE struct ps_gpu_partial sum_channel(const struct ps_chain_arguments *b, struct variant v,
                                         struct area area, const struct block_sums *sums,
                                         uint32_t k)
{
    struct ps_gpu_partial p = {(float)(area.bottom - area.top), 0, 0};
    for (uint32_t i = k; i < PS_BLOCK_THREADS * v.width; i += b->tile_width * v.width) {
        p.first += sums->first[i];
        p.second += sums->second[i];
    }
    if (has(b, v, PS_GPU_MOMENTS)) {
        float step = p.first / p.count, squares = p.second - p.first * step;
        p.first = sums->pivot[k] + step;
        p.second = squares < 0 ? 0 : squares;
    } else if (b->sum.mean) {
        p.first *= inverse_deviation(b->sum.variance[area.left + k], b->sum.epsilon);
    }
    return p;
}

INLINE void apply_chain(const struct ps_chain_arguments *b, struct ps_thread_block block,
                        struct variant v, struct block_sums *sums)
{
    uint32_t tile_count = block.count / b->part_count, part = block.index / tile_count;
    struct area area = {part * b->part_rows, (part + 1) * b->part_rows,
                        block.index % tile_count * b->tile_width * v.width};
    if (area.bottom > b->row_count)
        area.bottom = b->row_count;
    if (has(b, v, PS_GPU_MOMENTS))
        find_pivots(b, v, area, sums, block);
    EACH_THREAD (t) {
        uint32_t column = t % b->tile_width * v.width, channel = area.left + column;
        struct channel channels[VECTOR_WIDTH];
        if (channel >= b->channels)
            continue;
        UNROLLED
        for (uint32_t k = 0; k < v.width; k++) {
            channels[k] = channel_of(b, v, channel + k);
            if (has(b, v, PS_GPU_MOMENTS))
                channels[k].pivot = sums->pivot[column + k];
        }
        apply_column(b, v, channels, area.top + t / b->tile_width, area.bottom, channel);
        UNROLLED
        for (uint32_t k = 0; k < v.width && has(b, v, PS_GPU_MOMENTS | PS_GPU_SUMS); k++) {
            sums->first[t * v.width + k] = channels[k].first;
            sums->second[t * v.width + k] = channels[k].second;
        }
    }
    if (!has(b, v, PS_GPU_MOMENTS | PS_GPU_SUMS))
        return;
    EACH_THREAD (t) {
        if (t < b->tile_width * v.width && area.left + t < b->channels)
            b->partials[part * b->channels + area.left + t] = sum_channel(b, v, area, sums, t);
    }
}

#define CHAIN_KERNEL(name, ...)                                                                    \
    INLINE void run_##name(const struct ps_chain_arguments *b, struct ps_thread_block block)       \
    {                                                                                              \
        SHARED struct block_sums sums;                                                             \
        struct variant v = {__VA_ARGS__};                                                          \
        apply_chain(b, block, v, &sums);                                                           \
    }

CHAIN_KERNEL(chain, PS_GPU_ANY_CHAIN, MIXED, 1, 1)
CHAIN_KERNEL(chain_x4, PS_GPU_ANY_CHAIN, MIXED, VECTOR_WIDTH, 1)
CHAIN_KERNEL(chain_moments, PS_GPU_MOMENTS_CHAIN, ALL_FP32, VECTOR_WIDTH, 4)
CHAIN_KERNEL(chain_moments_bf16, PS_GPU_MOMENTS_CHAIN, ALL_BF16, VECTOR_WIDTH, 8)
CHAIN_KERNEL(chain_norm, PS_GPU_NORM_CHAIN, ALL_FP32, VECTOR_WIDTH, 4)
CHAIN_KERNEL(chain_norm_bf16, PS_GPU_NORM_CHAIN, ALL_BF16, VECTOR_WIDTH, 8)
CHAIN_KERNEL(chain_sums, PS_GPU_SUMS_CHAIN, ALL_FP32, VECTOR_WIDTH, 2)
CHAIN_KERNEL(chain_sums_bf16, PS_GPU_SUMS_CHAIN, ALL_BF16, VECTOR_WIDTH, 4)
CHAIN_KERNEL(chain_norm_gradient, PS_GPU_NORM_GRADIENT_CHAIN, ALL_FP32, VECTOR_WIDTH, 2)
CHAIN_KERNEL(chain_norm_gradient_bf16, PS_GPU_NORM_GRADIENT_CHAIN, ALL_BF16, VECTOR_WIDTH, 4)

/* A part of some moments, as sums of the distances from `pivot` and of their squares. */
INLINE struct ps_gpu_partial around(float pivot, struct ps_gpu_partial part)
{
    float step = part.first - pivot;
    part.first = part.count * step;
    part.second += part.first * step;
    return part;
}

INLINE void finish_channel(const struct ps_merge_arguments *n, uint32_t k, float first,
                           float second)
{
    if (n->are_moments) {
        float step = first / (float)n->row_count;
        first = n->partials[k].first + step;
        second = second / (float)n->row_count - step * step;
        second = second < 0 ? 0 : second;
    }
    if (n->first)
        n->first[k] = first;
    n->second[k] = second;
    if (n->reported_mean) {
        n->reported_mean[k] = first * n->mean_factor;
        n->reported_variance[k] = second * n->variance_factor;
    }
}

INLINE void run_merge_partials(const struct ps_merge_arguments *n, struct ps_thread_block block)
{
    enum { LANES = PS_BLOCK_THREADS / PS_MERGE_CHANNELS, PARTS_EACH = PS_PARTS_MAX / LANES };
    SHARED float firsts[PS_BLOCK_THREADS], seconds[PS_BLOCK_THREADS];
    uint32_t left = block.index * PS_MERGE_CHANNELS;
    EACH_THREAD (t) {
        uint32_t k = left + t % PS_MERGE_CHANNELS;
        struct ps_gpu_partial parts[PARTS_EACH], none = {0, 0, 0};
        if (k >= n->channels)
            continue;
        float pivot = n->partials[k].first, first = 0, second = 0;
        UNROLLED
        for (uint32_t i = 0; i < PARTS_EACH; i++) {
            uint32_t part = i * LANES + t / PS_MERGE_CHANNELS;
            parts[i] = part < n->part_count ? n->partials[part * n->channels + k] : none;
        }
        UNROLLED
        for (uint32_t i = 0; i < PARTS_EACH; i++) {
            struct ps_gpu_partial part = n->are_moments ? around(pivot, parts[i]) : parts[i];
            first += part.first;
            second += part.second;
        }
        firsts[t] = first;
        seconds[t] = second;
    }
    EACH_THREAD (t) {
        float first = 0, second = 0;
        if (t >= PS_MERGE_CHANNELS || left + t >= n->channels)
            continue;
        UNROLLED
        for (uint32_t lane = 0; lane < LANES; lane++) {
            first += firsts[lane * PS_MERGE_CHANNELS + t];
            second += seconds[lane * PS_MERGE_CHANNELS + t];
        }
        finish_channel(n, left + t, first, second);
    }
}
