/* What schedulers put in the environment. */
#include "bench.h"
#include "launch/cluster_resolver.h"
#include "target.h"

static void check_placement(const struct ps_resolved_task *p)
{
    struct ps_address_parts parts;
    struct ps_error err;
    FUZZ_REQUIRE(p->role < PS_ROLE_COUNT);
    if (*p->first.text)
        fuzz_must(ps_address_split(&parts, p->first.text, &err), &err);
    if (*p->own.text)
        fuzz_must(ps_address_split(&parts, p->own.text, &err), &err);
}

int fuzz_tf_config(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_resolved_task placement;
    int result = ps_cluster_resolver_read_tf_config(&placement,
                                                    fuzz_cut_text(&input, FUZZ_BREAK, &arena), err);
    if (result == 0)
        check_placement(&placement);
    ps_arena_free(&arena);
    return result;
}

/* A byte for the job's servers and side-car, and then a line for each variable; `-` is unset. */
int fuzz_slurm(struct ps_span input, struct ps_error *err)
{
    struct ps_cursor in = {input};
    struct ps_arena arena = {0};
    struct ps_slurm_variables v;
    struct ps_resolved_task placement;
    const char **values[] = {&v.procid, &v.localid, &v.ntasks,        &v.cpus_per_task,
                             &v.job_id, &v.step_id, &v.step_nodelist, &v.job_nodelist};
    uint8_t job = ps_get_u8(&in);
    for (size_t i = 0; i < PS_COUNT_OF(values); i++) {
        const char *line = fuzz_cut_text(&in.rest, "\n", &arena);
        *values[i] = strcmp(line, "-") == 0 ? NULL : line;
    }
    int result = ps_cluster_resolver_read_slurm(&placement, &v, 1 + job % 4U, job & 4, err);
    if (result == 0)
        check_placement(&placement);
    ps_arena_free(&arena);
    return result;
}
