/* Batch norm in training, and its gradient, by cuDNN. Where cuDNN has no engine,
 * fused_elementwise.c computes them. */
#include "backend/cuda/step_launcher.h"

const struct ps_cudnn_engine *ps_cuda_norm_engine(struct ps_cuda_call *c,
                                                  const struct ps_fused_op *fused)
{
    const struct ps_elementwise_chain *chain = &fused->epilogue;
    const struct ps_node *norm_gradient = chain->steps[PS_CHAIN_NORM_GRADIENT];
    const struct ps_node *node = norm_gradient ? norm_gradient : chain->steps[PS_CHAIN_NORM];
    const struct ps_cuda_location *locations = c->schedule->locations;
    ps_value_id third = norm_gradient ? norm_gradient->inputs[1] : chain->addend;
    bool is_bf16 = locations[chain->source].is_bf16;
    /* cuDNN compiles for a second for each shape, which a short batch is not worth. And a single
     * sample has no variance; cuDNN does not document its result for that. */
    if (c->engines->settings->has_own_norm || c->is_short ||
        c->count * ps_extent_pixels(node->attributes.in) < 2 ||
        locations[chain->result].is_bf16 != is_bf16 ||
        (third && locations[third].is_bf16 != is_bf16))
        return NULL;
    const struct ps_cudnn_problem problem = {.op = node->op,
                                             .record_count = c->count,
                                             .in = node->attributes.in,
                                             .is_bf16 = is_bf16,
                                             .has_addend = chain->addend != 0,
                                             .has_relu = chain->steps[PS_CHAIN_RELU] != NULL};
    return ps_cudnn_engines_find(c->engines, &problem);
}

void ps_cuda_batch_stats(struct ps_cuda_call *c, const struct ps_node *node, const float *inverse,
                         float epsilon)
{
    double count = (double)(c->count * ps_extent_pixels(node->attributes.in));
    const struct ps_moments_arguments arguments = {
        .channels = (uint32_t)node->attributes.in.channels,
        .epsilon = epsilon,
        .mean_factor = c->fraction,
        .variance_factor = (float)(c->fraction * count / fmax(count - 1, 1)),
        .mean = ps_cuda_data(c, node->inputs[0]),
        .variance = ps_cuda_data(c, node->inputs[1]),
        .given_inverse = inverse,
        .observed_mean = ps_cuda_data(c, node->outputs[0]),
        .observed_variance = ps_cuda_data(c, node->outputs[1]),
    };
    ps_cuda_launch(c, PS_KERNEL_moments, ps_cuda_blocks_for(arguments.channels), &arguments);
}

static void run_forward(struct ps_cuda_call *c, const struct ps_cudnn_engine *engine,
                        const struct ps_cuda_step *step, float *inverse)
{
    const struct ps_elementwise_chain *chain = &step->norm->epilogue;
    const struct ps_node *node = chain->steps[PS_CHAIN_NORM];
    void *const tensors[PS_CUDNN_ROLE_COUNT] = {
        [PS_CUDNN_X] = ps_cuda_data(c, node->inputs[0]),
        [PS_CUDNN_MEAN] = ps_cuda_data(c, node->inputs[1]),
        [PS_CUDNN_INVERSE] = inverse,
        [PS_CUDNN_GAIN] = ps_cuda_data(c, node->inputs[3]),
        [PS_CUDNN_BIAS] = ps_cuda_data(c, node->inputs[4]),
        [PS_CUDNN_EPSILON] = &(struct { _Alignas(16) float value; }){node->attributes.epsilon},
        [PS_CUDNN_ADDEND] = ps_cuda_data(c, chain->addend),
        [PS_CUDNN_Y] = ps_cuda_data(c, chain->result),
    };
    ps_cuda_run_engine(c, engine, tensors);
    ps_cuda_batch_stats(c, step->batch_stats, inverse, node->attributes.epsilon);
}

static void run_backward(struct ps_cuda_call *c, const struct ps_cudnn_engine *engine,
                         const struct ps_node *node, float *inverse)
{
    const struct ps_moments_arguments arguments = {.channels =
                                                       (uint32_t)node->attributes.in.channels,
                                                   .epsilon = node->attributes.epsilon,
                                                   .variance = ps_cuda_data(c, node->inputs[3]),
                                                   .wanted_inverse = inverse};
    ps_cuda_launch(c, PS_KERNEL_moments, ps_cuda_blocks_for(arguments.channels), &arguments);
    void *const tensors[PS_CUDNN_ROLE_COUNT] = {
        [PS_CUDNN_Y] = ps_cuda_data(c, node->inputs[0]),
        [PS_CUDNN_X] = ps_cuda_data(c, node->inputs[1]),
        [PS_CUDNN_MEAN] = ps_cuda_data(c, node->inputs[2]),
        [PS_CUDNN_INVERSE] = inverse,
        [PS_CUDNN_GAIN] = ps_cuda_data(c, node->inputs[4]),
        [PS_CUDNN_DGAIN] = ps_cuda_data(c, node->inputs[5]),
        [PS_CUDNN_DBIAS] = ps_cuda_data(c, node->inputs[6]),
        [PS_CUDNN_DX] = ps_cuda_data(c, node->outputs[0]),
    };
    ps_cuda_run_engine(c, engine, tensors);
}

void ps_cuda_norm(struct ps_cuda_call *c, const struct ps_cudnn_engine *engine,
                  const struct ps_cuda_step *step)
{
    float *inverse = ps_cuda_scratch(c, engine->problem.in.channels * sizeof(float));
    if (step->batch_stats)
        run_forward(c, engine, step, inverse);
    else
        run_backward(c, engine, step->norm->epilogue.steps[PS_CHAIN_NORM_GRADIENT], inverse);
}
