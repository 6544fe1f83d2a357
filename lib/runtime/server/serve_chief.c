#include "runtime/server/serve.h"

#include "checkpoint/retention.h"
#include "monitor/past_events.h"
#include "os/clock.h"
#include "os/signals.h"
#include "rpc/remote_shards.h"
#include "runtime/server/checkpoint_policy.h"
#include "runtime/server/checkpointer.h"
#include "runtime/server/event_log.h"
#include "runtime/server/service_threads.h"
#include "runtime/server/status_publisher.h"
#include "runtime/tensor_declaration.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { NAMED_RECORDS_MAX = 16 };

struct head {
    struct ps_role_process station;
    struct ps_remote remote; /* the depot's thread has it, once that runs */
    struct ps_setup setup;
    struct ps_event_log event_log;
    struct ps_service_threads service_threads;
    struct ps_status_publisher *status_publisher;
    struct ps_coordinator *coordinator;
    const struct ps_serve_config *config;
    int stop_signal;  /* that came before there was a job */
    bool has_started; /* as the journal says */
    struct ps_save_plan save_plan;

    /* The keeper's errand. */
    struct ps_checkpointer checkpointer;
    struct ps_errand errand;
    atomic_bool is_cancelled;
    _Atomic uint64_t trained_version;
    bool is_busy, is_saving, is_interim, has_failed;
    const struct ps_cluster *cluster;
    struct ps_position position;
    struct ps_error failure;
};

/* The checkpoint that is wanted may be there already, as an interim one. */
static void keep_if_wanted(struct head *h, uint64_t saved_version)
{
    struct ps_error err;
    if (ps_save_plan_meets_request(&h->save_plan, saved_version) &&
        ps_run_make_regular(h->setup.held.folder, saved_version, &err) < 0)
        ps_log_say(h->station.log, PS_LOG_WARNING, "%s", err.text);
}

static void note_save_request(void *context, uint64_t version)
{
    struct head *h = context;
    struct ps_summary summary;
    ps_coordinator_summarise(h->coordinator, &summary);
    h->save_plan.requested_version = PS_MIN(version, summary.position.version);
    keep_if_wanted(h, summary.saved_version);
}

static void report(void *context, const struct ps_event *event)
{
    struct head *h = context;
    struct ps_summary summary;
    ps_coordinator_summarise(h->coordinator, &summary);
    if (event->kind == PS_EVENT_RUNNING ||
        (event->kind == PS_EVENT_STEP && event->metrics->record_count > 0))
        h->trained_version = event->version;
    if (event->kind == PS_EVENT_BEST || event->kind == PS_EVENT_PLATEAU)
        note_save_request(h, event->version);
    if (event->kind == PS_EVENT_CHECKPOINT)
        keep_if_wanted(h, event->version);
    if (h->setup.ingest)
        ps_ingest_note(h->setup.ingest, event, &summary.position);
    ps_event_log_note(&h->event_log, event, &summary);
    ps_checkpoint_service_note(&h->service_threads.checkpoint_service, event);
    ps_status_publisher_note(h->status_publisher, event);
}

static void begin_restore(void *context, const struct ps_cluster *cluster)
{
    struct head *h = context;
    h->is_busy = true;
    h->is_saving = false;
    h->cluster = cluster;
    ps_errand_begin(&h->errand);
}

static void begin_save(void *context, const struct ps_cluster *cluster,
                       const struct ps_position *position)
{
    struct head *h = context;
    h->is_busy = h->is_saving = true;
    h->cluster = cluster;
    h->position = *position;
    h->is_interim = !ps_save_plan_take(&h->save_plan, &h->setup.job, position, ps_clock_ms());
    ps_errand_begin(&h->errand);
}

static void run_errand(void *context)
{
    struct head *h = context;
    ps_thread_stand_back();
    h->has_failed = (h->is_saving ? ps_checkpointer_save(&h->checkpointer, h->cluster, &h->position,
                                                         h->is_interim, &h->failure)
                                  : ps_checkpointer_restore(&h->checkpointer, h->cluster,
                                                            &h->position, &h->failure)) < 0;
    if (!h->is_saving && !h->has_failed && h->setup.job.options.evaluator)
        h->position.has_side_score =
            ps_past_has_side_score(h->setup.held.folder, h->position.version);
}

static void wake(void *context)
{
    const struct head *h = context;
    ps_loop_wake(h->station.wire.loop);
}

static void name_records(void *context, uint64_t batch, struct ps_error *text)
{
    const struct head *h = context;
    const struct ps_job *job = &h->setup.job;
    uint64_t epoch = batch / job->pace.epoch_batches, position = batch % job->pace.epoch_batches;
    ps_error_append(text, "batch %ju of epoch %ju", (uintmax_t)position + 1, (uintmax_t)epoch + 1);
    size_t count;
    uint64_t *records = ps_setup_list_records(&h->setup, batch, &count);
    for (size_t i = 0; i < PS_MIN(count, NAMED_RECORDS_MAX); i++)
        ps_error_append(text, "%s%ju", i ? ", " : ": records ", (uintmax_t)records[i]);
    if (count > NAMED_RECORDS_MAX)
        ps_error_append(text, " and %zu more", count - NAMED_RECORDS_MAX);
    free(records);
}

static void take_wake(struct head *h)
{
    for (int number; (number = ps_signals_next(h->station.signals)) != 0;) {
        if (number == SIGUSR1) {
            note_save_request(h, UINT64_MAX);
            ps_coordinator_ask_checkpoint(h->coordinator);
        }
        if (!ps_signal_means_stop(number))
            continue;
        ps_notifier_say_stopping(h->station.notifier, &h->errand.thread.handle);
        ps_coordinator_stop(h->coordinator, number);
    }
    ps_checkpoint_service_steer(&h->service_threads.checkpoint_service, h->coordinator);
    if (ps_service_threads_failure(&h->service_threads))
        ps_coordinator_fail(h->coordinator, ps_service_threads_failure(&h->service_threads));
    if (!ps_errand_collect(&h->errand))
        return;
    h->is_busy = false;
    const struct ps_error *failure = h->has_failed ? &h->failure : NULL;
    if (h->is_saving)
        ps_coordinator_saved(h->coordinator, failure);
    else
        ps_coordinator_restored(h->coordinator, &h->position, failure);
}

static void coordinate(struct head *h)
{
    while (ps_coordinator_ending(h->coordinator)->kind == PS_RUNNING) {
        struct ps_input input;
        enum ps_tcp_port_event event = ps_tcp_port_next(&h->station.wire, &input);
        ps_coordinator_note_time(h->coordinator, input.now_ms);
        if (event == PS_WIRE_INPUT)
            ps_status_publisher_step(h->status_publisher, &input);
        else if (event == PS_WIRE_WOKEN)
            take_wake(h);
        else if (ps_role_process_log_refusal(&h->station, &input))
            ps_event_log_note_refusal(&h->event_log, input.address, input.cause->text);
        if (event == PS_WIRE_WOKEN || input.kind == PS_INPUT_TICK)
            ps_hooks_advance(h->event_log.hooks);
        if (h->setup.ingest && event == PS_WIRE_WOKEN)
            ps_ingest_update_coordinator(h->setup.ingest, h->coordinator, h->is_busy);
        if (h->event_log.has_failed)
            ps_coordinator_fail(h->coordinator, &h->event_log.failure);
    }
}

static int await_declaration(void *context, struct ps_error *err)
{
    struct head *h = context;
    if (ps_role_process_begin(&h->station, h->config->address_file, err) < 0)
        return -1;
    ps_log_say(h->config->log, PS_LOG_NOTE,
               "there is no --model: waiting on %s for a worker to declare its tensors",
               h->station.bound.text);
    int outcome = ps_declaration_await(&h->station, h->setup.held.folder, h->config->wait_ms, err);
    h->stop_signal = PS_MAX(outcome, 0);
    return outcome == 0 ? 0 : -1;
}

static int open_head(struct head *h, struct ps_serve_config config, const struct ps_settings *flags,
                     struct ps_error *err)
{
    struct ps_job *job = &h->setup.job;
    struct ps_coordinator_host host = {
        .context = h, report, begin_restore, begin_save, name_records};
    h->remote = (struct ps_remote){
        {config.key, NULL, fmin(config.wait_ms, PS_REMOTE_PATIENCE_MS), &h->is_cancelled},
        config.log,
        config.wait_ms};
    struct ps_shard_supplier supplier = ps_remote_supplier(&h->remote);
    if (ps_role_process_open(&h->station, config.key, config.log, config.listen, err) < 0)
        return -1;
    config.log = h->station.log;
    if (ps_setup_open(&h->setup,
                      (struct ps_setup_config){flags, &supplier, config.log, await_declaration, h,
                                               .wait_ms = config.wait_ms},
                      err) < 0 ||
        ps_event_log_open(&h->event_log, &h->setup, config.log, config.hooks, err) < 0)
        return -1;
    h->has_started = true;
    host.port = h->station.wire.port;
    h->service_threads.checkpoint_service.run = h->setup.held.folder;
    h->save_plan.regular_at_ms = ps_clock_ms();
    h->checkpointer = (struct ps_checkpointer){
        &h->setup,
        {config.key, h->service_threads.address.text, ps_job_patience_ms(job), &h->is_cancelled},
        &h->trained_version};
    if (!(h->coordinator =
              ps_coordinator_new(host, job, ps_unique_number(), config.wait_ms, err)) ||
        (h->station.signals < 0 &&
         ps_role_process_begin(&h->station, config.address_file, err) < 0) ||
        !(h->status_publisher = ps_status_publisher_new(
              (struct ps_status_publisher_config){h->coordinator, &h->setup, &h->station,
                                                  note_save_request, h},
              err)) ||
        ps_errand_open(&h->errand, run_errand, wake, h, err) < 0 ||
        (h->setup.ingest && ps_ingest_start(h->setup.ingest, wake, h, err) < 0) ||
        ps_service_threads_start(&h->service_threads, &h->station, config.key, h->setup.data,
                                 config.thread_count, err) < 0)
        return -1;
    if (*h->setup.finding.text)
        report(h, &(struct ps_event){PS_EVENT_FAULT, .who = "server 0",
                                     .text = h->setup.finding.text});
    struct ps_error length = {.text = "a stream"};
    if (!h->setup.ingest)
        ps_error_set(&length, PS_ERROR_FAILED, "%ju records, %ju steps",
                     (uintmax_t)job->pace.record_count, (uintmax_t)job->pace.version_count);
    ps_log_say(config.log, PS_LOG_NOTE, "%s: %zu weights, %s; run folder %s; listening on %s",
               job->model_name, job->layout.count, length.text, h->setup.run,
               h->station.bound.text);
    return 0;
}

struct ps_ending ps_serve_first(struct ps_serve_config config, const struct ps_settings *flags,
                                struct ps_summary *summary, char **run)
{
    struct ps_ending ending = {PS_ROLE_FAILED};
    struct head h = {.config = &config,
                     .setup.held = ps_run_unclaimed(NULL),
                     .event_log.file = PS_FILE_CLOSED,
                     .event_log.tensorboard.file = PS_FILE_CLOSED};
    *run = NULL;
    if (open_head(&h, config, flags, &ending.error) == 0) {
        coordinate(&h);
        ending = *ps_coordinator_ending(h.coordinator);
        ps_status_publisher_summarise(h.status_publisher, summary);
        if (ending.kind == PS_JOB_DONE && !summary->is_called_off &&
            ps_checkpointer_tidy(&h.setup, &summary->position, h.trained_version + 1,
                                 &ending.error) < 0)
            ending.kind = PS_ROLE_FAILED;
        ps_event_log_note_end(&h.event_log, &ending, summary);
        if (h.event_log.has_failed && ending.kind == PS_JOB_DONE)
            ending = (struct ps_ending){PS_ROLE_FAILED, .error = h.event_log.failure};
        ps_status_publisher_note_end(h.status_publisher, &ending, summary);
        const char *path =
            ps_run_current_path(&h.setup.held, &h.setup.job.arena, &(struct ps_error){0});
        *run = path ? strdup(path) : NULL;
    } else if (h.has_started) {
        ps_event_log_note_end(&h.event_log, &ending, &h.setup.opening);
    }
    if (h.has_started && ending.kind == PS_ROLE_FAILED &&
        ps_exit_status(&ending.error) != PS_EXIT_UNAVAILABLE)
        ps_setup_withdraw(&h.setup);
    if (h.stop_signal)
        ending = (struct ps_ending){PS_ROLE_STOPPED, h.stop_signal};
    h.is_cancelled = true;
    ps_errand_close(&h.errand);
    ps_status_publisher_free(h.status_publisher);
    ps_service_threads_stop(&h.service_threads);
    ps_ingest_close(h.setup.ingest); /* before the loop that it wakes */
    h.setup.ingest = NULL;
    ps_role_process_close(&h.station);
    ps_service_threads_free(&h.service_threads);
    ps_coordinator_free(h.coordinator);
    ps_event_log_close(&h.event_log);
    ps_setup_close(&h.setup);
    ps_remote_close(&h.remote);
    return ending;
}
