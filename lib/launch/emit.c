#include "launch/emit.h"

/* A scheduler must be told how many cores a role takes. */
enum { WORKER_THREADS = 4, SERVER_THREADS = 2 };

int ps_emit_check(const struct ps_deployment *d, const struct ps_emit_config *config,
                  struct ps_error *err)
{
    const struct ps_job_options *o = &d->options;
    bool has_data = o->train.count > 0 || o->records > 0;
    if (config->worker_command && !*config->worker_command)
        return ps_fail_usage(err, "--worker-command is empty");
    if (!has_data && !o->dir)
        return ps_fail_usage(err, "a new job needs --train");
    if (!o->model && !o->init && !config->worker_command && (!o->dir || o->records))
        return ps_fail_usage(err, "a new job needs --model, or --worker-command for your own");
    /* A resume's options are complete only with those in the run folder. */
    if (has_data && (o->model || !o->dir) && ps_job_options_check(o, err) < 0)
        return -1;
    return ps_local_config_check(d->config, err) < 0 ? -1 : ps_deployment_refuse_input(d, err);
}

int ps_emit_prepare(struct ps_local_config *settled, struct ps_deployment *d,
                    const struct ps_emit_config *config, struct ps_error *err)
{
    *settled = *d->config;
    d->config = settled;
    if (!settled->thread_count)
        settled->thread_count = WORKER_THREADS;
    if (!settled->server_thread_count)
        settled->server_thread_count = SERVER_THREADS;
    /* A task sees only the GPUs that it was given, numbered from 0. */
    for (size_t i = 0; i < d->gpu_count; i++) {
        settled->device =
            i ? ps_arena_print(d->arena, err, "%s,%zu", settled->device, i) : "cuda:0";
        if (!settled->device)
            return -1;
    }
    return ps_emit_check(d, config, err);
}
