#include "worker/local_params.h"

#include "embedding/sparse_gradient.h"

#include <stdlib.h>

static struct ps_slice all_weights(const struct ps_local_params *p)
{
    return (struct ps_slice){0, p->job->layout.count};
}

int ps_local_params_open(struct ps_local_params *p, const struct ps_job *job, struct ps_error *err)
{
    size_t size = job->layout.count * sizeof(float);
    *p = (struct ps_local_params){.job = job, .gradient = ps_allocate_aligned(size, err)};
    if (!p->gradient)
        return -1;
    if (job->pipeline.overlaps_push) {
        p->spare_weights = ps_allocate_aligned(size, err);
        p->spare_gradient = ps_allocate_aligned(size, err);
        if (!p->spare_weights || !p->spare_gradient)
            return -1;
    }
    if (job->options.pull_every == 1) {
        p->weights = ps_allocate_aligned(size, err);
        return p->weights ? 0 : -1;
    }
    /* Pulled weights include the servers' momentum, by look-ahead. So a local step has no momentum,
     * and at once takes the whole effect that its gradient will have over time. */
    struct ps_optimizer optimizer = job->options.optimizer;
    optimizer.momentum = optimizer.beta1 = 0;
    p->local = ps_param_store_new(&job->layout, all_weights(p), &optimizer, 0, false, err);
    if (!p->local)
        return -1;
    ps_param_store_ignore_prior_steps(p->local);
    p->weights = ps_param_store_vector(p->local, 0);
    return 0;
}

void ps_local_params_close(struct ps_local_params *p)
{
    if (!p->local)
        free(p->weights);
    ps_param_store_free(p->local);
    free(p->spare_weights);
    free(p->spare_gradient);
    free(p->gradient);
    *p = (struct ps_local_params){0};
}

void ps_local_params_clip(const struct ps_local_params *p, float *gradient,
                          const struct ps_sparse_batch *rows)
{
    const struct ps_layout *layout = &p->job->layout;
    const struct ps_tensor *end = layout->tensors + layout->tensor_count;
    struct ps_exact_sum squares = {0};
    for (const struct ps_tensor *tensor = layout->tensors; tensor < end; tensor++)
        if (tensor->kind == PS_TENSOR_DENSE && !tensor->is_frozen)
            ps_slice_add_squares(&squares, ps_tensor_intersect(tensor, all_weights(p)),
                                 gradient + tensor->offset);
    for (size_t t = 0; t < layout->table_count; t++)
        ps_row_set_add_squares(&squares, ps_sparse_batch_gradient(rows, t),
                               layout->tables[t].width);
    float scale = ps_clip_scale(&squares, p->job->options.clip);
    for (size_t t = 0; t < layout->table_count; t++)
        ps_row_set_scale(ps_sparse_batch_gradient(rows, t), layout->tables[t].width, scale);
    for (const struct ps_tensor *tensor = layout->tensors; tensor < end; tensor++) {
        size_t count = tensor->kind == PS_TENSOR_DENSE ? ps_shape_count(&tensor->shape) : 0;
        for (size_t i = 0; i < count; i++)
            gradient[tensor->offset + i] *= scale;
    }
}

int ps_local_params_step(struct ps_local_params *p, uint64_t version, struct ps_error *err)
{
    double lr = ps_job_learning_rate(p->job, PS_MIN(version, p->job->step_plan.version_count - 1));
    lr /= ps_optimizer_momentum_damping(&p->job->options.optimizer);
    struct ps_weighted_gradient addend = {.gradient = p->gradient, .share = 1};
    struct ps_gradient_sum sum = {.addends = &addend, .addend_count = 1, .factor = 1};
    return ps_param_store_apply(p->local, sum, 1, lr, ++p->local_step_count, err);
}
