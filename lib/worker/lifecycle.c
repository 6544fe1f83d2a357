#include "worker/state.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void measure(void *owner, uint64_t *vitals)
{
    struct ps_worker *w = owner;
    for (size_t i = 0; i < PS_OCCUPATION_COUNT; i++) {
        vitals[i] = (uint64_t)(w->spent_ms[i] * 1e3);
        w->spent_ms[i] = 0;
    }
}

struct ps_worker *ps_worker_new(struct ps_worker_host host,
                                struct ps_coordinator_client_config config, struct ps_error *err)
{
    struct ps_worker *w = ps_allocate(1, sizeof *w, err);
    if (w) {
        w->host = host;
        ps_coordinator_client_start(&w->tether, &w->host.port, config);
        w->tether.measure = measure;
        w->tether.owner = w;
    }
    return w;
}

static void forget_job(struct ps_worker *w)
{
    w->host.prepare(w->host.context, NULL, &(struct ps_error){0});
    ps_local_params_close(&w->replica);
    ps_arena_free(&w->job.arena);
    ps_buffer_free(&w->job_bytes);
}

void ps_worker_free(struct ps_worker *w)
{
    if (!w)
        return;
    ps_kv_client_close(&w->transfer);
    forget_job(w);
    ps_buffer_free(&w->metrics);
    free(w);
}

const struct ps_ending *ps_worker_ending(const struct ps_worker *w)
{
    return &w->tether.ending;
}

void ps_worker_retire(struct ps_worker *w, int signal_number)
{
    ps_coordinator_client_retire(&w->tether, signal_number);
}

void ps_worker_start_over(struct ps_worker *w)
{
    if (w->phase == PS_WORKER_COMPUTING) {
        w->tether.is_held = true; /* until the host is done with our blocks */
        w->host.abandon(w->host.context);
    }
    w->is_pulling = w->is_looking_up = false;
    w->last_version = 0;
    w->phase = PS_WORKER_JOINING;
    ps_kv_client_close(&w->transfer);
}

void ps_worker_leave(struct ps_worker *w, double now_ms, const struct ps_error *cause)
{
    ps_coordinator_client_leave(&w->tether, now_ms, cause);
    ps_worker_start_over(w);
}

static int take_job(struct ps_worker *w, struct ps_span bytes, struct ps_error *err)
{
    if (w->replica.weights && bytes.size == w->job_bytes.size &&
        memcmp(bytes.data, w->job_bytes.data, bytes.size) == 0)
        return 0;
    forget_job(w);
    ps_put_bytes(&w->job_bytes, bytes.data, bytes.size);
    if (ps_buffer_check(&w->job_bytes, err) < 0 || ps_job_get(&w->job, bytes, err) < 0 ||
        ps_local_params_open(&w->replica, &w->job, err) < 0)
        return -1;
    return w->host.prepare(w->host.context, &w->job, err);
}

int ps_worker_take_welcome(struct ps_worker *w, const struct ps_message *welcome,
                           struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_cursor cursor = {.rest = welcome->body};
    struct ps_cluster cluster = {welcome->generation};
    struct ps_address *addresses =
        ps_get_array(&cursor, &arena, &cluster.server_count, sizeof *addresses, 4);
    for (size_t i = 0; i < cluster.server_count; i++)
        ps_text_scrub(addresses[i].text, sizeof addresses[i].text, ps_get_span(&cursor));
    cluster.addresses = addresses;
    int result = cursor.failed || cluster.server_count == 0 || cluster.server_count > PS_SERVERS_MAX
                     ? ps_fail(err, "server 0 sent a list of servers that makes no sense")
                     : take_job(w, cursor.rest, err);
    w->phase = PS_WORKER_CONNECTING;
    w->held_version = PS_NO_VERSION;
    w->batches_until_pull = 0;
    if (result == 0)
        result = ps_kv_client_open(&w->transfer, &w->host.port, &cluster, w->tether.config.address,
                                   w->job.layout.count, ps_job_patience_ms(&w->job), err);
    ps_arena_free(&arena);
    return result;
}

void ps_worker_spend(struct ps_worker *w, double now_ms)
{
    double ms = fmax(now_ms - w->spent_until_ms, 0);
    w->spent_until_ms = now_ms;
    if (w->phase < PS_WORKER_IDLE)
        w->computing_ms = 0;
    else if (w->phase == PS_WORKER_IDLE)
        w->spent_ms[PS_AT_WAITING] += ms;
    else if (!w->task.is_training)
        w->spent_ms[PS_AT_SCORING] += ms;
    else if (w->phase == PS_WORKER_COMPUTING)
        w->computing_ms += ms;
    else
        w->spent_ms[PS_AT_WIRE] += ms;
}

void ps_worker_spend_computing(struct ps_worker *w, const struct ps_task_result *result)
{
    double input_ms = fmin(result->input_ms, w->computing_ms);
    double wire_ms = fmin(result->wire_ms, w->computing_ms - input_ms);
    w->spent_ms[PS_AT_INPUT] += input_ms;
    w->spent_ms[PS_AT_WIRE] += wire_ms;
    w->spent_ms[PS_AT_COMPUTE] += w->computing_ms - input_ms - wire_ms;
    w->computing_ms = 0;
}
