/* Runs a graph data-parallel on the GPUs of one worker, from one thread.
 *
 * Each GPU takes a slice of the batch, and computes it as a worker would compute a batch of that
 * size. The GPUs' gradients and batch statistics are weighted by their records, and summed on the
 * first GPU. The runner owns a device context for each GPU. */
#pragma once

#include "backend/cuda/environment.h"
#include "backend/cuda/nccl_communicator.h"

/* The GPUs that a --device value names, which are all of one model, and their libraries. */
struct ps_cuda_platform {
    struct ps_gpu_list gpus;
    struct ps_cuda_settings settings;
    char model[64];
    int capability, processor_count; /* 80 is 8.0 */
    const struct ps_nccl_api *nccl;  /* NULL for one GPU, or if there is no NCCL */
};

PS_MUST_CHECK void *ps_cuda_runner_open(const struct ps_cuda_platform *platform,
                                        const struct ps_graph *graph, struct ps_run_config config,
                                        struct ps_error *err);

/* The `run`, `close` and `pin` of struct ps_backend. */
PS_MUST_CHECK int ps_cuda_runner_run(void *runner, const struct ps_pass *pass,
                                     struct ps_error *err);
void ps_cuda_runner_close(void *runner);
void ps_cuda_runner_pin(void *runner, const void *data, size_t size);
