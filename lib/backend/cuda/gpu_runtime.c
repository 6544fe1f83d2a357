#include "backend/cuda/gpu_runtime.h"

#include <stdarg.h>
#include <stdio.h>

#define MIB(size) ((size_t)ps_divide_up(size, 1 << 20))

/* From fatbin.c, which the build makes of kernels.cu. */
extern const unsigned long long ps_cuda_fatbin[];

void ps_gpu_fail(struct ps_gpu *gpu, const char *format, ...)
{
    if (gpu->has_failed)
        return;
    char text[sizeof gpu->error.text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ps_error_set(&gpu->error, PS_ERROR_DEVICE, "GPU %d: %s", gpu->number, text);
    gpu->has_failed = true;
}

bool ps_gpu_check(struct ps_gpu *gpu, cudaError_t status, const char *function)
{
    if (status != cudaSuccess)
        ps_gpu_fail(gpu, "%s: %s", function, cudaGetErrorString(status));
    return !gpu->has_failed;
}

void ps_gpu_set_current(struct ps_gpu *gpu)
{
    PS_GPU_CALL(gpu, cudaSetDevice, gpu->number);
}

void ps_gpu_open(struct ps_gpu *gpu, int number)
{
#define NAME(name, kind) "ps_kernel_" #name,
    static const char *const names[] = {PS_CUDA_KERNELS(NAME)};
#undef NAME
    *gpu = (struct ps_gpu){number};
    ps_gpu_set_current(gpu);
    cudaStream_t *streams[] = {&gpu->upload, &gpu->compute, &gpu->download};
    for (size_t i = 0; i < PS_COUNT_OF(streams); i++)
        PS_GPU_CALL(gpu, cudaStreamCreateWithFlags, streams[i], cudaStreamNonBlocking);
    PS_GPU_CALL(gpu, cudaEventCreateWithFlags, &gpu->sync_event, cudaEventDisableTiming);
    PS_GPU_CALL(gpu, cudaLibraryLoadData, &gpu->library, ps_cuda_fatbin, NULL, NULL, 0, NULL, NULL,
                0);
    for (size_t k = 0; k < PS_KERNEL_COUNT; k++)
        PS_GPU_CALL(gpu, cudaLibraryGetKernel, &gpu->kernels[k], gpu->library, names[k]);
}

bool ps_gpu_synchronize(struct ps_gpu *gpu)
{
    if (gpu->is_hung || !gpu->upload || cudaSetDevice(gpu->number) != cudaSuccess)
        return false;
    const cudaStream_t streams[] = {gpu->upload, gpu->compute, gpu->download};
    for (size_t i = 0; i < PS_COUNT_OF(streams) && streams[i]; i++)
        cudaStreamSynchronize(streams[i]);
    return true;
}

void ps_gpu_close(struct ps_gpu *gpu)
{
    if (gpu->library)
        cudaLibraryUnload(gpu->library);
    if (gpu->sync_event)
        cudaEventDestroy(gpu->sync_event);
    const cudaStream_t streams[] = {gpu->upload, gpu->compute, gpu->download};
    for (size_t i = 0; i < PS_COUNT_OF(streams) && streams[i]; i++)
        cudaStreamDestroy(streams[i]);
    cudaGetLastError();
}

void *ps_gpu_allocate(struct ps_gpu *gpu, size_t count, size_t size)
{
    struct ps_error err;
    void *memory = ps_arena_allocate(&gpu->arena, count, size, &err);
    if (!memory)
        ps_gpu_fail(gpu, "%s", err.text);
    return memory;
}

static void refuse_size(struct ps_gpu *gpu, size_t size, size_t free_size, size_t total_size)
{
    ps_gpu_fail(gpu,
                "too little memory: %zu MiB are needed, and %zu of its %zu are free; use smaller "
                "batches, or more GPUs",
                MIB(size), free_size >> 20, total_size >> 20);
}

void ps_gpu_require_memory(struct ps_gpu *gpu, size_t size)
{
    size_t free_size = 0, total_size = 0;
    if (PS_GPU_CALL(gpu, cudaMemGetInfo, &free_size, &total_size) && free_size < size)
        refuse_size(gpu, size, free_size, total_size);
}

static uint8_t *allocate_on_device(struct ps_gpu *gpu, size_t size)
{
    void *memory = NULL;
    size_t free_size, total_size;
    cudaError_t status = cudaMalloc(&memory, size);
    if (status == cudaErrorMemoryAllocation &&
        cudaMemGetInfo(&free_size, &total_size) == cudaSuccess)
        refuse_size(gpu, size, free_size, total_size);
    return ps_gpu_check(gpu, status, "cudaMalloc") ? memory : NULL;
}

static uint8_t *allocate_on_host(struct ps_gpu *gpu, size_t size)
{
    void *memory = NULL;
    cudaError_t status = cudaHostAlloc(&memory, size, cudaHostAllocPortable);
    if (status == cudaSuccess)
        return memset(memory, 0, size);
    ps_gpu_fail(gpu, "cannot pin %zu MiB of the host's memory: %s", MIB(size),
                cudaGetErrorString(status));
    return NULL;
}

void ps_gpu_reserve(struct ps_gpu *gpu, struct ps_gpu_buffer *block, size_t size,
                    enum ps_gpu_placement placement)
{
    size = PS_MAX(size, PS_GPU_ALIGNMENT);
    if (gpu->has_failed || size <= block->size)
        return;
    ps_gpu_release(block);
    block->size = size;
    block->device = allocate_on_device(gpu, size);
    if (placement == PS_ON_BOTH)
        ps_gpu_host_copy(gpu, block);
}

uint8_t *ps_gpu_host_copy(struct ps_gpu *gpu, struct ps_gpu_buffer *block)
{
    if (!block->host && !gpu->has_failed)
        block->host = allocate_on_host(gpu, block->size);
    return block->host;
}

void ps_gpu_release(struct ps_gpu_buffer *block)
{
    if (block->device)
        cudaFree(block->device);
    if (block->host)
        cudaFreeHost(block->host);
    *block = (struct ps_gpu_buffer){0};
}

void ps_gpu_upload(struct ps_gpu *gpu, void *device, const void *host, size_t size)
{
    if (size > 0)
        PS_GPU_CALL(gpu, cudaMemcpyAsync, device, host, size, cudaMemcpyHostToDevice, gpu->upload);
}

void ps_gpu_download(struct ps_gpu *gpu, void *host, const void *device, size_t size)
{
    if (size > 0)
        PS_GPU_CALL(gpu, cudaMemcpyAsync, host, device, size, cudaMemcpyDeviceToHost,
                    gpu->download);
}

/* A wait captures the event's state at the call, so one event serves all waits. */
void ps_gpu_stream_wait(struct ps_gpu *gpu, cudaStream_t later, cudaStream_t earlier)
{
    PS_GPU_CALL(gpu, cudaEventRecord, gpu->sync_event, earlier);
    PS_GPU_CALL(gpu, cudaStreamWaitEvent, later, gpu->sync_event, 0);
}

void ps_gpu_launch(struct ps_gpu *gpu, enum ps_kernel kernel, size_t block_count,
                   const void *arguments)
{
    void *parameters[] = {(void *)arguments};
    dim3 grid = {(unsigned)block_count, 1, 1}, block = {PS_BLOCK_THREADS, 1, 1};
    PS_GPU_CALL(gpu, cudaLaunchKernel, gpu->kernels[kernel], grid, block, parameters, 0,
                gpu->compute);
}
