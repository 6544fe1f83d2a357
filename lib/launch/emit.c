#include "launch/emit.h"

#include "os/atomic_file.h"

enum { DEFAULT_WORKER_THREADS = 4, DEFAULT_SERVER_THREADS = 2 };

int ps_emit_check(const struct ps_deployment *d, struct ps_error *err)
{
    const struct ps_job_options *o = &d->options;
    bool has_data = o->train.count > 0 || o->records > 0;
    if (!has_data && !o->dir)
        return ps_fail_usage(err, "a new job needs --train");
    if (!o->model && !o->init && !d->worker_command && (!o->dir || o->records))
        return ps_fail_usage(err, "a new job needs --model, or --worker-command for your own");
    /* The options of a resumed job are complete only with those saved in the run folder. */
    if (has_data && (o->model || !o->dir) && ps_job_options_check(o, err) < 0)
        return -1;
    if (ps_deployment_check_server_options(d, err) < 0)
        return -1;
    return ps_deployment_refuse_piped_inputs(d, err);
}

int ps_emit_prepare(struct ps_deployment *d, struct ps_error *err)
{
    struct ps_role_options *options = &d->role_options;
    if (options->thread_count == 0)
        options->thread_count = DEFAULT_WORKER_THREADS;
    if (options->server_thread_count == 0)
        options->server_thread_count = DEFAULT_SERVER_THREADS;
    /* A task sees only the GPUs that it was given, numbered from 0. */
    for (size_t i = 0; i < d->gpu_count; i++) {
        options->device =
            i ? ps_arena_print(d->arena, err, "%s,%zu", options->device, i) : "cuda:0";
        if (!options->device)
            return -1;
    }
    return ps_emit_check(d, err);
}

int ps_emit_write(const struct ps_deployment *d, const struct ps_buffer *text, struct ps_error *err)
{
    struct ps_atomic_file output;
    if (ps_buffer_check(text, err) < 0 || ps_atomic_file_open(&output, d->output, false, err) < 0)
        return -1;
    return ps_atomic_file_close(&output, ps_file_write(&output.file, text->data, text->size, err),
                                err);
}
