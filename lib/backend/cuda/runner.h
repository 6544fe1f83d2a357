/* Runs a graph on the GPUs of one worker, from one thread.
 *
 * Each takes a portion of the batch, and computes it as a worker would a batch of that size. Their
 * gradients and observed statistics are weighted by their records, and summed on the first. */
#pragma once

#include "backend/cuda/settings.h"
#include "backend/cuda/team.h"

/* The GPUs that a device name stands for, which are all of one model. */
struct ps_cuda_site {
    struct ps_gpu_list gpus;
    struct ps_cuda_settings settings;
    char model[64];
    int capability, processor_count;   /* 80 is 8.0 */
    int compiler;                      /* the release of NVRTC, or 0 if there is none */
    const struct ps_team_module *team; /* NULL for one GPU, or if there is no NCCL */
};

struct ps_cuda_runner;

PS_MUST_CHECK struct ps_cuda_runner *ps_cuda_runner_open(const struct ps_cuda_site *site,
                                                         const struct ps_graph *graph,
                                                         struct ps_run_config config,
                                                         struct ps_error *err);
PS_MUST_CHECK int ps_cuda_runner_run(struct ps_cuda_runner *runner, const struct ps_pass *pass,
                                     struct ps_error *err);
void ps_cuda_runner_close(struct ps_cuda_runner *runner);
