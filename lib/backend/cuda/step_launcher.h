/* Launches the work of one step on a GPU's compute stream.
 *
 * A dry run goes through the same code and launches nothing: it chooses the cuDNN engines, starts
 * the libraries, and finds how much scratch the steps need. So a real call allocates nothing, and
 * can be captured in a CUDA graph. A call borrows everything from its device context. */
#pragma once

#include "backend/cuda/cudnn_engines.h"
#include "backend/cuda/schedule.h"

#include <cublas_v2.h>

/* Starts zeroed. */
struct ps_cuda_blas {
    cublasHandle_t handle;
    struct ps_gpu_buffer workspace;
};

struct ps_cuda_call {
    const struct ps_cuda_schedule *schedule;
    struct ps_gpu *gpu;
    struct ps_cudnn_engines *engines;
    struct ps_cuda_blas *blas;
    const struct ps_gpu_buffer *regions, *scratch;
    const uint64_t *keys; /* each record's random seed, on the device */
    size_t count;         /* of this GPU's records */
    float fraction;       /* the fraction of the batch that those records are */

    bool is_dry_run;
    size_t scratch_used, scratch_needed;
};

/* Launches the fused op of that index (dispatch.c). */
void ps_cuda_dispatch(struct ps_cuda_call *call, size_t fused);

/* Packs weights after their upload, or unpacks gradients before their download. */
void ps_cuda_repack(struct ps_cuda_call *call, const struct ps_cuda_transfer *transfer,
                    enum ps_cuda_region region);

void ps_cuda_blas_close(struct ps_cuda_blas *blas);

/* What the launchers share (step_launcher.c). */

/* Returns a value's address and type on the device. The address is NULL for the value 0. */
struct ps_gpu_floats ps_cuda_floats(const struct ps_cuda_call *call, ps_value_id id);

static inline float *ps_cuda_data(const struct ps_cuda_call *call, ps_value_id id)
{
    return ps_cuda_floats(call, id).data;
}

/* The number of elements of a value on this GPU. */
size_t ps_cuda_total(const struct ps_cuda_call *call, ps_value_id id);

/* Returns device memory that is valid until the step ends. */
void *ps_cuda_scratch(struct ps_cuda_call *call, size_t size);

void ps_cuda_launch(struct ps_cuda_call *call, enum ps_kernel kernel, size_t block_count,
                    const void *arguments);

/* The grid size for a kernel with a grid-stride loop over `count` items. */
size_t ps_cuda_blocks_for(size_t count);

/* The launchers, for dispatch.c. */

void ps_cuda_chain(struct ps_cuda_call *call, const struct ps_elementwise_chain *chain,
                   const struct ps_cuda_step *step);

/* Layer norm's weight gradient. `x` is the standardised input. */
void ps_cuda_gain_gradient(struct ps_cuda_call *call, const struct ps_node *node, void *x);

void ps_cuda_conv(struct ps_cuda_call *call, const struct ps_node *node);
void ps_cuda_matmul(struct ps_cuda_call *call, const struct ps_node *node);
void ps_cuda_augment(struct ps_cuda_call *call, const struct ps_fused_op *fused,
                     const struct ps_cuda_step *step);
void ps_cuda_embedding(struct ps_cuda_call *call, const struct ps_node *node);
