/* Launches fused elementwise chains (graph/fusion.h). The grid depends only on the sizes, and so do
 * the bits of the sums. */
#include "backend/cuda/launch.h"

enum {
    ACROSS_MAX = 32,
    THREAD_ROWS_MIN = 4, /* over which a thread spreads the cost of its channels' factors */
    BLOCKS_MAX = 1024,
};

static const float *input_of(const struct ps_cuda_call *c, const struct ps_node *node, size_t i)
{
    return ps_cuda_floats(c, node->inputs[i]).data;
}

/* Each of batch norm's ops has x, the mean and the variance side by side, then perhaps the gain. */
static struct ps_norm_operands operands_of(const struct ps_cuda_call *c, const struct ps_node *node,
                                           size_t x)
{
    return (struct ps_norm_operands){.x = ps_cuda_floats(c, node->inputs[x]),
                                     .mean = input_of(c, node, x + 1),
                                     .variance = input_of(c, node, x + 2),
                                     .gain = input_of(c, node, x + 3),
                                     .epsilon = node->attributes.epsilon};
}

/* `sum` is the node that gets the sums by channel, or NULL. */
static void launch(struct ps_cuda_call *c, struct ps_blend_arguments *b, ps_value_id source,
                   const struct ps_node *sum)
{
    size_t channels = ps_shape_channels(&c->schedule->graph->values[source].shape);
    size_t row_count = ps_cuda_total(c, source) / channels;
    size_t column_count = channels % 4 == 0 ? channels / 4 : channels, across = 1;
    while (across < PS_MIN(column_count, ACROSS_MAX))
        across *= 2;
    size_t tile_count = ps_divide_up(column_count, across);
    size_t part_count = PS_MIN(ps_divide_up(row_count, PS_BLOCK_THREADS / across * THREAD_ROWS_MIN),
                               ps_divide_up(BLOCKS_MAX, tile_count));
    b->row_count = (uint32_t)row_count;
    b->channels = (uint32_t)channels;
    b->across = (uint32_t)across;
    b->part_count = (uint32_t)part_count;
    b->source = ps_cuda_floats(c, source);
    if (sum) {
        b->kind = sum->op == PS_OP_MOMENTS ? PS_TALLY_MOMENTS : PS_TALLY_SUMS;
        b->tallies = ps_cuda_scratch(c, part_count * channels * sizeof *b->tallies);
    }
    ps_cuda_launch(c, channels % 4 == 0 ? PS_KERNEL_blend_by_four : PS_KERNEL_blend,
                   part_count * tile_count, b);
    if (!sum)
        return;
    struct ps_tally_arguments tally = {.channels = b->channels,
                                       .part_count = b->part_count,
                                       .kind = b->kind,
                                       .tallies = b->tallies};
    bool has_both = sum->op != PS_OP_BIAS_GRADIENT;
    tally.first = has_both ? ps_cuda_floats(c, sum->outputs[0]).data : NULL;
    tally.second = ps_cuda_floats(c, sum->outputs[has_both ? 1 : 0]).data;
    ps_cuda_launch(c, PS_KERNEL_tally, ps_divide_up(channels, PS_TALLY_CHANNELS), &tally);
}

void ps_cuda_blend(struct ps_cuda_call *c, const struct ps_blend *blend, bool has_sum)
{
    const struct ps_node *const *steps = blend->steps;
    const struct ps_node *sum = has_sum ? steps[PS_BLEND_SUM] : NULL;
    struct ps_blend_arguments b = {.addend = ps_cuda_floats(c, blend->addend),
                                   .result = ps_cuda_floats(c, blend->result),
                                   .has_relu = steps[PS_BLEND_RELU] != NULL};
    if (steps[PS_BLEND_SLOPE]) {
        b.slope = operands_of(c, steps[PS_BLEND_SLOPE], 1);
        b.slope.dgain = input_of(c, steps[PS_BLEND_SLOPE], 5);
        b.slope.dbias = input_of(c, steps[PS_BLEND_SLOPE], 6);
    }
    if (steps[PS_BLEND_BIAS])
        b.bias = input_of(c, steps[PS_BLEND_BIAS], 1);
    if (steps[PS_BLEND_NORM]) {
        b.norm = operands_of(c, steps[PS_BLEND_NORM], 0);
        b.norm.bias = input_of(c, steps[PS_BLEND_NORM], 4);
    }
    if (steps[PS_BLEND_GATE])
        b.gate = ps_cuda_floats(c, steps[PS_BLEND_GATE]->inputs[1]);
    if (sum && sum->op == PS_OP_NORM_WEIGHT_GRADIENT)
        b.sum = operands_of(c, sum, 1);
    if (sum || blend->result)
        launch(c, &b, blend->source, sum);
}

void ps_cuda_gain_gradient(struct ps_cuda_call *c, const struct ps_node *node, void *x)
{
    launch(c, &(struct ps_blend_arguments){.sum.x = {x}}, node->inputs[0], node);
}
