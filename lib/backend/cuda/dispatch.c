/* Sends each fused op to its launcher. The ops that are just one of our own kernels are launched
 * here: activations, losses, pooling, and the elementwise and axis ops. */
#include "backend/cuda/step_launcher.h"

/* The kernel of each op that is not elementwise, and needs no launcher of its own. */
static const enum ps_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_SOFTMAX] = PS_KERNEL_channel_reduce,
    [PS_OP_SOFTMAX_GRADIENT] = PS_KERNEL_channel_reduce,
    [PS_OP_LOG_SOFTMAX] = PS_KERNEL_channel_reduce,
    [PS_OP_LOG_SOFTMAX_GRADIENT] = PS_KERNEL_channel_reduce,
    [PS_OP_CROSS_ENTROPY] = PS_KERNEL_channel_reduce,
    [PS_OP_CROSS_ENTROPY_GRADIENT] = PS_KERNEL_channel_reduce,
    [PS_OP_LAYER_NORM] = PS_KERNEL_channel_reduce,
    [PS_OP_LAYER_NORM_GRADIENT] = PS_KERNEL_channel_reduce,
    [PS_OP_MAX_POOL] = PS_KERNEL_max_pool,
    [PS_OP_MAX_POOL_GRADIENT] = PS_KERNEL_max_pool_gradient,
    [PS_OP_MEAN_POOL] = PS_KERNEL_sum,
    [PS_OP_MEAN_POOL_GRADIENT] = PS_KERNEL_broadcast,
    [PS_OP_SHORTCUT] = PS_KERNEL_shortcut,
    [PS_OP_SHORTCUT_GRADIENT] = PS_KERNEL_shortcut_gradient,
    [PS_OP_SUM] = PS_KERNEL_sum,
    [PS_OP_BROADCAST] = PS_KERNEL_broadcast,
    [PS_OP_SLICE] = PS_KERNEL_slice,
    [PS_OP_SLICE_GRADIENT] = PS_KERNEL_concat,
    [PS_OP_CONCAT] = PS_KERNEL_concat,
    [PS_OP_CONCAT_FIRST_GRADIENT] = PS_KERNEL_slice,
    [PS_OP_CONCAT_SECOND_GRADIENT] = PS_KERNEL_slice,
    [PS_OP_TRANSPOSE] = PS_KERNEL_swap_axes,
    [PS_OP_TRANSPOSE_GRADIENT] = PS_KERNEL_swap_axes,
    [PS_OP_PAIRS] = PS_KERNEL_pairs,
    [PS_OP_PAIRS_GRADIENT] = PS_KERNEL_pairs_gradient,
    [PS_OP_DOTS] = PS_KERNEL_dots,
    [PS_OP_DOTS_GRADIENT] = PS_KERNEL_dots_gradient,
    [PS_OP_RUNNING_STATS] = PS_KERNEL_running_stats,
};
_Static_assert(PS_KERNEL_elementwise == 0, "the other ops get the elementwise kernel");

static void launch(struct ps_cuda_call *c, struct ps_node_arguments *n)
{
    size_t block_count = ps_cuda_blocks_for(n->count);
    if (kernels[n->op] == PS_KERNEL_channel_reduce) {
        n->count = (uint32_t)(c->count * ps_extent_pixels(n->a.in));
        block_count = ps_divide_up(n->count, PS_REDUCE_PIXELS);
    }
    ps_cuda_launch(c, kernels[n->op], block_count, n);
}

static void find_maxima(struct ps_cuda_call *c, struct ps_node_arguments *n)
{
    struct ps_node_arguments search = *n;
    search.count = (uint32_t)(c->count * ps_extent_count(n->a.out));
    search.in[0] = n->in[1];
    n->argmax = search.argmax = ps_cuda_scratch(c, search.count * sizeof *n->argmax);
    search.op = PS_OP_MAX_POOL;
    launch(c, &search);
}

static void *standardise_layer(struct ps_cuda_call *c, const struct ps_node_arguments *n)
{
    struct ps_node_arguments norm = {.a = n->a, .op = PS_OP_LAYER_NORM, .in = {n->in[1]}};
    norm.out[0].data = ps_cuda_scratch(c, c->count * ps_extent_count(n->a.in) * sizeof(float));
    launch(c, &norm);
    return norm.out[0].data;
}

/* Fits the arguments to the op's kernel. Mean pooling and concat become ops on an axis. */
static void adapt(struct ps_cuda_call *c, struct ps_node_arguments *n)
{
    size_t pixel_count = ps_extent_pixels(n->a.in);
    size_t own = n->a.in.channels, all = n->a.out.channels;
    if (n->op == PS_OP_MEAN_POOL || n->op == PS_OP_MEAN_POOL_GRADIENT) {
        n->a.axis = (struct ps_axis){.size = pixel_count, .inner = own};
        n->factor = 1 / (float)pixel_count;
    } else if (n->op == PS_OP_CONCAT || n->op == PS_OP_CONCAT_FIRST_GRADIENT) {
        n->a.axis = (struct ps_axis){.size = all, .inner = 1, .count = own};
    } else if (n->op == PS_OP_CONCAT_SECOND_GRADIENT) {
        n->a.axis = (struct ps_axis){.size = all, .inner = 1, .first = own, .count = all - own};
    } else if (n->op == PS_OP_TRANSPOSE_GRADIENT) {
        n->a.axis = (struct ps_axis){.size = n->a.axis.inner, .inner = n->a.axis.size};
    } else if (n->op == PS_OP_MAX_POOL_GRADIENT) {
        find_maxima(c, n);
    } else if (n->op == PS_OP_PAIRS_GRADIENT) {
        n->count = (uint32_t)(c->count * own);
    } else if (n->op == PS_OP_RUNNING_STATS) {
        n->count /= PS_STATS_ROWS;
        n->factor = c->fraction;
    } else if (n->op == PS_OP_MEAN_GRADIENT) {
        n->factor = c->fraction;
    }
}

static void launch_node(struct ps_cuda_call *c, const struct ps_node *node,
                        const struct ps_cuda_step *step)
{
    struct ps_node_arguments n = {.a = node->attributes, .op = node->op, .factor = 1};
    n.count = (uint32_t)ps_cuda_total(c, node->outputs[0]);
    n.record_count = (uint32_t)c->count;
    n.keys = c->keys;
    for (size_t i = 0; i < PS_COUNT_OF(n.in); i++)
        n.in[i] = ps_cuda_floats(c, node->inputs[i]);
    for (size_t i = 0; i < PS_COUNT_OF(n.out); i++)
        n.out[i] = ps_cuda_floats(c, node->outputs[i]);
    if (n.a.class_weights)
        n.a.class_weights =
            (const void *)(c->regions[PS_REGION_CONSTANTS].device + step->class_weights_offset);
    adapt(c, &n);
    if (node->op == PS_OP_LAYER_NORM_WEIGHT_GRADIENT)
        ps_cuda_gain_gradient(c, node, standardise_layer(c, &n));
    else
        launch(c, &n);
}

static void dispatch_op(struct ps_cuda_call *c, const struct ps_fused_op *fused,
                        const struct ps_cuda_step *step)
{
    enum ps_op_code op = fused->node->op;
    if (ps_op_of(op)->family == PS_FAMILY_AUGMENT)
        ps_cuda_augment(c, fused, step);
    else if (ps_op_of(op)->family == PS_FAMILY_CONV)
        ps_cuda_conv(c, fused->node);
    else if (ps_op_of(op)->family == PS_FAMILY_MATMUL)
        ps_cuda_matmul(c, fused->node);
    else if (op == PS_OP_EMBED || op == PS_OP_EMBED_GRADIENT)
        ps_cuda_embedding(c, fused->node);
    else
        launch_node(c, fused->node, step);
}

void ps_cuda_dispatch(struct ps_cuda_call *c, size_t k)
{
    const struct ps_fused_op *fused = &c->schedule->ops.items[k];
    const struct ps_cuda_step *step = &c->schedule->steps[k];
    c->scratch_used = 0;
    if (step->is_absorbed)
        return;
    if (fused->kind == PS_FUSED_CHAIN)
        ps_cuda_chain(c, &fused->epilogue, step);
    else
        dispatch_op(c, fused, step);
}
