/* Convolutions and their gradients, by cuDNN or by kernels/conv.h. */
#include "backend/cuda/step_launcher.h"

/* Our own kernels take convolutions up to that many channels, unless most of a tile is empty. */
enum { OWN_CHANNELS_MAX = 32, OWN_PIXELS_MIN = 100 };

static bool is_bf16(const struct ps_cuda_call *c)
{
    return c->schedule->config.precision == PS_BF16;
}

static bool has_own_kernel(const struct ps_cuda_call *c, const struct ps_attributes *a)
{
    return c->schedule->config.has_tf32 && a->size == 3 && a->stride == 1 && a->pad <= 2 &&
           PS_MAX(a->in.channels, a->out.channels) <= OWN_CHANNELS_MAX &&
           ps_extent_pixels(a->out) >= OWN_PIXELS_MIN;
}

static enum ps_kernel own_kernel_of(const struct ps_cuda_call *c, enum ps_op_code op)
{
    static const enum ps_kernel kernels[][2] = {
        [PS_OP_CONV] = {PS_KERNEL_conv, PS_KERNEL_conv_fp32},
        [PS_OP_CONV_GRADIENT] = {PS_KERNEL_conv_gradient, PS_KERNEL_conv_gradient_fp32},
        [PS_OP_CONV_WEIGHT_GRADIENT] = {PS_KERNEL_conv_weight_gradient,
                                        PS_KERNEL_conv_weight_gradient_fp32},
    };
    return kernels[op][c->schedule->config.precision == PS_FP32];
}

static size_t tiles_of(size_t size)
{
    return ps_divide_up(size, PS_CONV_TILE_SIDE);
}

static size_t pixel_tiles_of(const struct ps_cuda_call *c, struct ps_extent e)
{
    return c->count * tiles_of(e.height) * tiles_of(e.width);
}

static void launch_weight_gradient(struct ps_cuda_call *c, struct ps_conv_arguments *n)
{
    size_t pair_count = tiles_of(n->in.channels) * tiles_of(n->out.channels);
    size_t weight_count = 9 * n->in.channels * n->out.channels;
    n->tile_count = (uint32_t)pixel_tiles_of(c, n->out);
    n->part_count = (uint32_t)PS_MIN(n->tile_count, PS_CONV_PARTS_MAX / pair_count);
    n->partials = ps_cuda_scratch(c, n->part_count * weight_count * sizeof(float));
    ps_cuda_launch(c, own_kernel_of(c, PS_OP_CONV_WEIGHT_GRADIENT), n->part_count * pair_count, n);
    ps_cuda_launch(c, PS_KERNEL_conv_merge_partials, tiles_of(weight_count), n);
}

/* Here and below, `ids` are by role. */
static void launch_own(struct ps_cuda_call *c, const struct ps_node *node, const ps_value_id *ids)
{
    struct ps_conv_arguments n = {.in = node->attributes.in,
                                  .out = node->attributes.out,
                                  .x = ps_cuda_floats(c, ids[PS_CUDNN_X]),
                                  .y = ps_cuda_floats(c, ids[PS_CUDNN_Y]),
                                  .filter = ps_cuda_floats(c, ids[PS_CUDNN_FILTER]),
                                  .pad = (uint32_t)node->attributes.pad};
    if (node->op == PS_OP_CONV_WEIGHT_GRADIENT) {
        launch_weight_gradient(c, &n);
        return;
    }
    struct ps_extent result = node->op == PS_OP_CONV ? n.out : n.in;
    ps_cuda_launch(c, own_kernel_of(c, node->op),
                   pixel_tiles_of(c, result) * tiles_of(result.channels), &n);
}

static void copy(struct ps_cuda_call *c, struct ps_gpu_floats to, struct ps_gpu_floats from,
                 size_t count)
{
    const struct ps_node_arguments arguments = {
        .op = PS_OP_COPY, .count = (uint32_t)count, .in = {from}, .out = {to}};
    ps_cuda_launch(c, PS_KERNEL_elementwise, ps_cuda_blocks_for(count), &arguments);
}

/* cuDNN wants all three tensors of one type, so in bf16 an fp32 image is converted in scratch. */
static bool needs_conversion(const struct ps_cuda_call *c, ps_value_id id)
{
    return is_bf16(c) && !c->schedule->locations[id].is_bf16;
}

static struct ps_gpu_floats find_operand(struct ps_cuda_call *c, ps_value_id id)
{
    if (!needs_conversion(c, id))
        return ps_cuda_floats(c, id);
    return (struct ps_gpu_floats){ps_cuda_scratch(c, ps_cuda_total(c, id) * sizeof(uint16_t)),
                                  true};
}

static void launch_cudnn(struct ps_cuda_call *c, const struct ps_node *node, const ps_value_id *ids)
{
    const struct ps_attributes *a = &node->attributes;
    const struct ps_cudnn_problem problem = {.op = node->op,
                                             .record_count = c->count,
                                             .in = a->in,
                                             .out = a->out,
                                             .size = a->size,
                                             .stride = a->stride,
                                             .pad = a->pad,
                                             .is_bf16 = is_bf16(c)};
    const struct ps_cudnn_engine *engine = ps_cudnn_engines_find(c->engines, &problem);
    if (!engine)
        return;
    ps_value_id y = node->outputs[0];
    struct ps_gpu_floats result = find_operand(c, y);
    void *tensors[PS_CUDNN_ROLE_COUNT] = {0};
    for (size_t role = 0; role < PS_CUDNN_ROLE_COUNT; role++) {
        ps_value_id id = ids[role];
        struct ps_gpu_floats operand = id == y ? result : find_operand(c, id);
        tensors[role] = operand.data;
        if (id != y && needs_conversion(c, id))
            copy(c, operand, ps_cuda_floats(c, id), ps_cuda_total(c, id));
    }
    void *workspace = ps_cuda_scratch(c, engine->workspace_size);
    if (!c->is_dry_run)
        ps_cudnn_engines_run(c->engines, engine, tensors, workspace);
    if (needs_conversion(c, y))
        copy(c, ps_cuda_floats(c, y), result, ps_cuda_total(c, y));
}

void ps_cuda_conv(struct ps_cuda_call *c, const struct ps_node *node)
{
    /* The roles of the node's two inputs and of its result. */
    static const enum ps_cudnn_role roles[][3] = {
        [PS_OP_CONV] = {PS_CUDNN_X, PS_CUDNN_FILTER, PS_CUDNN_Y},
        [PS_OP_CONV_GRADIENT] = {PS_CUDNN_Y, PS_CUDNN_FILTER, PS_CUDNN_X},
        [PS_OP_CONV_WEIGHT_GRADIENT] = {PS_CUDNN_Y, PS_CUDNN_X, PS_CUDNN_FILTER},
    };
    ps_value_id ids[PS_CUDNN_ROLE_COUNT] = {0};
    ids[roles[node->op][0]] = node->inputs[0];
    ids[roles[node->op][1]] = node->inputs[1];
    ids[roles[node->op][2]] = node->outputs[0];
    if (has_own_kernel(c, &node->attributes))
        launch_own(c, node, ids);
    else
        launch_cudnn(c, node, ids);
}
