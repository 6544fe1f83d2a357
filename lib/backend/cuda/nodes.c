/* Launches the ops that are one of our kernels each. */
#include "backend/cuda/call.h"

/* The tables' gradients have a size that only the kernel learns. */
enum { ROW_GRADIENT_BLOCKS = 1024 };

static const uint64_t *keys_of(const struct ps_cuda_call *c)
{
    return (const void *)(c->regions[PS_REGION_INPUT].device + c->schedule->keys_offset);
}

void ps_cuda_prepare(struct ps_cuda_call *c, const struct ps_unit *unit,
                     const struct ps_cuda_step *step)
{
    const struct ps_node *crop = step->chain[1], *flip = step->chain[2],
                         *normalize = step->chain[3];
    struct ps_extent e = unit->attributes->in;
    const struct ps_prepare_arguments arguments = {
        *(crop ? &crop->attributes : unit->attributes),
        *(flip ? &flip->attributes : unit->attributes),
        *unit->attributes,
        crop != NULL,
        flip != NULL,
        normalize != NULL,
        c->schedule->graph->values[unit->reads[0]].dtype,
        (uint32_t)ps_cuda_total(c, unit->result),
        (uint32_t)e.height,
        (uint32_t)e.width,
        (uint32_t)e.channels,
        ps_cuda_floats(c, unit->reads[0]).data,
        ps_cuda_floats(c, unit->result),
        keys_of(c),
    };
    ps_cuda_launch(c, PS_KERNEL_prepare, ps_cuda_blocks_for(arguments.count), &arguments);
}

static void look_up(struct ps_cuda_call *c, const struct ps_node *node)
{
    bool is_forward = node->op == PS_OP_EMBED;
    ps_value_id slots = is_forward ? node->outputs[0] : node->inputs[0];
    const struct ps_lookup_view *views =
        (const void *)(c->regions[PS_REGION_INPUT].device + c->schedule->views_offset);
    const struct ps_embed_arguments arguments = {
        &views[c->schedule->graph->values[node->inputs[!is_forward]].place],
        ps_cuda_floats(c, slots).data,
        (uint32_t)ps_cuda_total(c, slots),
        (uint32_t)node->attributes.out.channels,
        node->attributes.squares,
        node->attributes.adds};
    if (is_forward)
        ps_cuda_launch(c, PS_KERNEL_embed, ps_cuda_blocks_for(arguments.count), &arguments);
    else
        ps_cuda_launch(c, PS_KERNEL_embed_gradient, ROW_GRADIENT_BLOCKS, &arguments);
}

static void launch(struct ps_cuda_call *c, enum ps_kernel kernel, const struct ps_node_arguments *n)
{
    ps_cuda_launch(c, kernel,
                   kernel == PS_KERNEL_across ? ps_divide_up(n->count, PS_ACROSS_PIXELS)
                                              : ps_cuda_blocks_for(n->count),
                   n);
}

static uint32_t pixel_count_of(const struct ps_cuda_call *c, const struct ps_node_arguments *n)
{
    return (uint32_t)(c->count * ps_extent_pixels(n->a.in));
}

static void find_maxima(struct ps_cuda_call *c, struct ps_node_arguments *n)
{
    struct ps_node_arguments search = *n;
    search.count = (uint32_t)(c->count * ps_extent_count(n->a.out));
    search.in[0] = n->in[1];
    n->taps = search.taps = ps_cuda_scratch(c, search.count * sizeof *n->taps);
    launch(c, PS_KERNEL_max_pool, &search);
}

static void *standardise_layer(struct ps_cuda_call *c, const struct ps_node_arguments *n)
{
    const struct ps_node_arguments norm = {
        n->a, PS_OP_LAYER_NORM, pixel_count_of(c, n), .in = {n->in[1]},
        .out = {{ps_cuda_scratch(c, c->count * ps_extent_count(n->a.in) * sizeof(float))}}};
    launch(c, PS_KERNEL_across, &norm);
    return norm.out[0].data;
}

/* Says the ops that work on an axis, and do not name it, in terms of those that do. */
static enum ps_kernel choose_by_axis(struct ps_node_arguments *n)
{
    size_t pixel_count = ps_extent_pixels(n->a.in);
    size_t own = n->a.in.channels, all = n->a.out.channels;
    if (n->op == PS_OP_MEAN_POOL || n->op == PS_OP_MEAN_POOL_GRADIENT) {
        n->a.axis = (struct ps_axis){1, pixel_count, own};
        n->factor = 1 / (float)pixel_count;
        return n->op == PS_OP_MEAN_POOL ? PS_KERNEL_sum : PS_KERNEL_spread;
    }
    bool is_second = n->op == PS_OP_CONCAT_SECOND_GRADIENT;
    n->a.axis =
        (struct ps_axis){pixel_count, all, 1, is_second ? own : 0, is_second ? all - own : own};
    return n->op == PS_OP_CONCAT ? PS_KERNEL_join : PS_KERNEL_slice;
}

/* On entry, a thread would take a number of the result. */
static enum ps_kernel choose(struct ps_cuda_call *c, struct ps_node_arguments *n)
{
    switch (n->op) {
    case PS_OP_SOFTMAX:
    case PS_OP_SOFTMAX_GRADIENT:
    case PS_OP_LOG_SOFTMAX:
    case PS_OP_LOG_SOFTMAX_GRADIENT:
    case PS_OP_CROSS_ENTROPY:
    case PS_OP_CROSS_ENTROPY_GRADIENT:
    case PS_OP_LAYER_NORM:
    case PS_OP_LAYER_NORM_GRADIENT:
        n->count = pixel_count_of(c, n);
        return PS_KERNEL_across;
    case PS_OP_MEAN_POOL:
    case PS_OP_MEAN_POOL_GRADIENT:
    case PS_OP_CONCAT:
    case PS_OP_CONCAT_FIRST_GRADIENT:
    case PS_OP_CONCAT_SECOND_GRADIENT:
        return choose_by_axis(n);
    case PS_OP_MAX_POOL:
        return PS_KERNEL_max_pool;
    case PS_OP_MAX_POOL_GRADIENT:
        find_maxima(c, n);
        return PS_KERNEL_max_pool_gradient;
    case PS_OP_SHORTCUT:
        return PS_KERNEL_shortcut;
    case PS_OP_SHORTCUT_GRADIENT:
        return PS_KERNEL_shortcut_gradient;
    case PS_OP_SUM:
        return PS_KERNEL_sum;
    case PS_OP_SPREAD:
        return PS_KERNEL_spread;
    case PS_OP_SLICE:
        return PS_KERNEL_slice;
    case PS_OP_SLICE_GRADIENT:
        return PS_KERNEL_join;
    case PS_OP_TRANSPOSE:
        return PS_KERNEL_swap_axes;
    case PS_OP_TRANSPOSE_GRADIENT:
        n->a.axis = (struct ps_axis){.size = n->a.axis.inner, .inner = n->a.axis.size};
        return PS_KERNEL_swap_axes;
    case PS_OP_PAIRS:
        return PS_KERNEL_pairs;
    case PS_OP_PAIRS_GRADIENT:
        n->count = (uint32_t)(c->count * n->a.in.channels);
        return PS_KERNEL_pairs_gradient;
    case PS_OP_SURVEY:
        n->count /= PS_SURVEY_ROWS;
        n->factor = c->share;
        return PS_KERNEL_survey;
    case PS_OP_SHARE:
        n->factor = c->share;
        return PS_KERNEL_point;
    default:
        return PS_KERNEL_point;
    }
}

void ps_cuda_node(struct ps_cuda_call *c, const struct ps_node *node,
                  const struct ps_cuda_step *step)
{
    if (node->op == PS_OP_EMBED || node->op == PS_OP_EMBED_GRADIENT) {
        look_up(c, node);
        return;
    }
    struct ps_node_arguments n = {
        node->attributes,   node->op, (uint32_t)ps_cuda_total(c, node->outputs[0]),
        (uint32_t)c->count, 1,        .keys = keys_of(c)};
    for (size_t i = 0; i < PS_COUNT_OF(n.in); i++)
        n.in[i] = ps_cuda_floats(c, node->inputs[i]);
    for (size_t i = 0; i < PS_COUNT_OF(n.out); i++)
        n.out[i] = ps_cuda_floats(c, node->outputs[i]);
    if (n.a.class_weights)
        n.a.class_weights =
            (const void *)(c->regions[PS_REGION_CONSTANTS].device + step->class_weights_offset);
    if (node->op == PS_OP_OBSERVE)
        ps_cuda_observe(c, node, NULL, 0);
    else if (node->op == PS_OP_LAYER_NORM_WEIGHT_GRADIENT)
        ps_cuda_gain_gradient(c, node, standardise_layer(c, &n));
    else
        launch(c, choose(c, &n), &n);
}
