/* Creates, configures and frees a session, and runs its background thread. */
#include "api/session.h"

#include "api/locale_and_env.h"
#include "runtime/tensor_declaration.h"

#include <signal.h>
#include <stdlib.h>

enum { TIMEOUT_MS = 60000 };

static int prepare(void *context, const struct ps_job *job, struct ps_error *err)
{
    struct ps_session *s = context;
    s->job = job;
    s->job_count++;
    if (job && job->options.stream)
        return ps_fail(err, "a job with --stream takes only ps-work");
    if (job && ps_layout_check_same(&job->layout, &s->layout, err) < 0)
        return ps_fail_prefix(err, "the job at %s is not this worker's", s->address);
    return 0;
}

static void wake(void *context)
{
    const struct ps_session *s = context;
    ps_loop_wake(s->wire.loop);
}

static int open_session(struct ps_session *s, const char *address, const char *key_file,
                        struct ps_error *err)
{
    ps_role_process_name(s->name);
    s->arithmetic = "a program on libps";
    s->wait_ms = 600000;
    if (!address)
        return ps_fail_usage(err, "the address is NULL");
    s->address = ps_arena_print(&s->arena, err, "%s", address);
    if (!s->address || ps_address_split(&(struct ps_address_parts){0}, address, err) < 0 ||
        ps_shared_key_load(&s->key, key_file, &ps_log_null, err) < 0 ||
        ps_tcp_transport_open(&s->wire, &s->key, err) < 0)
        return -1;
    return ps_dataset_client_open(
        &s->dataset_client,
        (struct ps_blocking_client_config){&s->key, s->address, 0, &s->is_cancelled}, err);
}

struct ps_session *ps_session_new(const char *address, const char *key_file, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    struct ps_session *s = ps_allocate(1, sizeof *s, err);
    if (!s)
        return NULL;
    ps_task_channel_open(&s->task_channel,
                         (struct ps_task_channel_config){
                             .prepare = prepare, .context = s, .wake = wake, .waker = s});
    if (open_session(s, address, key_file, err) == 0)
        return s;
    ps_session_free(s);
    return NULL;
}

void ps_session_free(struct ps_session *s)
{
    if (!s)
        return;
    /* A last report may still be on its way. */
    ps_task_channel_await_sent(&s->task_channel);
    s->is_cancelled = true;
    if (s->thread.run)
        wake(s);
    ps_thread_join(&s->thread);
    ps_worker_free(s->worker);
    ps_tcp_transport_close(&s->wire);
    ps_session_drop_data(s);
    ps_dataset_client_close(&s->dataset_client);
    ps_session_free_initial_values(s);
    for (size_t t = 0; t < s->layout.table_count; t++)
        ps_sparse_gradient_sum_free(&s->tables[t].gradient);
    ps_sparse_gradient_sum_free(&s->distinct);
    ps_task_channel_close(&s->task_channel);
    free(s->records);
    ps_arena_free(&s->arena);
    ps_shared_key_free(&s->key);
    free(s);
}

int ps_session_configure(struct ps_session *s, const char *name, const char *value,
                         struct ps_error *err)
{
    static const struct ps_option options[] = {
        {"wait", PS_OPTION_DURATION, offsetof(struct ps_session, wait_ms), .low = 1},
        {"seal", PS_OPTION_CHOICE, offsetof(struct ps_session, key.seal), PS_SEALS},
        {"arithmetic", PS_OPTION_TEXT, offsetof(struct ps_session, arithmetic)},
        {0},
    };
    err = PS_ERROR_OR_SPARE(err);
    if (!s || !name || !value || s->has_started)
        return ps_fail_usage(
            err, "ps_session_configure needs a session before its first lease, a name and a value");
    const struct ps_option *option = ps_option_find(options, name);
    if (!option)
        return ps_fail_usage(err, "a session has no option `%s`; it has wait, seal and arithmetic",
                             name);
    const char *copy = ps_arena_print(&s->arena, err, "%s", value);
    double wait_ms = s->wait_ms;
    enum ps_seal seal = s->key.seal;
    locale_t before = ps_c_locale_enter();
    int result = copy ? ps_option_set(option, s, &s->arena, copy, err) : -1;
    ps_c_locale_leave(before);
    if (result == 0)
        return 0;
    s->wait_ms = wait_ms;
    s->key.seal = seal;
    return ps_fail_prefix(err, "%s", name);
}

static int declare(struct ps_session *s, struct ps_error *err)
{
    struct ps_blocking_client client;
    struct ps_blocking_client_config config = {&s->key, s->address, PS_MIN(s->wait_ms, TIMEOUT_MS),
                                               &s->is_cancelled};
    int result = ps_blocking_client_open(&client, config, err);
    if (result == 0)
        result = ps_declaration_offer(&client, s->wait_ms, ps_session_write_declaration, s, err);
    ps_blocking_client_close(&client);
    ps_session_free_initial_values(s);
    return result;
}

static void work(struct ps_session *s)
{
    ps_tcp_transport_set_body_target(&s->wire, ps_worker_body_target, s->worker);
    while (ps_worker_outcome(s->worker)->kind == PS_RUNNING && !s->is_cancelled) {
        struct ps_input input;
        if (ps_tcp_transport_next(&s->wire, &input) == PS_TCP_INPUT)
            ps_worker_step(s->worker, &input);
        else
            ps_task_channel_collect(&s->task_channel, s->worker, input.now_ms,
                                    &(struct ps_worker_result){0}, &(uint64_t){0});
        ps_task_channel_note_sent(&s->task_channel, s->worker);
    }
    s->ending = *ps_worker_outcome(s->worker);
    ps_tcp_transport_set_body_target(&s->wire, NULL, NULL);
    ps_loop_shutdown(s->wire.loop);
}

static void run_background(void *context)
{
    struct ps_session *s = context;
    struct ps_coordinator_client_config config = {
        s->address,   PS_ROLE_WORKER,          s->name, s->arithmetic, s->wait_ms,
        &ps_log_null, .wants_final_pull = true};
    locale_t before = ps_c_locale_enter();
    s->ending.kind = PS_ROLE_FAILED;
    if (declare(s, &s->ending.error) == 0)
        s->worker = ps_worker_new(ps_task_channel_callbacks(&s->task_channel, s->wire.transport),
                                  config, &s->ending.error);
    if (s->worker)
        work(s);
    ps_c_locale_leave(before);
    ps_task_channel_end(&s->task_channel);
}

int ps_session_start(struct ps_session *s, struct ps_error *err)
{
    if (s->has_started)
        return 0;
    if (s->layout.tensor_count == 0)
        return ps_fail_usage(err,
                             "a session must declare at least one tensor before its first lease");
    s->is_pushed = ps_arena_allocate(&s->arena, s->layout.tensor_count, sizeof *s->is_pushed, err);
    if (!s->is_pushed)
        return -1;
    /* The program's signals are for its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    s->has_started = ps_thread_start(&s->thread, run_background, s, err) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return s->has_started ? 0 : -1;
}
