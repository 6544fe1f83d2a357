/* How a worker joins a job, leaves it, and accounts for its time in heartbeats. */
#include "worker/state.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void take_time_spent(void *owner, uint64_t *stats)
{
    struct ps_worker *w = owner;
    for (size_t i = 0; i < PS_ACTIVITY_COUNT; i++) {
        stats[i] = (uint64_t)(w->spent_ms[i] * 1e3);
        w->spent_ms[i] = 0;
    }
}

struct ps_worker *ps_worker_new(struct ps_worker_callbacks callbacks,
                                struct ps_coordinator_client_config config, struct ps_error *err)
{
    struct ps_worker *w = ps_allocate(1, sizeof *w, err);
    if (w) {
        w->callbacks = callbacks;
        ps_coordinator_client_start(&w->coordinator, &w->callbacks.transport, config);
        w->coordinator.measure = take_time_spent;
        w->coordinator.owner = w;
    }
    return w;
}

static void forget_job(struct ps_worker *w)
{
    w->callbacks.prepare(w->callbacks.context, NULL, &(struct ps_error){0});
    for (size_t i = 0; i < PS_PIPELINE_DEPTH_MAX; i++) {
        ps_sparse_batch_close(&w->batches[i].rows);
        ps_buffer_free(&w->batches[i].report);
    }
    ps_local_params_close(&w->params);
    ps_block_sum_close(&w->block);
    ps_arena_free(&w->job.arena);
    ps_buffer_free(&w->job_bytes);
    w->has_job = false;
}

void ps_worker_free(struct ps_worker *w)
{
    if (!w)
        return;
    ps_kv_client_close(&w->kv);
    forget_job(w);
    ps_buffer_free(&w->candidate);
    free(w);
}

const struct ps_outcome *ps_worker_outcome(const struct ps_worker *w)
{
    return &w->coordinator.ending;
}

void ps_worker_retire(struct ps_worker *w, int signal_number)
{
    ps_coordinator_client_retire(&w->coordinator, signal_number);
}

void ps_worker_reset(struct ps_worker *w)
{
    if (w->computing) {
        w->has_stray_computation = true;
        w->callbacks.cancel(w->callbacks.context);
    }
    w->may_guess = false;
    ps_worker_drop_batches(w, 0);
    w->is_pulling = w->is_refreshing = false;
    w->leased_count = w->final_pull_version = 0;
    w->phase = PS_WORKER_JOINING;
    ps_kv_client_close(&w->kv);
    ps_worker_update_hold(w);
}

void ps_worker_update_hold(struct ps_worker *w)
{
    w->coordinator.is_held =
        w->phase == PS_WORKER_JOINING && (w->has_stray_computation || w->is_loading);
}

void ps_worker_leave(struct ps_worker *w, double now_ms, const struct ps_error *cause)
{
    ps_coordinator_client_leave(&w->coordinator, now_ms, cause);
    ps_worker_reset(w);
}

/* ps-eval's welcome starts with the lease. The owner reads the rest, and checks the tasks' ranges.
 */
static int open_eval_job(struct ps_worker *w, struct ps_span bytes, struct ps_error *err)
{
    w->job = (struct ps_job){.options.lease_ms = ps_get_f64(&(struct ps_cursor){.rest = bytes}),
                             .data[PS_DATA_VALID].record_count = UINT64_MAX};
    w->kv = (struct ps_kv_client){0}; /* closed, but it may hold a training job's generation */
    w->has_job = w->job.options.lease_ms > 0;
    return w->has_job ? 0 : ps_fail(err, "ps-eval's welcome is malformed: its lease is not valid");
}

/* A worker that rejoins the same job keeps its model and its data. */
static int take_job(struct ps_worker *w, bool is_for_ps_eval, struct ps_span bytes,
                    struct ps_error *err)
{
    if (w->has_job && w->is_for_ps_eval == is_for_ps_eval && bytes.size == w->job_bytes.size &&
        memcmp(bytes.data, w->job_bytes.data, bytes.size) == 0)
        return 0;
    forget_job(w);
    w->is_for_ps_eval = is_for_ps_eval;
    ps_put_bytes(&w->job_bytes, bytes.data, bytes.size);
    if (ps_buffer_check(&w->job_bytes, err) < 0)
        return -1;
    if (is_for_ps_eval)
        return open_eval_job(w, bytes, err);
    if (ps_job_get(&w->job, bytes, err) < 0 || ps_local_params_open(&w->params, &w->job, err) < 0)
        return -1;
    for (size_t i = 0; i < PS_PIPELINE_DEPTH_MAX; i++)
        if (ps_sparse_batch_open(&w->batches[i].rows, &w->job.layout, err) < 0)
            return -1;
    w->has_job = true;
    return w->callbacks.prepare(w->callbacks.context, &w->job, err);
}

int ps_worker_take_welcome(struct ps_worker *w, const struct ps_message *welcome,
                           struct ps_error *err)
{
    w->phase = PS_WORKER_CONNECTING;
    w->held_version = PS_NO_VERSION;
    w->batches_until_pull = 0;
    w->candidate.size = 0;
    if (welcome->type == PS_MSG_EVAL_WELCOME)
        return w->callbacks.accepts_ps_eval
                   ? take_job(w, true, welcome->body, err)
                   : ps_fail(err, "this is ps-eval, which only ps-work can join");
    struct ps_arena arena = {0};
    struct ps_cursor cursor = {.rest = welcome->body};
    struct ps_cluster cluster = {welcome->generation};
    struct ps_address *addresses =
        ps_get_array(&cursor, &arena, &cluster.server_count, sizeof *addresses, 4);
    for (size_t i = 0; i < cluster.server_count; i++)
        ps_text_sanitize(addresses[i].text, sizeof addresses[i].text, ps_get_span(&cursor));
    cluster.addresses = addresses;
    int result = cursor.failed || cluster.server_count == 0 || cluster.server_count > PS_SERVERS_MAX
                     ? ps_fail(err, "server 0's list of servers is malformed")
                     : take_job(w, false, cursor.rest, err);
    if (result == 0)
        result = ps_kv_client_open(&w->kv, &w->callbacks.transport, &cluster,
                                   w->coordinator.config.address, w->job.layout.count,
                                   ps_job_peer_timeout_ms(&w->job), err);
    ps_arena_free(&arena);
    return result;
}

/* What the worker's next result waits for. */
static enum ps_activity activity_of(struct ps_worker *w)
{
    if (w->leased_count == 0)
        return PS_ACTIVITY_WAITING;
    if (!ps_worker_batch_at(w, 0)->task.is_training)
        return PS_ACTIVITY_EVALUATION;
    if (w->computing)
        return PS_ACTIVITY_COMPUTE;
    const struct ps_worker_batch *next = ps_worker_next_to_compute(w);
    return next && next->stage < PS_BATCH_LOADED ? PS_ACTIVITY_INPUT : PS_ACTIVITY_NETWORK;
}

void ps_worker_account_time(struct ps_worker *w, double now_ms)
{
    double ms = fmax(now_ms - w->spent_until_ms, 0);
    w->spent_until_ms = now_ms;
    if (w->phase != PS_WORKER_READY) {
        memset(w->unsettled_ms, 0, sizeof w->unsettled_ms);
        return;
    }
    enum ps_activity activity = activity_of(w);
    w->unsettled_ms[activity] += ms;
    if (activity != PS_ACTIVITY_COMPUTE)
        w->spent_ms[activity] += ms;
}

void ps_worker_account_result(struct ps_worker *w, const struct ps_worker_result *result)
{
    double computing_ms = w->unsettled_ms[PS_ACTIVITY_COMPUTE];
    double wire_ms = fmin(result->wire_ms, computing_ms);
    w->spent_ms[PS_ACTIVITY_NETWORK] += wire_ms;
    w->spent_ms[PS_ACTIVITY_COMPUTE] += computing_ms - wire_ms;
    memset(w->unsettled_ms, 0, sizeof w->unsettled_ms);
}
