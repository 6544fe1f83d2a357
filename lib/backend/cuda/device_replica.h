/* A device context: one GPU's part in a runner, with its memory, its slice of each batch, and its
 * captured CUDA graphs.
 *
 * The context owns all of those, and belongs to the runner's thread. Each function makes the
 * context's GPU the current device. Failures are kept in `gpu`. */
#pragma once

#include "backend/cuda/embedding_transfer.h"
#include "backend/cuda/pinned_memory.h"
#include "backend/cuda/step_launcher.h"

/* The steps for one batch size. The first run launches them eagerly, which also makes CUDA load
 * their code; the second run captures them. */
struct ps_cuda_program {
    size_t batch_count; /* of all GPUs' records */
    struct ps_cuda_call call;
    bool has_run;
    cudaGraphExec_t *graphs; /* by segment */
    struct ps_cuda_program *next;
};

/* Starts zeroed. */
struct ps_cuda_device {
    const struct ps_cuda_schedule *schedule;
    size_t index; /* among the runner's devices */
    struct ps_gpu gpu;
    struct ps_cudnn_engines engines;
    struct ps_cuda_blas blas;
    struct ps_gpu_buffer regions[PS_REGION_COUNT], scratch;
    struct ps_cuda_tables tables;
    struct ps_cuda_program *programs;
    cudaEvent_t *timers; /* two for each fused op, once a profile is wanted */

    /* Of the run under way. */
    struct ps_cuda_slice slice;
    struct ps_cuda_program *program;
    bool is_timed;
};

void ps_cuda_device_open(struct ps_cuda_device *device, const struct ps_cuda_schedule *schedule,
                         size_t index, int gpu_number);
void ps_cuda_device_close(struct ps_cuda_device *device);

/* Starts to upload this device's slice of the batch. The GPU must be idle. */
void ps_cuda_device_begin(struct ps_cuda_device *device, const struct ps_pass *pass,
                          const struct ps_cuda_pins *pins);

/* Uploads a segment's weights from `weights`, which is pinned, or NULL if the GPU has them. Then
 * launches the segment's steps. Later work on the download stream waits for those steps. */
void ps_cuda_device_advance(struct ps_cuda_device *device, size_t segment, const uint8_t *weights);

/* Copies the outputs to the caller and adds to the profile. The outputs must have been
 * downloaded. */
void ps_cuda_device_deliver(struct ps_cuda_device *device, const struct ps_pass *pass);
