/* Launches embedding lookups and their gradients. embedding_transfer.c brings them their rows. */
#include "backend/cuda/step_launcher.h"

/* Only the kernel learns the number of rows, so that a captured graph serves every batch. */
enum { GRADIENT_BLOCKS = 1024 };

void ps_cuda_embedding(struct ps_cuda_call *c, const struct ps_node *node)
{
    bool is_forward = node->op == PS_OP_EMBED;
    ps_value_id slots = is_forward ? node->outputs[0] : node->inputs[0];
    ps_value_id indices = node->inputs[is_forward ? 0 : 1];
    const struct ps_lookup_view *views =
        (const void *)(c->regions[PS_REGION_INPUT].device + c->schedule->views_offset);
    const struct ps_embed_arguments arguments = {
        .view = &views[c->schedule->graph->values[indices].place],
        .slots = ps_cuda_data(c, slots),
        .count = (uint32_t)ps_cuda_total(c, slots),
        .width = (uint32_t)node->attributes.out.channels,
        .squares = node->attributes.squares,
        .accumulates = node->attributes.accumulates};
    if (is_forward)
        ps_cuda_launch(c, PS_KERNEL_embed, ps_cuda_blocks_for(arguments.count), &arguments);
    else
        ps_cuda_launch(c, PS_KERNEL_embed_gradient, GRADIENT_BLOCKS, &arguments);
}
