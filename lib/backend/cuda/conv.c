/* Convolutions and their gradients, by cuDNN, and the transposition of their filters. */
#include "backend/cuda/step_launcher.h"

static bool is_bf16(const struct ps_cuda_call *c)
{
    return c->schedule->config.precision == PS_BF16;
}

void ps_cuda_transpose_filters(struct ps_cuda_call *c, const struct ps_cuda_transfer *transfer,
                               enum ps_cuda_region region)
{
    struct ps_gpu_floats ours = {c->regions[region].device};
    struct ps_gpu_floats theirs = {c->regions[PS_REGION_FILTERS].device, is_bf16(c)};
    const void *items = c->regions[PS_REGION_CONSTANTS].device + transfer->transposes_offset;
    bool is_upload = region == PS_REGION_WEIGHTS;
    const struct ps_transpose_arguments arguments = {.items = items,
                                                     .item_count =
                                                         (uint32_t)transfer->transpose_count,
                                                     .source = is_upload ? ours : theirs,
                                                     .target = is_upload ? theirs : ours};
    ps_cuda_launch(c, PS_KERNEL_transpose, transfer->tile_count, &arguments);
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
    const struct ps_cuda_location *location = &c->schedule->locations[id];
    return is_bf16(c) && !location->is_filter && !location->is_bf16;
}

static struct ps_gpu_floats find_operand(struct ps_cuda_call *c, ps_value_id id)
{
    const struct ps_cuda_location *location = &c->schedule->locations[id];
    if (location->is_filter)
        return (struct ps_gpu_floats){c->regions[PS_REGION_FILTERS].device +
                                      location->filter_offset};
    if (!needs_conversion(c, id))
        return ps_cuda_floats(c, id);
    return (struct ps_gpu_floats){ps_cuda_scratch(c, ps_cuda_total(c, id) * sizeof(uint16_t)),
                                  true};
}

void ps_cuda_conv(struct ps_cuda_call *c, const struct ps_node *node)
{
    /* The roles of the node's two inputs and of its result. */
    static const enum ps_cudnn_role roles[][3] = {
        [PS_OP_CONV] = {PS_CUDNN_X, PS_CUDNN_FILTER, PS_CUDNN_Y},
        [PS_OP_CONV_GRADIENT] = {PS_CUDNN_Y, PS_CUDNN_FILTER, PS_CUDNN_X},
        [PS_OP_CONV_WEIGHT_GRADIENT] = {PS_CUDNN_Y, PS_CUDNN_X, PS_CUDNN_FILTER},
    };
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
    const ps_value_id ids[] = {node->inputs[0], node->inputs[1], node->outputs[0]};
    struct ps_gpu_floats operands[PS_COUNT_OF(ids)];
    void *tensors[PS_CUDNN_ROLE_COUNT] = {0};
    for (size_t i = 0; i < PS_COUNT_OF(ids); i++) {
        operands[i] = find_operand(c, ids[i]);
        tensors[roles[node->op][i]] = operands[i].data;
        if (i < 2 && needs_conversion(c, ids[i]))
            copy(c, operands[i], ps_cuda_floats(c, ids[i]), ps_cuda_total(c, ids[i]));
    }
    ps_cuda_run_engine(c, engine, tensors);
    if (needs_conversion(c, ids[2]))
        copy(c, ps_cuda_floats(c, ids[2]), operands[2], ps_cuda_total(c, ids[2]));
}
