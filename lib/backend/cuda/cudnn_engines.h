/* Chooses and caches a cuDNN engine for each problem, on one GPU and from one thread.
 *
 * The choice is the first engine in the order of cuDNN's heuristics whose arithmetic we accept.
 * Nothing is autotuned and free memory plays no part, so the same GPU and release always choose the
 * same engine, and give the same bits. */
#pragma once

#include "backend/cuda/cudnn_graph.h"
#include "backend/cuda/environment.h"
#include "backend/cuda/gpu_runtime.h"

struct ps_cudnn_engine {
    struct ps_cudnn_problem problem;
    struct ps_cudnn_pool pool;
    ps_descriptor plan;
    int64_t number; /* its global index in cuDNN */
    size_t workspace_size;
    struct ps_cudnn_engine *next;
};

/* Starts zeroed but for the first three members. */
struct ps_cudnn_engines {
    struct ps_gpu *gpu;
    const struct ps_cuda_settings *settings;
    bool takes_tf32;
    cudnnHandle_t handle;
    struct ps_cudnn_engine *first;
};

/* Without an engine, fails the GPU and returns NULL. The first call for a problem must not be made
 * during a capture. */
const struct ps_cudnn_engine *ps_cudnn_engines_find(struct ps_cudnn_engines *engines,
                                                    const struct ps_cudnn_problem *problem);

/* `tensors` is indexed by role. */
void ps_cudnn_engines_run(struct ps_cudnn_engines *engines, const struct ps_cudnn_engine *engine,
                          void *const tensors[PS_CUDNN_ROLE_COUNT], void *workspace);

void ps_cudnn_engines_close(struct ps_cudnn_engines *engines);
