/* Sums gradients over the GPUs of one process, with NCCL.
 *
 * This is a loadable module of its own, so that one GPU needs no NCCL. One thread drives a
 * communicator. */
#pragma once

#include "backend/backend.h"

#include <cuda_runtime_api.h>

/* Starts zeroed. */
struct ps_nccl {
    size_t count; /* of GPUs; 0 unless it is open */
    struct ncclComm *members[PS_GPUS_MAX];
};

struct ps_nccl_api {
    int (*version)(void);
    int (*open)(struct ps_nccl *nccl, const struct ps_gpu_list *gpus, struct ps_error *err);

    /* Starts to add each GPU's floats to the first GPU's, on one stream of each. */
    int (*add)(struct ps_nccl *nccl, void *const *blocks, size_t count, const cudaStream_t *streams,
               struct ps_error *err);

    /* Fails if a sum has failed. */
    int (*check)(struct ps_nccl *nccl, struct ps_error *err);

    /* With `aborts`, ends the sums under way; it still waits for other kernels. */
    void (*close)(struct ps_nccl *nccl, bool aborts);
};
