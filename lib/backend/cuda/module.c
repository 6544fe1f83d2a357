/* The entry point of the loadable module cuda.so: finds the GPUs and NVIDIA's libraries, makes the
 * fingerprint, and offers the CUDA runner as a struct ps_backend. */
#include "backend/cuda/runner.h"
#include "os/install_paths.h"
#include "os/signals.h"

#include <cublas_v2.h>
#include <cudnn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CAPABILITY_MIN = 75 };

#define fail(err, ...) (ps_error_set(err, PS_ERROR_DEVICE, __VA_ARGS__), -1)

static int count_gpus(int *count, struct ps_error *err)
{
    int driver = 0;
    cudaError_t status = cudaGetDeviceCount(count);
    if (status == cudaSuccess && *count > 0)
        return 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0 || status == cudaErrorStubLibrary)
        return fail(err, "there is no NVIDIA driver on this machine, or in this container");
    if (status == cudaErrorInsufficientDriver)
        return fail(err, "the NVIDIA driver is for CUDA %d.%d, and this pskit needs one for %d.%d",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
                    CUDART_VERSION % 1000 / 10);
    if (status == cudaSuccess || status == cudaErrorNoDevice)
        return fail(err, "the NVIDIA driver shows no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES");
    return fail(err, "CUDA cannot start: %s", cudaGetErrorString(status));
}

static int add_gpu(struct ps_cuda_platform *platform, int number, struct ps_error *err)
{
    struct cudaDeviceProp properties;
    cudaError_t status = cudaGetDeviceProperties(&properties, number);
    if (status != cudaSuccess)
        return fail(err, "GPU %d: %s", number, cudaGetErrorString(status));
    properties.name[sizeof platform->model - 1] = '\0';
    if (10 * properties.major + properties.minor < CAPABILITY_MIN)
        return fail(err, "GPU %d (%s) has compute capability %d.%d, and pskit needs 7.5", number,
                    properties.name, properties.major, properties.minor);
    if (*platform->model && strcmp(platform->model, properties.name) != 0)
        return fail(err, "the GPUs differ (%s, %s); give each model a worker of its own",
                    platform->model, properties.name);
    memcpy(platform->model, properties.name, sizeof platform->model);
    platform->capability = 10 * properties.major + properties.minor;
    platform->processor_count = properties.multiProcessorCount;
    return 0;
}

static int find_gpus(struct ps_cuda_platform *platform, struct ps_error *err)
{
    int count = 0;
    if (count_gpus(&count, err) < 0)
        return -1;
    if (platform->gpus.wraps)
        platform->gpus.numbers[0] %= count;
    for (size_t i = 0; i < platform->gpus.count; i++) {
        if (platform->gpus.numbers[i] >= count)
            return fail(err, "there is no GPU %d; the driver shows %d, counted from 0",
                        platform->gpus.numbers[i], count);
        if (add_gpu(platform, platform->gpus.numbers[i], err) < 0)
            return -1;
    }
    return 0;
}

static int probe(struct ps_cuda_platform *platform, const char *device, bool trains,
                 struct ps_error *err)
{
    struct ps_error ignored;
    *platform = (struct ps_cuda_platform){0};
    if (ps_gpu_list_parse(&platform->gpus, device, err) < 0 ||
        ps_cuda_settings_read(&platform->settings, err) < 0)
        return -1;
    if (find_gpus(platform, err) < 0)
        return ps_fail_prefix(err, "--device %s", device);
    if (platform->gpus.count > 1) {
        platform->nccl = ps_install_load_module("nccl", "ps_nccl_module", trains ? err : &ignored);
        if (trains && !platform->nccl)
            return ps_fail_prefix(err, "--device %s", device);
    }
    return 0;
}

static PS_PRINTF(2, 3) void append(struct ps_fingerprint *fingerprint, const char *format, ...)
{
    size_t length = strlen(fingerprint->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fingerprint->text + length, sizeof fingerprint->text - length, format, arguments);
    va_end(arguments);
}

static int describe(const char *device, struct ps_fingerprint *f, struct ps_error *err)
{
    struct ps_cuda_platform platform;
    sigset_t signals = ps_signals_block(); /* the driver starts threads */
    int result = probe(&platform, device, false, err);
    ps_signals_restore(&signals);
    if (result < 0)
        return -1;
    int driver = 0, blas[3] = {0};
    cudaDriverGetVersion(&driver);
    cublasGetProperty(MAJOR_VERSION, &blas[0]);
    cublasGetProperty(MINOR_VERSION, &blas[1]);
    cublasGetProperty(PATCH_LEVEL, &blas[2]);
    *f = (struct ps_fingerprint){.has_bf16 = platform.capability >= 80};
    append(f, "cuda %zu x %s (%d SMs), pskit " PS_VERSION ", CUDA %d on %d", platform.gpus.count,
           platform.model, platform.processor_count, CUDART_VERSION, driver);
    append(f, ", cuDNN %zu, cuBLAS %d.%d.%d", cudnnGetVersion(), blas[0], blas[1], blas[2]);
    if (platform.nccl)
        append(f, ", NCCL %d", platform.nccl->version());
    if (platform.settings.takes_any_engine)
        append(f, ", not deterministic");
    static const char *const overrides[] = {"NVIDIA_TF32_OVERRIDE",
                                            "CUBLAS_EMULATE_SINGLE_PRECISION"};
    for (size_t i = 0; i < PS_COUNT_OF(overrides); i++)
        if (getenv(overrides[i]))
            append(f, ", %s=%.4s", overrides[i], getenv(overrides[i]));
    return 0;
}

static void *open_runner(const struct ps_graph *graph, struct ps_run_config config,
                         struct ps_error *err)
{
    struct ps_cuda_platform platform;
    sigset_t signals = ps_signals_block();
    void *runner = NULL;
    if (probe(&platform, config.device ? config.device : "cuda", graph->has_backward_pass, err) ==
        0)
        runner = ps_cuda_runner_open(&platform, graph, config, err);
    ps_signals_restore(&signals);
    return runner;
}

const struct ps_backend ps_cuda_backend = {.describe = describe,
                                           .open = open_runner,
                                           .run = ps_cuda_runner_run,
                                           .close = ps_cuda_runner_close,
                                           .pin = ps_cuda_runner_pin};
