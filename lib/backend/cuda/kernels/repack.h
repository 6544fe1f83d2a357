/* The CUDA kernel that moves weights from the parameter layout to their packed form, and gradients
 * back. Packed tensors are aligned. Packed filters are also [outputs, taps and inputs], which is
 * the transpose of ours, and may be bf16.
 *
 * One launch moves many tensors. A block takes a tile, so that both its reads and its writes are
 * coalesced. */
#pragma once

#include "backend/cuda/kernels/host_emulation.h"

INLINE struct ps_repack_item find_item(const struct ps_repack_arguments *n, uint32_t tile)
{
    uint32_t first = 0, end = n->item_count;
    while (end - first > 1) {
        uint32_t middle = (first + end) / 2;
        if (n->items[middle].first_tile <= tile)
            first = middle;
        else
            end = middle;
    }
    return n->items[first];
}

INLINE void run_repack(const struct ps_repack_arguments *n, struct ps_thread_block block)
{
    enum { STEP = PS_BLOCK_THREADS / PS_TILE_SIDE };
    /* The extra column puts each line in other banks. */
    SHARED float tile[PS_TILE_SIDE][PS_TILE_SIDE + 1];
    struct ps_repack_item m = find_item(n, block.index);
    struct ps_gpu_floats plain = {n->plain + m.place}, packed = {n->packed + m.offset, m.is_bf16};
    struct ps_gpu_floats source = n->unpacks ? packed : plain, target = n->unpacks ? plain : packed;
    if (m.row_count == 1) {
        uint32_t first = (block.index - m.first_tile) * PS_TILE_SIZE;
        EACH_THREAD (t) {
            for (uint32_t i = first + t; i < first + PS_TILE_SIZE && i < m.column_count;
                 i += PS_BLOCK_THREADS)
                store(target, i, load(source, i));
        }
        return;
    }
    uint32_t tiles_across = (m.column_count + PS_TILE_SIDE - 1) / PS_TILE_SIDE;
    uint32_t top = (block.index - m.first_tile) / tiles_across * PS_TILE_SIDE;
    uint32_t left = (block.index - m.first_tile) % tiles_across * PS_TILE_SIDE;
    EACH_THREAD (t) {
        uint32_t c = t % PS_TILE_SIDE;
        for (uint32_t r = t / PS_TILE_SIDE; r < PS_TILE_SIDE; r += STEP)
            if (top + r < m.row_count && left + c < m.column_count)
                tile[r][c] = load(source, (size_t)(top + r) * m.column_count + left + c);
    }
    EACH_THREAD (t) {
        uint32_t r = t % PS_TILE_SIDE;
        for (uint32_t c = t / PS_TILE_SIDE; c < PS_TILE_SIDE; c += STEP)
            if (top + r < m.row_count && left + c < m.column_count)
                store(target, (size_t)(left + c) * m.row_count + top + r, tile[r][c]);
    }
}
