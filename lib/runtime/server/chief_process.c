/* The process of server 0. Its main thread runs the coordinator, and connects it to the threads
 * that may block: the checkpointer, the parameter server, the data service and a stream's reader.
 */
#include "runtime/server/server_process.h"

#include "checkpoint/retention.h"
#include "monitor/past_events.h"
#include "os/clock.h"
#include "os/signals.h"
#include "rpc/remote_shards.h"
#include "runtime/data_service.h"
#include "runtime/server/checkpoint_service.h"
#include "runtime/server/checkpointer.h"
#include "runtime/server/event_log.h"
#include "runtime/server/server_thread.h"
#include "runtime/server/status_publisher.h"
#include "runtime/tensor_declaration.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { NAMED_RECORDS_MAX = 16 };

struct chief {
    struct ps_role_process process;
    struct ps_remote_shards remote; /* belongs to the data service's thread, once that runs */
    struct ps_setup setup;
    struct ps_event_log event_log;
    struct ps_server_thread server;
    struct ps_data_service data_service;
    struct ps_checkpoint_service checkpoint_service;
    struct ps_status_publisher *publisher;
    struct ps_coordinator *coordinator;
    const struct ps_server_process_config *config;

    /* A checkpoint is regular if --checkpoint-every, the job's end or a user asked for it, and
     * else only interim (see checkpoint/retention.h). */
    double regular_at_ms;       /* when the last regular checkpoint, or the job, began */
    uint64_t requested_version; /* the first checkpoint from here on is regular; 0 for none */

    /* A save or a restore, on a background thread. */
    struct ps_checkpointer checkpointer;
    struct ps_async_task checkpoint_task;
    atomic_bool is_cancelled;
    bool is_busy, is_saving, is_interim, has_failed;
    const struct ps_cluster *cluster;
    struct ps_training_state position;
    struct ps_error failure;
};

/* Whether a checkpoint of that version satisfies the pending request. If so, clears the request. */
static bool meets_request(struct chief *c, uint64_t version)
{
    if (c->requested_version == 0 || version < c->requested_version)
        return false;
    c->requested_version = 0;
    return true;
}

static bool is_checkpoint_due(const struct chief *c, const struct ps_training_state *position)
{
    const struct ps_job *job = &c->setup.job;
    struct ps_interval every = job->options.checkpoint_every;
    return (every.steps && position->version % every.steps == 0) ||
           (every.ms > 0 && ps_clock_ms() - c->regular_at_ms >= every.ms) ||
           ps_early_stopping_has_stopped(&position->early_stopping, &job->options) ||
           position->version == job->step_plan.planned_count;
}

/* The checkpoint that is wanted may be there already, as an interim one. */
static void keep_if_wanted(struct chief *c, uint64_t saved_version)
{
    struct ps_error err;
    if (meets_request(c, saved_version) &&
        ps_run_folder_make_regular(c->setup.dir.folder, saved_version, &err) < 0)
        ps_log_printf(c->process.log, PS_LOG_WARNING, "%s", err.text);
}

static void note_save_request(void *context, uint64_t version)
{
    struct chief *c = context;
    struct ps_job_summary summary;
    ps_coordinator_summarise(c->coordinator, &summary);
    c->requested_version = PS_MIN(version, summary.position.version);
    keep_if_wanted(c, summary.saved_version);
}

static void handle_event(void *context, const struct ps_job_event *event)
{
    struct chief *c = context;
    struct ps_job_summary summary;
    ps_coordinator_summarise(c->coordinator, &summary);
    if (event->kind == PS_EVENT_RUNNING ||
        (event->kind == PS_EVENT_STEP && event->metrics->record_count > 0))
        c->checkpointer.trained_version = event->version;
    if (event->kind == PS_EVENT_BEST || event->kind == PS_EVENT_PLATEAU)
        note_save_request(c, event->version);
    if (event->kind == PS_EVENT_CHECKPOINT)
        keep_if_wanted(c, event->version);
    if (c->setup.ingest)
        ps_stream_ingest_note(c->setup.ingest, event, &summary.position);
    ps_event_log_note(&c->event_log, event, &summary);
    ps_checkpoint_service_note(&c->checkpoint_service, event);
    ps_status_publisher_note(c->publisher, event);
}

static void begin_restore(void *context, const struct ps_cluster *cluster)
{
    struct chief *c = context;
    c->is_busy = true;
    c->is_saving = false;
    c->cluster = cluster;
    ps_async_task_start(&c->checkpoint_task);
}

static void begin_save(void *context, const struct ps_cluster *cluster,
                       const struct ps_training_state *position)
{
    struct chief *c = context;
    c->is_busy = c->is_saving = true;
    c->cluster = cluster;
    c->position = *position;
    bool is_requested = meets_request(c, position->version);
    c->is_interim = !is_requested && !is_checkpoint_due(c, position);
    if (!c->is_interim)
        c->regular_at_ms = ps_clock_ms();
    ps_async_task_start(&c->checkpoint_task);
}

static void run_checkpoint_task(void *context)
{
    struct chief *c = context;
    ps_thread_lower_priority();
    int result = c->is_saving ? ps_checkpointer_save(&c->checkpointer, c->cluster, &c->position,
                                                     c->is_interim, &c->failure)
                              : ps_checkpointer_restore(&c->checkpointer, c->cluster, &c->position,
                                                        &c->failure);
    c->has_failed = result < 0;
    if (!c->is_saving && !c->has_failed && c->setup.job.options.evaluator)
        c->position.has_sidecar_result =
            ps_past_has_sidecar_result(c->setup.dir.folder, c->position.version);
}

static void wake(void *context)
{
    const struct chief *c = context;
    ps_loop_wake(c->process.tcp.loop);
}

static void name_records(void *context, uint64_t batch, struct ps_error *text)
{
    const struct chief *c = context;
    const struct ps_job *job = &c->setup.job;
    uint64_t epoch = batch / job->step_plan.epoch_batches,
             position = batch % job->step_plan.epoch_batches;
    ps_error_append(text, "batch %ju of epoch %ju", (uintmax_t)position + 1, (uintmax_t)epoch + 1);
    size_t count;
    uint64_t *records = ps_setup_list_records(&c->setup, batch, &count);
    for (size_t i = 0; i < PS_MIN(count, NAMED_RECORDS_MAX); i++)
        ps_error_append(text, "%s%ju", i ? ", " : ": records ", (uintmax_t)records[i]);
    if (count > NAMED_RECORDS_MAX)
        ps_error_append(text, " and %zu more", count - NAMED_RECORDS_MAX);
    free(records);
}

static void handle_wake(struct chief *c)
{
    for (int number = ps_signals_next(c->process.signals); number != 0;
         number = ps_signals_next(c->process.signals)) {
        if (number == SIGUSR1) {
            note_save_request(c, UINT64_MAX);
            ps_coordinator_request_checkpoint(c->coordinator);
        }
        if (!ps_signal_means_stop(number))
            continue;
        ps_notifier_send_stopping(c->process.notifier, &c->checkpoint_task.thread.handle);
        ps_coordinator_stop(c->coordinator, number);
    }
    if (atomic_exchange(&c->checkpoint_service.wants_save, false))
        ps_coordinator_request_checkpoint(c->coordinator);
    if (c->server.failure)
        ps_coordinator_fail(c->coordinator, c->server.failure);
    if (!ps_async_task_poll(&c->checkpoint_task))
        return;
    c->is_busy = false;
    const struct ps_error *failure = c->has_failed ? &c->failure : NULL;
    if (c->is_saving)
        ps_coordinator_saved(c->coordinator, failure);
    else
        ps_coordinator_restored(c->coordinator, &c->position, failure);
}

static void coordinate(struct chief *c)
{
    while (ps_coordinator_outcome(c->coordinator)->kind == PS_RUNNING) {
        struct ps_input input;
        enum ps_tcp_transport_event event = ps_tcp_transport_next(&c->process.tcp, &input);
        ps_coordinator_note_time(c->coordinator, input.now_ms);
        if (event == PS_TCP_INPUT)
            ps_status_publisher_step(c->publisher, &input);
        else if (event == PS_TCP_WOKEN)
            handle_wake(c);
        else if (ps_role_process_log_refusal(&c->process, &input))
            ps_event_log_note_refusal(&c->event_log, input.address, input.cause->text);
        if (event == PS_TCP_WOKEN || input.kind == PS_INPUT_TICK)
            ps_hooks_advance(c->event_log.hooks);
        if (c->setup.ingest && event == PS_TCP_WOKEN)
            ps_stream_ingest_update_coordinator(c->setup.ingest, c->coordinator, c->is_busy);
        if (c->event_log.has_failed)
            ps_coordinator_fail(c->coordinator, &c->event_log.failure);
    }
}

static int await_declaration(void *context, struct ps_error *err)
{
    struct chief *c = context;
    if (ps_role_process_begin(&c->process, c->config->address_file, err) < 0)
        return -1;
    ps_log_printf(c->config->log, PS_LOG_NOTE,
                  "there is no --model: waiting on %s for a worker to declare its tensors",
                  c->process.bound.text);
    return ps_declaration_await(&c->process, c->setup.dir.folder, c->config->wait_ms, err);
}

static int open_job(struct chief *c, const struct ps_settings *flags, struct ps_error *err)
{
    const struct ps_server_process_config *config = c->config;
    c->remote = (struct ps_remote_shards){{.key = config->key,
                                           .timeout_ms = fmin(config->wait_ms, PS_FETCH_TIMEOUT_MS),
                                           .is_cancelled = &c->is_cancelled},
                                          config->log,
                                          config->wait_ms};
    struct ps_shard_supplier supplier = ps_remote_shards_supplier(&c->remote);
    if (ps_role_process_open(&c->process, config->key, config->log, config->listen, err) < 0)
        return -1;
    struct ps_setup_config setup = {.flags = flags,
                                    .supplier = &supplier,
                                    .log = c->process.log,
                                    .await_declaration = await_declaration,
                                    .context = c,
                                    .wait_ms = config->wait_ms};
    if (ps_setup_open(&c->setup, setup, err) < 0)
        return -1;
    return ps_event_log_open(&c->event_log, &c->setup, c->process.log, config->hooks, err);
}

static int start_threads(struct chief *c, struct ps_error *err)
{
    c->regular_at_ms = ps_clock_ms();
    c->checkpointer.setup = &c->setup;
    c->checkpointer.config =
        (struct ps_blocking_client_config){c->config->key, c->server.address.text,
                                           ps_job_peer_timeout_ms(&c->setup.job), &c->is_cancelled};
    c->checkpoint_service.run = c->setup.dir.folder;
    c->checkpoint_service.coordinator_loop = c->process.tcp.loop;
    c->data_service = (struct ps_data_service){.context = &c->checkpoint_service,
                                               .answer = ps_checkpoint_service_answer,
                                               .forget = ps_checkpoint_service_forget};
    memcpy(c->data_service.data, c->setup.data, sizeof c->setup.data);
    if (ps_async_task_open(&c->checkpoint_task, run_checkpoint_task, wake, c, err) < 0 ||
        (c->setup.ingest &&
         ps_stream_ingest_start(c->setup.ingest, c->process.tcp.loop, err) < 0) ||
        ps_server_thread_start(&c->server, &c->process, c->config->thread_count, err) < 0)
        return -1;
    return ps_data_service_start(&c->data_service, &c->process, err);
}

static int start(struct chief *c, struct ps_error *err)
{
    struct ps_job *job = &c->setup.job;
    struct ps_coordinator_callbacks callbacks = {.transport = c->process.tcp.transport,
                                                 .context = c,
                                                 .report = handle_event,
                                                 .restore = begin_restore,
                                                 .save = begin_save,
                                                 .name_records = name_records};
    c->coordinator =
        ps_coordinator_new(callbacks, job, ps_unique_number(), c->config->wait_ms, err);
    bool has_begun = c->process.signals >= 0; /* to await a declaration */
    if (!c->coordinator ||
        (!has_begun && ps_role_process_begin(&c->process, c->config->address_file, err) < 0))
        return -1;
    struct ps_status_publisher_config publisher = {c->coordinator, &c->setup, &c->process,
                                                   .note_save_request = note_save_request,
                                                   .context = c};
    c->publisher = ps_status_publisher_new(publisher, err);
    if (!c->publisher || start_threads(c, err) < 0)
        return -1;
    if (*c->setup.warning.text)
        handle_event(c, &(struct ps_job_event){PS_EVENT_FAULT, .who = "server 0",
                                               .text = c->setup.warning.text});
    for (size_t i = 0; i < c->setup.data_warnings.count; i++)
        handle_event(
            c, &(struct ps_job_event){PS_EVENT_WARNING, .text = c->setup.data_warnings.items[i]});
    struct ps_error length = {.text = "a stream"};
    if (!c->setup.ingest)
        ps_error_set(&length, PS_ERROR_FAILED, "%ju records, %ju steps",
                     (uintmax_t)job->step_plan.record_count,
                     (uintmax_t)job->step_plan.version_count);
    ps_log_printf(c->process.log, PS_LOG_NOTE,
                  "%s: %zu weights, %s; run folder %s; listening on %s", job->model_name,
                  job->layout.count, length.text, c->setup.run, c->process.bound.text);
    return 0;
}

struct ps_outcome ps_chief_process_run(struct ps_server_process_config config,
                                       const struct ps_settings *flags,
                                       struct ps_job_summary *summary, char **run)
{
    struct ps_outcome ending = {PS_ROLE_FAILED};
    struct chief c = {.config = &config,
                      .setup.dir = ps_run_folder_unclaimed(NULL),
                      .event_log.file = PS_FILE_CLOSED,
                      .event_log.tensorboard.file = PS_FILE_CLOSED};
    *run = NULL;
    bool has_started = open_job(&c, flags, &ending.error) == 0;
    if (has_started && start(&c, &ending.error) == 0) {
        coordinate(&c);
        ending = *ps_coordinator_outcome(c.coordinator);
        ps_status_publisher_summarise(c.publisher, summary);
        if (ending.kind == PS_JOB_DONE && !summary->is_stop_requested &&
            ps_checkpointer_prune(&c.setup, &summary->position, c.checkpointer.trained_version + 1,
                                  &ending.error) < 0)
            ending.kind = PS_ROLE_FAILED;
        ps_event_log_note_end(&c.event_log, &ending, summary);
        if (c.event_log.has_failed && ending.kind == PS_JOB_DONE)
            ending = (struct ps_outcome){PS_ROLE_FAILED, .error = c.event_log.failure};
        ps_status_publisher_note_end(c.publisher, &ending, summary);
        const char *path =
            ps_run_folder_current_path(&c.setup.dir, &c.setup.job.arena, &(struct ps_error){0});
        *run = path ? strdup(path) : NULL;
    } else if (has_started) {
        ps_event_log_note_end(&c.event_log, &ending, &c.setup.initial);
    }
    if (has_started && ending.kind == PS_ROLE_FAILED &&
        ps_exit_status(&ending.error) != PS_EXIT_UNAVAILABLE)
        ps_setup_forget_job(&c.setup);
    if (c.process.stop_signal) /* while it awaited a declaration */
        ending = (struct ps_outcome){PS_ROLE_STOPPED, c.process.stop_signal};
    c.is_cancelled = true;
    ps_async_task_close(&c.checkpoint_task);
    ps_status_publisher_free(c.publisher);
    ps_server_thread_close(&c.server);
    ps_data_service_close(&c.data_service, &c.process);
    ps_checkpoint_service_free(&c.checkpoint_service);
    ps_stream_ingest_close(c.setup.ingest); /* before the loop that it wakes */
    c.setup.ingest = NULL;
    ps_role_process_close(&c.process);
    ps_coordinator_free(c.coordinator);
    ps_event_log_close(&c.event_log);
    ps_setup_close(&c.setup);
    ps_remote_shards_close(&c.remote);
    return ending;
}
