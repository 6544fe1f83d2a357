#include "backend/backend.h"

#include "backend/features.h"
#include "backend/ref/ref.h"
#include "os/home.h"

#include <stdlib.h>
#include <string.h>

int ps_backend_check_name(const char *device, struct ps_error *err)
{
    if (strcmp(device, "cpu") == 0 || strcmp(device, "ref") == 0)
        return 0;
    if (strncmp(device, "cuda", strlen("cuda")) == 0)
        return ps_fail(err, "--device %s: this pskit has no CUDA back end", device);
    return ps_fail_usage(err, "--device: expected cpu or ref, not `%s`", device);
}

/* OpenBLAS goes by a processor's model, and takes one newer than itself for a Pentium 4. Going by
 * features also gives all processors of one instruction set the same bits. */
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
    /* OpenBLAS starts a thread for each core as it loads, unless it reads this. */
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    choose_blas_kernels();
    return ps_home_module("cpu", "ps_cpu_backend", err);
}

void *ps_pass_locate(const struct ps_pass *pass, const struct ps_value *value)
{
    switch (value->kind) {
    case PS_VALUE_FIELD:
        return (void *)pass->batch.columns[value->place];
    case PS_VALUE_WEIGHT:
        return (void *)(pass->weights + value->place);
    case PS_VALUE_GRADIENT:
        return pass->gradient + value->place;
    case PS_VALUE_NUMBERS:
        return (void *)pass->features.numbers[value->place];
    case PS_VALUE_PICKS:
        return (void *)pass->features.picks[value->place];
    case PS_VALUE_ROWS:
        return (void *)&pass->rows[value->place];
    case PS_VALUE_OUTPUT:
        return pass->outputs[value->place];
    case PS_VALUE_LOSS:
        return pass->losses;
    default:
        return NULL;
    }
}
