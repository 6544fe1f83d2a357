/* Launches the ops that prepare the input (convert, crop, flip and normalize), as one kernel. */
#include "backend/cuda/launch.h"

void ps_cuda_prepare(struct ps_cuda_call *c, const struct ps_unit *unit,
                     const struct ps_cuda_step *step)
{
    const struct ps_node *crop = step->chain[PS_AUGMENT_CROP], *flip = step->chain[PS_AUGMENT_FLIP];
    const struct ps_prepare_arguments arguments = {
        .crop = crop ? crop->attributes : *unit->attributes,
        .flip = flip ? flip->attributes : *unit->attributes,
        .normalize = *unit->attributes,
        .crops = crop != NULL,
        .flips = flip != NULL,
        .normalizes = step->chain[PS_AUGMENT_NORMALIZE] != NULL,
        .dtype = c->schedule->graph->values[unit->reads[0]].dtype,
        .count = (uint32_t)ps_cuda_total(c, unit->result),
        .source = ps_cuda_floats(c, unit->reads[0]).data,
        .result = ps_cuda_floats(c, unit->result),
        .keys = ps_cuda_keys(c),
    };
    ps_cuda_launch(c, PS_KERNEL_prepare, ps_cuda_blocks_for(arguments.count), &arguments);
}
