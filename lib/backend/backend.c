#include "backend/backend.h"

#include "backend/cpu_features.h"
#include "backend/ref/ref.h"
#include "os/install_paths.h"

#include <stdlib.h>
#include <string.h>

static int refuse_name(const char *device, struct ps_error *err)
{
    return ps_fail_usage(err, "--device: expected cpu, ref, cuda or such as cuda:0,1, not `%s`",
                         device);
}

int ps_gpu_list_parse(struct ps_gpu_list *list, const char *device, struct ps_error *err)
{
    *list = (struct ps_gpu_list){0};
    const char *rest = "0";
    if (strncmp(device, "cuda:", strlen("cuda:")) == 0)
        rest = device + strlen("cuda:");
    else if (strcmp(device, "cuda") != 0)
        return refuse_name(device, err);
    list->wraps = *rest == '%';
    if (list->wraps)
        rest++;
    for (;; rest++) {
        size_t length = strspn(rest, "0123456789");
        if (length == 0 || length > 6 || (rest[length] && (rest[length] != ',' || list->wraps)))
            return refuse_name(device, err);
        if (list->count == PS_GPUS_MAX)
            return ps_fail_usage(err, "--device: a worker drives at most %d GPUs", PS_GPUS_MAX);
        int number = (int)strtol(rest, NULL, 10);
        for (size_t i = 0; i < list->count; i++)
            if (list->numbers[i] == number)
                return ps_fail_usage(err, "--device %s names GPU %d twice", device, number);
        list->numbers[list->count++] = number;
        rest += length;
        if (!*rest)
            return 0;
    }
}

bool ps_device_is_gpu(const char *device)
{
    return device && strncmp(device, "cuda", strlen("cuda")) == 0;
}

int ps_backend_check_name(const char *device, struct ps_error *err)
{
    if (strcmp(device, "cpu") == 0 || strcmp(device, "ref") == 0)
        return 0;
    return ps_gpu_list_parse(&(struct ps_gpu_list){0}, device, err);
}

static const struct ps_backend *find_cuda(const char *device, struct ps_error *err)
{
    const struct ps_backend *backend = ps_install_load_module("cuda", "ps_cuda_backend", err);
    if (!ps_install_has_module("cuda"))
        ps_error_set(err, PS_ERROR_FAILED,
                     "this pskit has no CUDA back end; configure it --with-cuda, or install the "
                     "package pskit-cuda");
    else if (!backend)
        ps_error_append(err, "; it needs NVIDIA's CUDA runtime, cuBLAS and cuDNN 9");
    if (!backend)
        ps_error_prefix(err, "--device %s", device);
    return backend;
}

/* OpenBLAS picks its kernels by CPU model, and takes a model newer than itself for a Pentium 4.
 * Picking by CPU features also gives all processors of one instruction set the same bits. */
static void choose_blas_kernels(void)
{
#ifdef __x86_64__
    const char *wish = getenv("PS_CPU_ISA");
    bool takes_any = !wish || !*wish || strcmp(wish, "avx512") == 0;
    if (!takes_any && strcmp(wish, "avx2") != 0)
        setenv("OPENBLAS_CORETYPE", "Prescott", 0);
    else if (takes_any && ps_has_avx512())
        setenv("OPENBLAS_CORETYPE", "SkylakeX", 0);
    else if (ps_has_avx2())
        setenv("OPENBLAS_CORETYPE", "Haswell", 0);
#endif
}

const struct ps_backend *ps_backend_find(const char *device, struct ps_error *err)
{
    if (ps_backend_check_name(device, err) < 0)
        return NULL;
    if (strcmp(device, "ref") == 0)
        return &ps_ref_backend;
    if (strcmp(device, "cpu") != 0)
        return find_cuda(device, err);
    /* OpenBLAS starts a thread for each core as it loads, unless this variable says otherwise. */
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    choose_blas_kernels();
    return ps_install_load_module("cpu", "ps_cpu_backend", err);
}
