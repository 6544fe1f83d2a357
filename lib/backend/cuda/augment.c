/* Launches the ops that prepare the input (convert, crop, flip and normalize), as one kernel. */
#include "backend/cuda/step_launcher.h"

void ps_cuda_augment(struct ps_cuda_call *c, const struct ps_fused_op *fused,
                     const struct ps_cuda_step *step)
{
    const struct ps_node *crop = step->augment_ops[PS_AUGMENT_CROP],
                         *flip = step->augment_ops[PS_AUGMENT_FLIP];
    const struct ps_augment_arguments arguments = {
        .crop = crop ? crop->attributes : *fused->attributes,
        .flip = flip ? flip->attributes : *fused->attributes,
        .normalize = *fused->attributes,
        .crops = crop != NULL,
        .flips = flip != NULL,
        .normalizes = step->augment_ops[PS_AUGMENT_NORMALIZE] != NULL,
        .dtype = c->schedule->graph->values[fused->reads[0]].dtype,
        .count = (uint32_t)ps_cuda_total(c, fused->result),
        .source = ps_cuda_data(c, fused->reads[0]),
        .result = ps_cuda_floats(c, fused->result),
        .keys = c->keys,
    };
    ps_cuda_launch(c, PS_KERNEL_augment, ps_cuda_blocks_for(arguments.count), &arguments);
}
