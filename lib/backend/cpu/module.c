/* The entry point of the loadable module cpu.so: the CPU runner behind struct ps_backend.
 *
 * It is a module so that a parameter server never loads OpenBLAS. */
#include "backend/cpu/runner.h"
#include "backend/cpu/schedule.h"

#include <cblas.h>
#include <stdio.h>

/* Raise it whenever a kernel's bits change. */
enum { KERNELS_REVISION = 2 };

static int describe(const char *device, struct ps_fingerprint *fingerprint, struct ps_error *err)
{
    const struct ps_cpu_isa *isa = ps_cpu_isa_select(err);
    if (!isa)
        return -1;
    fingerprint->has_bf16 = ps_cpu_isa_has_bf16(isa);
    char release[64] = "";
    sscanf(openblas_get_config(), "OpenBLAS %63s", release);
    snprintf(fingerprint->text, sizeof fingerprint->text,
             "cpu %s, pskit " PS_VERSION ", kernels %d, OpenBLAS %s %s", isa->name,
             KERNELS_REVISION, release, openblas_get_corename());
    return 0;
}

static void *open_runner(const struct ps_graph *graph, struct ps_run_config config,
                         struct ps_error *err)
{
    const struct ps_cpu_isa *isa = ps_cpu_isa_select(err);
    return isa ? ps_cpu_runner_open(isa, graph, config, err) : NULL;
}

static int measure(const struct ps_graph *graph, struct ps_run_config config, size_t *size,
                   struct ps_error *err)
{
    const struct ps_cpu_isa *isa = ps_cpu_isa_select(err);
    struct ps_arena arena = {0};
    struct ps_cpu_schedule schedule = {0};
    int result = isa ? ps_cpu_schedule_make(&schedule, &arena, isa, graph, config, err) : -1;
    *size = schedule.common_size + config.thread_count * schedule.thread_size;
    ps_arena_free(&arena);
    return result;
}

const struct ps_backend ps_cpu_backend = {.describe = describe,
                                          .open = open_runner,
                                          .run = ps_cpu_runner_run,
                                          .close = ps_cpu_runner_close,
                                          .measure = measure};
