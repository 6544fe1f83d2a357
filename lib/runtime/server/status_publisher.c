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
    json_t *event;   /* the keys of the status that come from events */
    json_t *verdict; /* the last, which outlives the workers */
    uint64_t fault_count;
    bool has_run;
    struct ps_buffer status;
    double fresh_until_ms;

    ps_peer watchers[WATCHERS_MAX];
    size_t watcher_count;

    struct ps_metrics_server *exporter; /* or NULL */
    struct ps_errand errand;
    struct ps_buffer status_file;
    double post_at_ms;
    bool is_posting, has_warned;
};

static void post(void *context)
{
    struct ps_status_publisher *l = context;
    struct ps_error err;
    if (l->status_file.failed ||
        ps_status_file_post(l->config.setup->held.folder, ps_buffer_span(&l->status_file), &err) ==
            0 ||
        l->has_warned)
        return;
    l->has_warned = true;
    ps_log_say(l->config.station->log, PS_LOG_WARNING, "%s; the job goes on without it", err.text);
}

static void wait_for_tick(void *context)
{
}

static int open_exporter(struct ps_status_publisher *l, struct ps_error *err)
{
    struct ps_address address = ps_job_options_prometheus(&l->config.setup->job.options), bound;
    if (!*address.text)
        return 0;
    if (!(l->exporter = ps_metrics_server_new(address.text, &bound, err))) {
        char *advice = strstr(err->text, " with --listen");
        if (advice)
            *advice = '\0';
        return ps_fail_within(err, "--prometheus");
    }
    json_object_set_new(l->event, "prometheus", ps_json_text(bound.text));
    ps_log_say(l->config.station->log, PS_LOG_NOTE, "metrics are at http://%s/metrics", bound.text);
    return 0;
}

struct ps_status_publisher *ps_status_publisher_new(struct ps_status_publisher_config config,
                                                    struct ps_error *err)
{
    struct ps_status_publisher *l = ps_allocate(1, sizeof *l, err);
    if (!l)
        return NULL;
    l->config = config;
    l->event = json_pack("{s:n, s:n, s:n}", "valid", "side_car_valid", "prometheus");
    if (open_exporter(l, err) == 0 && ps_errand_open(&l->errand, post, wait_for_tick, l, err) == 0)
        return l;
    ps_status_publisher_free(l);
    return NULL;
}

void ps_status_publisher_free(struct ps_status_publisher *l)
{
    if (!l)
        return;
    ps_errand_close(&l->errand);
    ps_metrics_server_free(l->exporter);
    json_decref(l->event);
    json_decref(l->verdict);
    ps_buffer_free(&l->status);
    ps_buffer_free(&l->status_file);
    free(l);
}

void ps_status_publisher_note(struct ps_status_publisher *l, const struct ps_event *e)
{
    static const char *const scorers[] = {"valid", "side_car_valid"};
    l->fault_count += e->kind == PS_EVENT_FAULT || e->kind == PS_EVENT_RETRY;
    if (e->kind == PS_EVENT_SCORE)
        json_object_set_new(l->event, scorers[strcmp(e->who, "side-car") == 0],
                            ps_json_brief_score(e->version, e->metrics));
    for (size_t i = 0; e->kind == PS_EVENT_RUNNING && i < PS_COUNT_OF(scorers); i++)
        if (ps_count_in(json_object_get(l->event, scorers[i]), "version") > e->version)
            json_object_set_new(l->event, scorers[i], json_null());
    if (e->kind == PS_EVENT_RUNNING) {
        l->has_run = true;
        l->fresh_until_ms = 0;
    }
}

void ps_status_publisher_summarise(struct ps_status_publisher *l, struct ps_summary *summary)
{
    ps_coordinator_summarise(l->config.coordinator, summary);
    if (l->has_run)
        return;
    summary->position = l->config.setup->opening.position;
    summary->saved_version = l->config.setup->opening.saved_version;
}

static void compose(struct ps_status_publisher *l, const struct ps_summary *summary,
                    const struct ps_ending *ending)
{
    json_t *status = ps_json_status(l->config.coordinator, l->config.setup, summary, ending);
    json_object_set_new(status, "faults", ps_json_count(l->fault_count));
    json_object_update(status, l->event);
    if (ending) {
        json_object_update(status, l->verdict);
    } else if (*ps_text_in(status, "bottleneck")) {
        json_decref(l->verdict);
        l->verdict = json_pack("{s:O, s:O}", "bottleneck", json_object_get(status, "bottleneck"),
                               "shares", json_object_get(status, "shares"));
    }
    l->status.size = 0;
    l->status.failed = false;
    ps_json_put_line(&l->status, status);
}

static void refresh(struct ps_status_publisher *l)
{
    double start_ms = ps_clock_ms();
    if (start_ms < l->fresh_until_ms)
        return;
    struct ps_summary summary;
    ps_status_publisher_summarise(l, &summary);
    compose(l, &summary, NULL);
    double took_ms = ps_clock_ms() - start_ms;
    l->fresh_until_ms = start_ms + fmin(FRESH_MS + FRESH_FACTOR * took_ms, PS_STATUS_FILE_EVERY_MS);
}

static void copy_to_status_file(struct ps_status_publisher *l)
{
    l->status_file.size = 0;
    l->status_file.failed = l->status.failed;
    ps_put_bytes(&l->status_file, l->status.data, l->status.size);
}

static void tick(struct ps_status_publisher *l, double now_ms)
{
    if (now_ms < l->post_at_ms)
        return;
    l->post_at_ms = now_ms + PS_STATUS_FILE_EVERY_MS;
    refresh(l);
    if (l->exporter && !l->status.failed)
        ps_metrics_server_publish(l->exporter, ps_buffer_span(&l->status));
    if (l->is_posting && !ps_errand_collect(&l->errand))
        return;
    copy_to_status_file(l);
    l->is_posting = true;
    ps_errand_begin(&l->errand);
}

static size_t find_watcher(const struct ps_status_publisher *l, ps_peer peer)
{
    size_t at = 0;
    while (at < l->watcher_count && l->watchers[at] != peer)
        at++;
    return at;
}

static void refuse(const struct ps_status_publisher *l, ps_peer peer, const char *why)
{
    ps_port_send(&l->config.station->wire.port, peer, ps_refusal(why));
}

static void tell(const struct ps_status_publisher *l, ps_peer peer)
{
    if (l->status.failed)
        refuse(l, peer, "server 0 is out of memory");
    else
        ps_port_send(&l->config.station->wire.port, peer,
                     (struct ps_message){PS_MSG_DATA, .body = ps_buffer_span(&l->status)});
}

static void answer(struct ps_status_publisher *l, ps_peer peer, const struct ps_msg_control *m)
{
    size_t at = find_watcher(l, peer);
    if (at == WATCHERS_MAX) {
        refuse(l, peer, "256 others are watching this job, which is the limit");
        return;
    }
    l->watchers[at] = peer;
    l->watcher_count += at == l->watcher_count;
    /* A save must not be judged by a status from before it was asked for. */
    if (m->action == PS_CONTROL_SAVE && m->version == 0)
        l->fresh_until_ms = 0;
    refresh(l);
    tell(l, peer);
    if (m->action == PS_CONTROL_SAVE) {
        uint64_t version = m->version ? m->version : UINT64_MAX;
        if (l->config.note_save_request)
            l->config.note_save_request(l->config.context, version);
        ps_coordinator_ensure_checkpoint(l->config.coordinator, version);
    } else if (m->action == PS_CONTROL_STOP) {
        ps_coordinator_call_off(l->config.coordinator);
    }
}

void ps_status_publisher_step(struct ps_status_publisher *l, const struct ps_input *input)
{
    if (input->kind == PS_INPUT_MESSAGE && input->message.type == PS_MSG_CONTROL) {
        answer(l, input->peer, &input->message.control);
        return;
    }
    if (input->kind == PS_INPUT_TICK) {
        tick(l, input->now_ms);
    } else {
        size_t at = find_watcher(l, input->peer);
        if (at < l->watcher_count)
            l->watchers[at] = l->watchers[--l->watcher_count];
    }
    ps_coordinator_step(l->config.coordinator, input);
}

void ps_status_publisher_note_end(struct ps_status_publisher *l, const struct ps_ending *ending,
                                  const struct ps_summary *summary)
{
    ps_errand_close(&l->errand);
    l->errand = (struct ps_errand){0};
    compose(l, summary, ending);
    copy_to_status_file(l);
    post(l);
    for (size_t i = 0; i < l->watcher_count; i++)
        tell(l, l->watchers[i]);
}
