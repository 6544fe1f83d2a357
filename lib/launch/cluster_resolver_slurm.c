/* A task's role and server 0's address, from Slurm's variables. */
#include "launch/cluster_resolver.h"

#include "base/text.h"
#include "launch/host_list.h"

/* Below the ports that Linux and Kubernetes hand out. */
enum { FIRST_PORT = 20000, PORT_COUNT = 10000, PORTS_OF_JOB = 97 };

static int read_number(uint64_t *number, const char *name, const char *text, struct ps_error *err)
{
    if (!text || (ps_text_to_u64(text, number) && *number <= UINT32_MAX))
        return 0;
    return ps_fail_usage(err, "SLURM_%s: expected a number, not `%.40s`", name, text);
}

static int find_first_server(struct ps_address *address, const struct ps_slurm_variables *v,
                             struct ps_error *err)
{
    uint64_t job = 0, step = 0;
    const char *list = v->step_nodelist ? v->step_nodelist : v->job_nodelist;
    if (read_number(&job, "JOB_ID", v->job_id, err) < 0 ||
        read_number(&step, "STEP_ID", v->step_id, err) < 0)
        return -1;
    if (!list)
        return 0;
    struct ps_arena arena = {0};
    struct ps_texts hosts = {0};
    int result = ps_host_list_expand(&hosts, &arena, list, err);
    if (result == 0)
        *address = ps_address_join(
            hosts.items[0], (unsigned)(FIRST_PORT + (job * PORTS_OF_JOB + step) % PORT_COUNT));
    else
        ps_error_prefix(err, "SLURM_%s_NODELIST", v->step_nodelist ? "STEP" : "JOB");
    ps_arena_free(&arena);
    return result;
}

int ps_cluster_resolver_read_slurm(struct ps_resolved_task *p, const struct ps_slurm_variables *v,
                                   size_t server_count, bool has_evaluator, struct ps_error *err)
{
    uint64_t rank = 0, local_rank = 0, count = 1, cores = 0;
    *p = (struct ps_resolved_task){.is_alone = true};
    if (read_number(&rank, "PROCID", v->procid, err) < 0 ||
        read_number(&local_rank, "LOCALID", v->localid, err) < 0 ||
        read_number(&count, "NTASKS", v->ntasks, err) < 0 ||
        read_number(&cores, "CPUS_PER_TASK", v->cpus_per_task, err) < 0)
        return -1;
    if (rank >= count)
        return ps_fail_usage(err, "SLURM_PROCID is %ju, and SLURM_NTASKS is %s", (uintmax_t)rank,
                             v->ntasks ? v->ntasks : "not set");
    if (count == 1)
        return 0;
    size_t other_count = has_evaluator ? server_count + 1 : server_count;
    if (count <= other_count)
        return ps_fail_usage(err, "%ju tasks leave no worker, with --servers %zu%s",
                             (uintmax_t)count, server_count, has_evaluator ? " --evaluator" : "");
    *p = (struct ps_resolved_task){
        .role = has_evaluator && rank == count - 1 ? PS_ROLE_EVALUATOR : PS_ROLE_WORKER,
        .server_count = server_count,
        .worker_count = count - other_count,
        .has_evaluator = has_evaluator,
        .local_index = local_rank,
        .thread_count = cores,
    };
    if (rank < server_count)
        p->role = rank == 0 ? PS_ROLE_CHIEF : PS_ROLE_SERVER;
    return find_first_server(&p->first, v, err);
}
