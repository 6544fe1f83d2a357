#include "worker/local_params.h"

#include "embedding/sparse_gradient.h"

#include <stdlib.h>

static struct ps_slice whole_block(const struct ps_local_params *r)
{
    return (struct ps_slice){0, r->job->layout.count};
}

int ps_local_params_open(struct ps_local_params *r, const struct ps_job *job, struct ps_error *err)
{
    *r = (struct ps_local_params){
        job, .gradient = ps_allocate_block(job->layout.count * sizeof(float), err)};
    if (!r->gradient || ps_sparse_batch_open(&r->sparse_batch, &job->layout, err) < 0)
        return -1;
    if (job->options.pull_every == 1)
        return (r->weights = ps_allocate_block(job->layout.count * sizeof(float), err)) ? 0 : -1;
    /* The servers' momentum is in the weights that we pull, by looking ahead. So a local step has
     * none, and takes at once all the effect that its gradient will come to have. */
    struct ps_optimizer optimizer = job->options.optimizer;
    optimizer.momentum = optimizer.beta1 = 0;
    if (!(r->local = ps_store_new(&job->layout, whole_block(r), &optimizer, 0, false, err)))
        return -1;
    ps_store_ignore_history(r->local);
    r->weights = ps_store_plane(r->local, 0);
    return 0;
}

void ps_local_params_close(struct ps_local_params *r)
{
    if (!r->local)
        free(r->weights);
    ps_store_free(r->local);
    ps_sparse_batch_close(&r->sparse_batch);
    free(r->gradient);
    *r = (struct ps_local_params){0};
}

void ps_local_params_clip(const struct ps_local_params *r)
{
    const struct ps_layout *layout = &r->job->layout;
    const struct ps_tensor *end = layout->tensors + layout->tensor_count;
    struct ps_exact_sum squares = {0};
    for (const struct ps_tensor *tensor = layout->tensors; tensor < end; tensor++)
        if (tensor->kind == PS_TENSOR_DENSE && !tensor->is_frozen)
            ps_slice_add_squares(&squares, ps_tensor_within(tensor, whole_block(r)),
                                 r->gradient + tensor->offset);
    for (size_t t = 0; t < layout->table_count; t++)
        ps_row_set_add_squares(&squares, ps_sparse_batch_gradient(&r->sparse_batch, t),
                               layout->tables[t].width);
    float scale = ps_clip_scale(&squares, r->job->options.clip);
    for (size_t t = 0; t < layout->table_count; t++)
        ps_row_set_scale(ps_sparse_batch_gradient(&r->sparse_batch, t), layout->tables[t].width,
                         scale);
    for (const struct ps_tensor *tensor = layout->tensors; tensor < end; tensor++) {
        size_t count = tensor->kind == PS_TENSOR_DENSE ? ps_shape_count(&tensor->shape) : 0;
        for (size_t i = 0; i < count; i++)
            r->gradient[tensor->offset + i] *= scale;
    }
}

int ps_local_params_step(struct ps_local_params *r, uint64_t version, struct ps_error *err)
{
    double rate = ps_job_rate(r->job, PS_MIN(version, r->job->pace.version_count - 1));
    rate /= ps_optimizer_friction(&r->job->options.optimizer);
    return ps_store_apply(r->local, &(struct ps_addend){r->gradient, 1}, 1, 1, rate,
                          ++r->local_step_count, err);
}
