/* Launches fused elementwise chains (graph/fusion.h). The grid depends only on the sizes, and so do
 * the bits of the sums. */
#include "backend/cuda/step_launcher.h"

enum {
    TILE_WIDTH_MAX = 32,
    THREAD_ROWS_MIN = 4, /* over which a thread spreads the cost of its channels' factors */
    BLOCKS_MAX = 1024,
};

/* Each of batch norm's ops has x, the mean and the variance side by side, then perhaps the gain. */
static struct ps_norm_operands operands_of(const struct ps_cuda_call *c, const struct ps_node *node,
                                           size_t x)
{
    return (struct ps_norm_operands){.x = ps_cuda_floats(c, node->inputs[x]),
                                     .mean = ps_cuda_data(c, node->inputs[x + 1]),
                                     .variance = ps_cuda_data(c, node->inputs[x + 2]),
                                     .gain = ps_cuda_data(c, node->inputs[x + 3]),
                                     .epsilon = node->attributes.epsilon};
}

/* `sum` is the node that gets the sums by channel, or NULL. */
static void launch(struct ps_cuda_call *c, struct ps_chain_arguments *b, ps_value_id source,
                   const struct ps_node *sum)
{
    size_t channels = ps_shape_channels(&c->schedule->graph->values[source].shape);
    size_t row_count = ps_cuda_total(c, source) / channels;
    size_t column_count = channels % 4 == 0 ? channels / 4 : channels, tile_width = 1;
    while (tile_width < PS_MIN(column_count, TILE_WIDTH_MAX))
        tile_width *= 2;
    size_t tile_count = ps_divide_up(column_count, tile_width);
    size_t part_count =
        PS_MIN(ps_divide_up(row_count, PS_BLOCK_THREADS / tile_width * THREAD_ROWS_MIN),
               ps_divide_up(BLOCKS_MAX, tile_count));
    b->row_count = (uint32_t)row_count;
    b->channels = (uint32_t)channels;
    b->tile_width = (uint32_t)tile_width;
    b->part_count = (uint32_t)part_count;
    b->source = ps_cuda_floats(c, source);
    if (sum) {
        b->kind = sum->op == PS_OP_MOMENTS ? PS_GPU_MOMENTS : PS_GPU_SUMS;
        b->partials = ps_cuda_scratch(c, part_count * channels * sizeof *b->partials);
    }
    ps_cuda_launch(c,
                   channels % 4 == 0 ? PS_KERNEL_fused_elementwise_x4 : PS_KERNEL_fused_elementwise,
                   part_count * tile_count, b);
    if (!sum)
        return;
    struct ps_merge_arguments partial = {.channels = b->channels,
                                         .part_count = b->part_count,
                                         .kind = b->kind,
                                         .partials = b->partials};
    bool has_both = sum->op != PS_OP_BIAS_GRADIENT;
    partial.first = has_both ? ps_cuda_data(c, sum->outputs[0]) : NULL;
    partial.second = ps_cuda_data(c, sum->outputs[has_both ? 1 : 0]);
    ps_cuda_launch(c, PS_KERNEL_merge_partials, ps_divide_up(channels, PS_MERGE_CHANNELS),
                   &partial);
}

void ps_cuda_chain(struct ps_cuda_call *c, const struct ps_elementwise_chain *chain, bool has_sum)
{
    const struct ps_node *const *steps = chain->steps;
    const struct ps_node *sum = has_sum ? steps[PS_CHAIN_SUM] : NULL;
    struct ps_chain_arguments b = {.addend = ps_cuda_floats(c, chain->addend),
                                   .result = ps_cuda_floats(c, chain->result),
                                   .has_relu = steps[PS_CHAIN_RELU] != NULL};
    if (steps[PS_CHAIN_NORM_GRADIENT]) {
        b.norm_gradient = operands_of(c, steps[PS_CHAIN_NORM_GRADIENT], 1);
        b.norm_gradient.dgain = ps_cuda_data(c, steps[PS_CHAIN_NORM_GRADIENT]->inputs[5]);
        b.norm_gradient.dbias = ps_cuda_data(c, steps[PS_CHAIN_NORM_GRADIENT]->inputs[6]);
    }
    if (steps[PS_CHAIN_BIAS])
        b.bias = ps_cuda_data(c, steps[PS_CHAIN_BIAS]->inputs[1]);
    if (steps[PS_CHAIN_NORM]) {
        b.norm = operands_of(c, steps[PS_CHAIN_NORM], 0);
        b.norm.bias = ps_cuda_data(c, steps[PS_CHAIN_NORM]->inputs[4]);
    }
    if (steps[PS_CHAIN_RELU_GRADIENT])
        b.relu_y = ps_cuda_floats(c, steps[PS_CHAIN_RELU_GRADIENT]->inputs[1]);
    if (sum && sum->op == PS_OP_BATCH_NORM_WEIGHT_GRADIENT)
        b.sum = operands_of(c, sum, 1);
    if (sum || chain->result)
        launch(c, &b, chain->source, sum);
}

void ps_cuda_gain_gradient(struct ps_cuda_call *c, const struct ps_node *node, void *x)
{
    launch(c, &(struct ps_chain_arguments){.sum.x = {x}}, node->inputs[0], node);
}
