#include "runtime/server/status_publisher.h"

#include "monitor/json_access.h"
#include "monitor/metrics_server.h"
#include "monitor/status_file.h"
#include "os/clock.h"
#include "os/thread.h"
#include "runtime/server/status_json.h"

#include <stdlib.h>

/* However often it is asked for, making the status takes at most a hundredth of the time. */
enum { FRESH_MS = 50, FRESH_FACTOR = 100, WATCHERS_MAX = 256 };

struct ps_status_publisher {
    struct ps_status_publisher_config config;
    json_t *from_events; /* the keys of the status that come from events */
    json_t *bottleneck;  /* the last one known, for the final status */
    uint64_t fault_count;
    bool has_run;
    struct ps_buffer status;
    double fresh_until_ms;

    ps_peer watchers[WATCHERS_MAX];
    size_t watcher_count;

    struct ps_metrics_server *metrics_server; /* or NULL */
    struct ps_async_task writer;
    struct ps_buffer status_file;
    double write_at_ms;
    bool is_writing, has_warned;
};

static void write_file(void *context)
{
    struct ps_status_publisher *p = context;
    struct ps_error err;
    if (p->status_file.failed)
        return;
    int result =
        ps_status_file_write(p->config.setup->dir.folder, ps_buffer_span(&p->status_file), &err);
    if (result == 0 || p->has_warned)
        return;
    p->has_warned = true;
    ps_log_printf(p->config.process->log, PS_LOG_WARNING, "%s; the job goes on without it",
                  err.text);
}

/* The next tick collects the write, so nobody need be woken. */
static void wait_for_tick(void *context)
{
}

static int open_metrics_server(struct ps_status_publisher *p, struct ps_error *err)
{
    struct ps_address address = ps_job_options_prometheus(&p->config.setup->job.options), bound;
    if (!*address.text)
        return 0;
    p->metrics_server = ps_metrics_server_new(address.text, &bound, err);
    if (!p->metrics_server) {
        char *advice = strstr(err->text, " with --listen");
        if (advice)
            *advice = '\0';
        return ps_fail_prefix(err, "--prometheus");
    }
    json_object_set_new(p->from_events, "prometheus", ps_json_text(bound.text));
    ps_log_printf(p->config.process->log, PS_LOG_NOTE, "metrics are at http://%s/metrics",
                  bound.text);
    return 0;
}

struct ps_status_publisher *ps_status_publisher_new(struct ps_status_publisher_config config,
                                                    struct ps_error *err)
{
    struct ps_status_publisher *p = ps_allocate(1, sizeof *p, err);
    if (!p)
        return NULL;
    p->config = config;
    p->from_events = json_pack("{s:n, s:n, s:n}", "valid", "side_car_valid", "prometheus");
    if (open_metrics_server(p, err) == 0 &&
        ps_async_task_open(&p->writer, write_file, wait_for_tick, p, err) == 0)
        return p;
    ps_status_publisher_free(p);
    return NULL;
}

void ps_status_publisher_free(struct ps_status_publisher *p)
{
    if (!p)
        return;
    ps_async_task_close(&p->writer);
    ps_metrics_server_free(p->metrics_server);
    json_decref(p->from_events);
    json_decref(p->bottleneck);
    ps_buffer_free(&p->status);
    ps_buffer_free(&p->status_file);
    free(p);
}

void ps_status_publisher_note(struct ps_status_publisher *p, const struct ps_job_event *e)
{
    static const char *const keys[] = {"valid", "side_car_valid"};
    if (e->kind == PS_EVENT_FAULT || e->kind == PS_EVENT_RETRY)
        p->fault_count++;
    if (e->kind == PS_EVENT_EVALUATION)
        json_object_set_new(p->from_events, strcmp(e->who, "side-car") == 0 ? keys[1] : keys[0],
                            ps_json_scalar_metrics(e->version, e->metrics));
    if (e->kind != PS_EVENT_RUNNING)
        return;
    /* A recovery may go back to before an evaluation. */
    for (size_t i = 0; i < PS_COUNT_OF(keys); i++)
        if (ps_json_get_u64(json_object_get(p->from_events, keys[i]), "version") > e->version)
            json_object_set_new(p->from_events, keys[i], json_null());
    p->has_run = true;
    p->fresh_until_ms = 0;
}

void ps_status_publisher_summarise(struct ps_status_publisher *p, struct ps_job_summary *summary)
{
    ps_coordinator_summarise(p->config.coordinator, summary);
    if (p->has_run)
        return;
    summary->position = p->config.setup->initial.position;
    summary->saved_version = p->config.setup->initial.saved_version;
}

static void compose(struct ps_status_publisher *p, const struct ps_job_summary *summary,
                    const struct ps_outcome *ending)
{
    json_t *status = ps_json_status(p->config.coordinator, p->config.setup, summary, ending);
    json_object_set_new(status, "faults", ps_json_count(p->fault_count));
    json_object_update(status, p->from_events);
    if (ending) {
        json_object_update(status, p->bottleneck);
    } else if (*ps_json_get_text(status, "bottleneck")) {
        json_decref(p->bottleneck);
        p->bottleneck = json_pack("{s:O, s:O}", "bottleneck", json_object_get(status, "bottleneck"),
                                  "shares", json_object_get(status, "shares"));
    }
    p->status.size = 0;
    p->status.failed = false;
    ps_json_put_line(&p->status, status);
}

static void refresh(struct ps_status_publisher *p)
{
    double start_ms = ps_clock_ms();
    if (start_ms < p->fresh_until_ms)
        return;
    struct ps_job_summary summary;
    ps_status_publisher_summarise(p, &summary);
    compose(p, &summary, NULL);
    double took_ms = ps_clock_ms() - start_ms;
    p->fresh_until_ms = start_ms + fmin(FRESH_MS + FRESH_FACTOR * took_ms, PS_STATUS_FILE_EVERY_MS);
}

static void copy_to_status_file(struct ps_status_publisher *p)
{
    p->status_file.size = 0;
    p->status_file.failed = p->status.failed;
    ps_put_bytes(&p->status_file, p->status.data, p->status.size);
}

static void tick(struct ps_status_publisher *p, double now_ms)
{
    if (now_ms < p->write_at_ms)
        return;
    p->write_at_ms = now_ms + PS_STATUS_FILE_EVERY_MS;
    refresh(p);
    if (p->metrics_server && !p->status.failed)
        ps_metrics_server_publish(p->metrics_server, ps_buffer_span(&p->status));
    if (p->is_writing && !ps_async_task_poll(&p->writer))
        return;
    copy_to_status_file(p);
    p->is_writing = true;
    ps_async_task_start(&p->writer);
}

static size_t find_watcher(const struct ps_status_publisher *p, ps_peer peer)
{
    size_t at = 0;
    while (at < p->watcher_count && p->watchers[at] != peer)
        at++;
    return at;
}

static void send_status(const struct ps_status_publisher *p, ps_peer peer)
{
    struct ps_message reply = {PS_MSG_DATA, .body = ps_buffer_span(&p->status)};
    if (p->status.failed)
        reply = ps_refusal("server 0 is out of memory");
    ps_transport_send(&p->config.process->tcp.transport, peer, reply);
}

static void answer(struct ps_status_publisher *p, ps_peer peer, const struct ps_msg_control *m)
{
    size_t at = find_watcher(p, peer);
    if (at == WATCHERS_MAX) {
        ps_transport_send(&p->config.process->tcp.transport, peer,
                          ps_refusal("256 others are watching this job, which is the limit"));
        return;
    }
    if (at == p->watcher_count)
        p->watchers[p->watcher_count++] = peer;
    /* A save must not be judged by a status from before it was asked for. */
    if (m->action == PS_CONTROL_SAVE && m->version == 0)
        p->fresh_until_ms = 0;
    refresh(p);
    send_status(p, peer);
    if (m->action == PS_CONTROL_SAVE) {
        uint64_t version = m->version ? m->version : UINT64_MAX;
        if (p->config.note_save_request)
            p->config.note_save_request(p->config.context, version);
        ps_coordinator_ensure_checkpoint(p->config.coordinator, version);
    } else if (m->action == PS_CONTROL_STOP) {
        ps_coordinator_request_stop(p->config.coordinator);
    }
}

void ps_status_publisher_step(struct ps_status_publisher *p, const struct ps_input *input)
{
    if (input->kind == PS_INPUT_MESSAGE && input->message.type == PS_MSG_CONTROL) {
        answer(p, input->peer, &input->message.control);
        return;
    }
    if (input->kind == PS_INPUT_TICK) {
        tick(p, input->now_ms);
    } else {
        size_t at = find_watcher(p, input->peer);
        if (at < p->watcher_count)
            p->watchers[at] = p->watchers[--p->watcher_count];
    }
    ps_coordinator_step(p->config.coordinator, input);
}

void ps_status_publisher_note_end(struct ps_status_publisher *p, const struct ps_outcome *ending,
                                  const struct ps_job_summary *summary)
{
    ps_async_task_close(&p->writer);
    p->writer = (struct ps_async_task){0};
    compose(p, summary, ending);
    copy_to_status_file(p);
    write_file(p);
    for (size_t i = 0; i < p->watcher_count; i++)
        send_status(p, p->watchers[i]);
}
