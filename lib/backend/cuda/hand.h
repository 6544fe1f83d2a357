/* One GPU's part in a runner: its memory, its portion of each batch, and its captured graphs.
 *
 * Each function makes that GPU the current device. Failures stay in `gpu`. */
#pragma once

#include "backend/cuda/call.h"
#include "backend/cuda/tables.h"

/* The steps for one size of batch. They run one by one the first time, which also has CUDA load
 * their code, and are captured the second. */
struct ps_cuda_program {
    size_t count, batch_count; /* of this GPU's records, and of all */
    bool has_run;
    cudaGraphExec_t *graphs; /* by segment */
    struct ps_cuda_program *next;
};

/* Starts zeroed. */
struct ps_cuda_hand {
    const struct ps_cuda_schedule *schedule;
    struct ps_arena arena;
    struct ps_gpu gpu;
    struct ps_cudnn_engines engines;
    struct ps_cuda_blas blas;
    struct ps_gpu_block regions[PS_REGION_COUNT], scratch;
    struct ps_cuda_tables tables;
    struct ps_cuda_program *programs;
    size_t index, hand_count, capacity;
    cudaEvent_t *clocks; /* two for each unit, once a profile is wanted */

    /* Of the run under way. */
    struct ps_cuda_portion portion;
    struct ps_cuda_program *program;
    bool is_timed;
};

struct ps_cuda_hand_config {
    const struct ps_cuda_schedule *schedule;
    const struct ps_cuda_settings *settings;
    int gpu_number;
    size_t index, hand_count;
    size_t capacity; /* of the whole batch */
};

/* The first hand also has the host's side of the weights and of the gradient, for all. */
void ps_cuda_hand_open(struct ps_cuda_hand *hand, struct ps_cuda_hand_config config);
void ps_cuda_hand_close(struct ps_cuda_hand *hand);

/* Starts to send its portion of the batch. The GPU must be idle. */
void ps_cuda_hand_begin(struct ps_cuda_hand *hand, const struct ps_pass *pass);

/* Sends a segment's weights from `weights`, which is pinned, and starts its steps. What the outward
 * stream gets next comes after those. */
void ps_cuda_hand_advance(struct ps_cuda_hand *hand, size_t segment, const uint8_t *weights);

/* Once the host's side of the output is there: gives the caller that, and the profile. */
void ps_cuda_hand_deliver(struct ps_cuda_hand *hand, const struct ps_pass *pass);
