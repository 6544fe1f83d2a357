/* Launches fused elementwise chains (graph/fusion.h). The grid depends only on the sizes, and so do
 * the bits of the sums. */
#include "backend/cuda/step_launcher.h"

enum {
    TILE_WIDTH_MAX = 32,
    THREAD_ROWS_MIN = 8, /* over which a thread spreads the cost of its channels' factors */
    BLOCKS_MAX = PS_PARTS_MAX,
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

static bool is_of_one_type(const struct ps_chain_arguments *b)
{
    const struct ps_gpu_floats others[] = {b->norm_gradient.x, b->addend, b->relu_y, b->result,
                                           b->sum.x};
    for (size_t i = 0; i < PS_COUNT_OF(others); i++)
        if (others[i].data && others[i].is_bf16 != b->source.is_bf16)
            return false;
    return true;
}

static enum ps_kernel choose_kernel(const struct ps_chain_arguments *b)
{
    static const struct {
        unsigned steps;
        enum ps_kernel fp32, bf16;
    } kinds[] = {
        {PS_GPU_MOMENTS_CHAIN, PS_KERNEL_chain_moments, PS_KERNEL_chain_moments_bf16},
        {PS_GPU_NORM_CHAIN, PS_KERNEL_chain_norm, PS_KERNEL_chain_norm_bf16},
        {PS_GPU_SUMS_CHAIN, PS_KERNEL_chain_sums, PS_KERNEL_chain_sums_bf16},
        {PS_GPU_NORM_GRADIENT_CHAIN, PS_KERNEL_chain_norm_gradient,
         PS_KERNEL_chain_norm_gradient_bf16},
    };
    if (b->channels % 4 != 0)
        return PS_KERNEL_chain;
    for (size_t i = 0; i < PS_COUNT_OF(kinds) && is_of_one_type(b); i++)
        if ((b->steps & ~kinds[i].steps) == 0)
            return b->source.is_bf16 ? kinds[i].bf16 : kinds[i].fp32;
    return PS_KERNEL_chain_x4;
}

/* Returns the number of blocks. */
static size_t choose_grid(struct ps_chain_arguments *b)
{
    size_t column_count = b->channels % 4 == 0 ? b->channels / 4 : b->channels;
    b->tile_width = 1;
    while (b->tile_width < PS_MIN(column_count, TILE_WIDTH_MAX))
        b->tile_width *= 2;
    size_t tile_count = ps_divide_up(column_count, b->tile_width);
    size_t part_rows = ps_divide_up(b->row_count, ps_divide_up(BLOCKS_MAX, tile_count));
    b->part_rows = (uint32_t)ps_round_up(part_rows, (size_t)PS_BLOCK_THREADS / b->tile_width *
                                                        THREAD_ROWS_MIN);
    b->part_count = (uint32_t)ps_divide_up(b->row_count, b->part_rows);
    return b->part_count * tile_count;
}

/* `sum` is the node that gets the sums by channel. It and `batch_stats` may be NULL. */
static void launch(struct ps_cuda_call *c, struct ps_chain_arguments *b, ps_value_id source,
                   const struct ps_node *sum, const struct ps_node *batch_stats)
{
    size_t channels = ps_shape_channels(&c->schedule->graph->values[source].shape);
    b->row_count = (uint32_t)(ps_cuda_total(c, source) / channels);
    b->row_share = 1 / (float)b->row_count;
    b->channels = (uint32_t)channels;
    b->source = ps_cuda_floats(c, source);
    size_t block_count = choose_grid(b);
    if (sum) {
        b->steps |= sum->op == PS_OP_MOMENTS ? PS_GPU_MOMENTS : PS_GPU_SUMS;
        b->partials = ps_cuda_scratch(c, b->part_count * channels * sizeof *b->partials);
    }
    ps_cuda_launch(c, choose_kernel(b), block_count, b);
    if (!sum)
        return;
    struct ps_merge_arguments partial = {.row_count = b->row_count,
                                         .channels = b->channels,
                                         .part_count = b->part_count,
                                         .are_moments = sum->op == PS_OP_MOMENTS,
                                         .partials = b->partials};
    bool has_both = sum->op != PS_OP_BIAS_GRADIENT;
    partial.first = has_both ? ps_cuda_data(c, sum->outputs[0]) : NULL;
    partial.second = ps_cuda_data(c, sum->outputs[has_both ? 1 : 0]);
    if (batch_stats) {
        double count = b->row_count;
        partial.reported_mean = ps_cuda_data(c, batch_stats->outputs[0]);
        partial.reported_variance = ps_cuda_data(c, batch_stats->outputs[1]);
        partial.mean_factor = c->fraction;
        partial.variance_factor = (float)(c->fraction * count / fmax(count - 1, 1));
    }
    ps_cuda_launch(c, PS_KERNEL_merge_partials, ps_divide_up(channels, PS_MERGE_CHANNELS),
                   &partial);
}

static unsigned steps_of(const struct ps_elementwise_chain *chain)
{
    static const unsigned bits[PS_CHAIN_STEP_COUNT] = {
        [PS_CHAIN_NORM_GRADIENT] = PS_GPU_NORM_GRADIENT,
        [PS_CHAIN_BIAS] = PS_GPU_SCALE_AND_SHIFT,
        [PS_CHAIN_NORM] = PS_GPU_SCALE_AND_SHIFT,
        [PS_CHAIN_ADD] = PS_GPU_ADD,
        [PS_CHAIN_RELU] = PS_GPU_RELU,
        [PS_CHAIN_RELU_GRADIENT] = PS_GPU_RELU_GRADIENT,
    };
    unsigned steps = chain->result ? PS_GPU_STORE : 0;
    for (size_t i = 0; i < PS_CHAIN_STEP_COUNT; i++)
        steps |= chain->steps[i] ? bits[i] : 0;
    return steps;
}

void ps_cuda_chain(struct ps_cuda_call *c, const struct ps_elementwise_chain *chain,
                   const struct ps_cuda_step *step)
{
    const struct ps_node *const *steps = chain->steps;
    const struct ps_node *sum = steps[PS_CHAIN_SUM];
    struct ps_chain_arguments b = {.addend = ps_cuda_floats(c, chain->addend),
                                   .result = ps_cuda_floats(c, chain->result),
                                   .steps = steps_of(chain)};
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
        launch(c, &b, chain->source, sum, step->batch_stats);
}

void ps_cuda_gain_gradient(struct ps_cuda_call *c, const struct ps_node *node, void *x)
{
    launch(c, &(struct ps_chain_arguments){.sum.x = {x}}, node->inputs[0], node, NULL);
}
