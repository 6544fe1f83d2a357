/* The CUDA runtime for one GPU: streams, memory, copies, and the launch of our kernels.
 *
 * A ps_gpu belongs to one runner. It remembers its first failure and does nothing after that, so
 * callers check once. All functions but ps_gpu_open, ps_gpu_set_current and
 * ps_gpu_synchronize need the GPU to be the thread's current device. */
#pragma once

#include "backend/cuda/kernels.h"
#include "base/memory.h"

#include <cuda_runtime_api.h>

enum ps_kernel {
#define PS_NAME_KERNEL(name, kind) PS_KERNEL_##name,
    PS_CUDA_KERNELS(PS_NAME_KERNEL)
#undef PS_NAME_KERNEL
        PS_KERNEL_COUNT
};

struct ps_gpu {
    int number;
    bool has_failed;
    bool is_hung; /* so nothing may wait for the GPU, not even to free memory */
    struct ps_error error;
    struct ps_arena arena; /* of ps_gpu_allocate; the owner frees it, even if the GPU is hung */
    cudaStream_t upload, compute, download; /* the last also sums over GPUs */
    cudaEvent_t sync_event;
    cudaLibrary_t library;
    cudaKernel_t kernels[PS_KERNEL_COUNT];
};

/* Device memory, and perhaps as much pinned host memory. Starts zeroed. */
struct ps_gpu_buffer {
    uint8_t *device, *host;
    size_t size;
};

enum ps_gpu_placement { PS_ON_DEVICE, PS_ON_BOTH };

/* Calls a function of the CUDA runtime unless the GPU has failed, and returns false after a
 * failure. */
#define PS_GPU_CALL(gpu, function, ...)                                                            \
    ps_gpu_check(gpu, (gpu)->has_failed ? cudaSuccess : function(__VA_ARGS__), #function)

bool ps_gpu_check(struct ps_gpu *gpu, cudaError_t status, const char *function);
PS_PRINTF(2, 3) void ps_gpu_fail(struct ps_gpu *gpu, const char *format, ...);

void ps_gpu_open(struct ps_gpu *gpu, int number);
void ps_gpu_set_current(struct ps_gpu *gpu);

/* Makes the GPU the current device and waits for its streams, even after a failure. If this returns
 * true, the GPU's resources may be freed. */
bool ps_gpu_synchronize(struct ps_gpu *gpu);

/* Call this only after ps_gpu_synchronize has returned true. */
void ps_gpu_close(struct ps_gpu *gpu);

/* Returns zeroed, ordinary host memory. Without memory, fails the GPU and returns NULL. */
void *ps_gpu_allocate(struct ps_gpu *gpu, size_t count, size_t size);

/* Reallocates the buffer if it is smaller than `size`; nothing may be using it then. New host
 * memory is zeroed. */
void ps_gpu_reserve(struct ps_gpu *gpu, struct ps_gpu_buffer *block, size_t size,
                    enum ps_gpu_placement placement);
/* Returns the buffer's pinned memory, which it gets now if it had none; NULL after a failure. */
uint8_t *ps_gpu_host_copy(struct ps_gpu *gpu, struct ps_gpu_buffer *block);
void ps_gpu_release(struct ps_gpu_buffer *block);

/* Fails, with the needed and the free size in the message, unless `size` bytes of the device are
 * free. */
void ps_gpu_require_memory(struct ps_gpu *gpu, size_t size);

void ps_gpu_upload(struct ps_gpu *gpu, void *device, const void *host, size_t size);
void ps_gpu_download(struct ps_gpu *gpu, void *host, const void *device, size_t size);

/* Makes all future work on `later` wait for all work that `earlier` has so far. */
void ps_gpu_stream_wait(struct ps_gpu *gpu, cudaStream_t later, cudaStream_t earlier);

void ps_gpu_launch(struct ps_gpu *gpu, enum ps_kernel kernel, size_t block_count,
                   const void *arguments);
