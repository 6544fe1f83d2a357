#include "backend/cuda/step_launcher.h"

/* Enough to fill any GPU several times over. */
enum { BLOCKS_MAX = 1 << 14 };

struct ps_gpu_floats ps_cuda_floats(const struct ps_cuda_call *c, ps_value_id id)
{
    const struct ps_cuda_location *location = &c->schedule->locations[id];
    void *data = id ? c->regions[location->region].device + location->offset : NULL;
    return (struct ps_gpu_floats){data, location->is_bf16};
}

size_t ps_cuda_total(const struct ps_cuda_call *c, ps_value_id id)
{
    const struct ps_value *value = &c->schedule->graph->values[id];
    return ps_shape_count(&value->shape) * (value->is_batched ? c->count : 1);
}

void *ps_cuda_scratch(struct ps_cuda_call *c, size_t size)
{
    size_t offset = c->scratch_used;
    c->scratch_used += ps_round_up(size, PS_GPU_ALIGNMENT);
    c->scratch_needed = PS_MAX(c->scratch_needed, c->scratch_used);
    return !c->is_dry_run && size > 0 ? c->scratch->device + offset : NULL;
}

size_t ps_cuda_blocks_for(size_t count)
{
    return PS_MIN(ps_divide_up(count, PS_BLOCK_THREADS), BLOCKS_MAX);
}

void ps_cuda_launch(struct ps_cuda_call *c, enum ps_kernel kernel, size_t block_count,
                    const void *arguments)
{
    if (!c->is_dry_run && block_count > 0)
        ps_gpu_launch(c->gpu, kernel, block_count, arguments);
}

void ps_cuda_repack(struct ps_cuda_call *c, const struct ps_cuda_transfer *transfer,
                    enum ps_cuda_region region)
{
    const struct ps_repack_arguments arguments = {
        .items = (const void *)(c->regions[PS_REGION_CONSTANTS].device + transfer->items_offset),
        .item_count = (uint32_t)transfer->item_count,
        .unpacks = region == PS_REGION_GRADIENT,
        .plain = (void *)c->regions[region].device,
        .packed = c->regions[PS_REGION_PACKED].device};
    ps_cuda_launch(c, PS_KERNEL_repack, transfer->tile_count, &arguments);
}
