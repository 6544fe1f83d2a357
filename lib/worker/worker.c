#include "worker/state.h"

#include <math.h>

/* After this many refusals of one batch, the coordinator holds the faster workers back. */
enum { REFUSALS_UNTIL_STARVING = 2 };

#define STALENESS_WEIGHT 0.1 /* of each gradient, in a moving average */

static bool is_async_training(const struct ps_worker *w, const struct ps_worker_task *task)
{
    return task->is_training && w->job.options.mode == PS_ASYNC;
}

static enum ps_precision precision_of(const struct ps_worker *w, const struct ps_worker_task *task)
{
    return task->is_training ? w->job.options.wire : PS_FP32;
}

static struct ps_read read_of(const struct ps_worker *w, const struct ps_worker_task *task)
{
    if (is_async_training(w, task) || task->is_final_pull)
        return (struct ps_read){PS_READ_LATEST, task->version};
    return (struct ps_read){task->is_training ? PS_READ_VERSION : PS_READ_PINNED, task->version};
}

static double look_ahead_of(const struct ps_worker *w, const struct ps_worker_task *task)
{
    return w->job.options.look_ahead && task->is_training ? w->mean_staleness : 0;
}

static bool has_weights_for(const struct ps_worker *w, const struct ps_worker_task *task)
{
    if (is_async_training(w, task))
        return w->batches_until_pull > 0;
    return w->is_for_ps_eval ||
           (w->held_version == task->version && w->held_precision == precision_of(w, task));
}

static void expect_weights(struct ps_worker *w, const struct ps_worker_task *task)
{
    w->is_pulling = true;
    w->held_version = PS_NO_VERSION;
    w->batches_until_pull = is_async_training(w, task) ? w->job.options.pull_every : 0;
}

static void start_batch(struct ps_worker *w, struct ps_worker_batch *b)
{
    bool has_weights = has_weights_for(w, &b->task);
    if (has_weights ? ps_kv_client_is_pushing(&w->kv) : !ps_kv_client_is_idle(&w->kv))
        return;
    if (!has_weights) {
        expect_weights(w, &b->task);
        struct ps_msg_pull pull = {.read = read_of(w, &b->task),
                                   .precision = precision_of(w, &b->task),
                                   .look_ahead = look_ahead_of(w, &b->task)};
        ps_kv_client_pull(&w->kv, pull, (struct ps_slice){0, w->job.layout.count},
                          w->params.weights);
    }
    w->phase = PS_WORKER_COMPUTING;
    b->offered = b->checked = w->job.layout.count;
    b->has_begun_push = b->offers_rows = b->has_added_rows = false;
    w->callbacks.compute(w->callbacks.context, &b->task);
}

static int take_task(struct ps_worker *w, const struct ps_message *m, struct ps_error *err)
{
    struct ps_worker_batch *b = &w->batch;
    struct ps_worker_task task = {.weights = w->params.weights, .gradient = w->params.gradient};
    w->batches_left = 1;
    if (m->type == PS_MSG_TRAIN) {
        b->attempt = m->train.attempt;
        w->job.rate_scale = m->train.rate_scale;
        w->batches_left = task.count = m->train.batch_count;
        task.is_training = true;
        task.version = m->train.version;
        task.batch = m->train.batch;
    } else if (m->type == PS_MSG_CHECK) {
        b->attempt = m->check.attempt;
        task.is_check = true;
        task.version = m->check.version;
        task.batch = m->check.batch;
        task.count = m->check.record_count;
    } else {
        b->attempt = m->evaluate.attempt;
        task.version = m->evaluate.version;
        task.first = m->evaluate.first_record;
        task.count = m->evaluate.record_count;
    }
    if (w->is_for_ps_eval) {
        task.eval_welcome = ps_buffer_span(&w->job_bytes);
        task.candidate = ps_buffer_span(&w->candidate);
    }
    uint64_t valid_count = w->job.data[PS_DATA_VALID].record_count;
    if (task.count == 0 || (m->type == PS_MSG_EVALUATE &&
                            (task.count > valid_count || task.first > valid_count - task.count)))
        return ps_fail(err, "server 0 gave a task of records that do not exist");
    b->task = task;
    b->refusal_count = 0;
    w->phase = PS_WORKER_STARTING;
    return 0;
}

static bool is_task(const struct ps_worker *w, enum ps_message_type type)
{
    if (w->is_for_ps_eval)
        return type == PS_MSG_EVALUATE && w->candidate.size > 0;
    return type == PS_MSG_TRAIN || type == PS_MSG_EVALUATE || type == PS_MSG_CHECK;
}

static int take_message(struct ps_worker *w, const struct ps_message *m, struct ps_error *err)
{
    bool is_welcome = m->type == PS_MSG_WELCOME || m->type == PS_MSG_EVAL_WELCOME;
    if (is_welcome && w->phase == PS_WORKER_JOINING)
        return ps_worker_take_welcome(w, m, err);
    if (is_task(w, m->type) && w->phase == PS_WORKER_IDLE)
        return take_task(w, m, err);
    if (m->type == PS_MSG_SET_CANDIDATE && w->phase == PS_WORKER_IDLE && w->is_for_ps_eval) {
        w->candidate.size = 0;
        ps_put_bytes(&w->candidate, m->body.data, m->body.size);
        return ps_buffer_check(&w->candidate, err);
    }
    if (m->type == PS_MSG_FINAL_PULL && w->phase >= PS_WORKER_IDLE && !w->is_for_ps_eval) {
        w->final_pull_version = m->final_pull.version;
        return 0;
    }
    return ps_fail_transient(err, "server 0 sent an unexpected %s", ps_message_name(m->type));
}

/* Each batch of a lease is reported, and any outcome but done ends the lease. */
static void report(struct ps_worker *w, struct ps_worker_batch *b, enum ps_task_outcome outcome,
                   const char *reason)
{
    struct ps_message message = {PS_MSG_REPORT, .report = {.attempt = b->attempt,
                                                           .outcome = outcome,
                                                           .staleness = w->kv.staleness,
                                                           .refusal_count = b->refusal_count,
                                                           .reason = ps_text_span(reason)}};
    if (outcome == PS_TASK_DONE)
        message.body = w->is_for_ps_eval ? b->result.eval_report : ps_buffer_span(&w->report);
    else
        w->batches_until_pull = 0;
    ps_coordinator_client_send(&w->coordinator, message);
    b->refusal_count = 0;
    w->batches_left = outcome == PS_TASK_DONE ? w->batches_left - 1 : 0;
    w->phase = w->batches_left > 0 ? PS_WORKER_STARTING : PS_WORKER_IDLE;
    if (w->batches_left > 0)
        b->task.batch = ps_step_plan_next_in_lane(&w->job.step_plan, b->task.batch);
}

static void note_pull_done(struct ps_worker *w)
{
    const struct ps_msg_pull *pull = &w->kv.pull.request;
    if (!w->is_pulling || ps_kv_client_pulled_end(&w->kv) != SIZE_MAX)
        return;
    w->is_pulling = false;
    w->base_version = w->kv.version;
    w->held_version = pull->read.mode == PS_READ_LATEST ? PS_NO_VERSION : pull->read.version;
    w->held_precision = pull->precision;
}

/* In sync mode the servers clip the whole step's gradient. */
static bool must_clip(const struct ps_worker *w)
{
    return w->job.options.mode == PS_ASYNC && w->job.options.clip > 0;
}

/* Adds the dense gradient from `first` on to the push, or returns false if it is not finite. No
 * server applies any part before the push ends. */
static bool push_dense(struct ps_worker *w, struct ps_worker_batch *b, size_t first)
{
    if (!ps_floats_are_finite(b->task.gradient + first, b->checked - first))
        return false;
    b->checked = first;
    struct ps_msg_push push = {
        .attempt = b->attempt, .batch = b->task.batch, .precision = w->job.options.wire};
    if (!b->has_begun_push)
        ps_kv_client_push(&w->kv, push, w->base_version, b->task.gradient);
    b->has_begun_push = true;
    return true;
}

/* Likewise for the sparse gradient. */
static bool push_rows(struct ps_worker *w, struct ps_worker_batch *b)
{
    if (b->has_added_rows)
        return true;
    if (!ps_sparse_batch_is_finite(&w->params.sparse_batch) || !push_dense(w, b, b->checked))
        return false;
    ps_kv_client_add_rows(&w->kv, &w->params.sparse_batch);
    b->has_added_rows = true;
    return true;
}

/* Overlaps the transfers with the computation: passes on the weights and rows that have arrived,
 * and pushes the part of the gradient that is final. */
static void stream_batch(struct ps_worker *w, struct ps_worker_batch *b)
{
    const struct ps_kv_client *kv = &w->kv;
    void *context = w->callbacks.context;
    if ((w->is_pulling && kv->pull.is_refused) || (b->is_looking_up && kv->lookup.is_refused)) {
        w->callbacks.cancel(context);
        return;
    }
    w->callbacks.supply_weights(context, w->is_pulling ? ps_kv_client_pulled_end(kv) : SIZE_MAX);
    if (b->is_looking_up && ps_kv_client_has_rows(kv)) {
        b->is_looking_up = false;
        w->callbacks.supply_rows(context);
    }
    bool has_more = b->offered < b->checked || (b->offers_rows && !b->has_added_rows);
    if (w->is_pulling || !has_more || must_clip(w))
        return;
    if (push_dense(w, b, b->offered) && (!b->offers_rows || push_rows(w, b)))
        ps_kv_client_offer(&w->kv, b->checked);
    b->offered = b->checked;
}

static void end_push(struct ps_worker *w, struct ps_worker_batch *b)
{
    if (!isfinite(ps_metrics_loss(&b->result.metrics)) || !push_dense(w, b, 0) ||
        !push_rows(w, b)) {
        ps_kv_client_drop_push(&w->kv);
        report(w, b, PS_TASK_FAILED, PS_DIVERGED_TEXT);
        return;
    }
    if (must_clip(w))
        ps_local_params_clip(&w->params);
    /* In sync mode the next pull is there before the servers have made its version. */
    bool is_async = is_async_training(w, &b->task);
    float *pull_into = is_async && !w->params.local ? w->params.weights : NULL;
    if (pull_into)
        expect_weights(w, &b->task);
    w->phase = PS_WORKER_PUSHING;
    ps_kv_client_end_push(&w->kv, is_async, pull_into, look_ahead_of(w, &b->task));
}

static int take_result(struct ps_worker *w, struct ps_worker_batch *b, struct ps_error *err)
{
    if (b->task.is_final_pull) {
        ps_coordinator_client_send(&w->coordinator, (struct ps_message){PS_MSG_FINAL_PULL_DONE});
        w->phase = PS_WORKER_IDLE;
        return 0;
    }
    w->report.size = 0;
    ps_metrics_put(&w->report, &b->result.metrics);
    if (ps_buffer_check(&w->report, err) < 0)
        return -1;
    if (w->is_pulling || b->is_looking_up) {
        w->is_pulling = b->is_looking_up = false;
        report(w, b, PS_TASK_OVERTAKEN, w->kv.refusal.text);
    } else if (b->result.has_failed) {
        *err = b->result.error;
        if (ps_error_is_worker_fault(err))
            return -1;
        ps_kv_client_drop_push(&w->kv);
        report(w, b, PS_TASK_FAILED, err->text);
    } else if (b->task.is_training) {
        end_push(w, b);
    } else {
        report(w, b, PS_TASK_DONE, "");
    }
    return 0;
}

/* A gradient that was refused as too stale is computed again, on newer weights. */
static int take_push_reply(struct ps_worker *w, struct ps_worker_batch *b, struct ps_error *err)
{
    if (w->kv.push.is_refused) {
        b->refusal_count++;
        if (b->refusal_count >= REFUSALS_UNTIL_STARVING)
            ps_coordinator_client_send(&w->coordinator, (struct ps_message){PS_MSG_STARVING});
        if (w->params.local)
            w->batches_until_pull = 0;
        w->phase = PS_WORKER_STARTING;
        return 0;
    }
    w->mean_staleness += STALENESS_WEIGHT * ((double)w->kv.staleness - w->mean_staleness);
    if (w->params.local) {
        w->batches_until_pull--;
        if (ps_local_params_step(&w->params, w->base_version++, err) < 0)
            return -1;
    }
    report(w, b, PS_TASK_DONE, "");
    return 0;
}

/* Goes through every phase that has what it waits for. */
static void advance(struct ps_worker *w, double now_ms)
{
    struct ps_worker_batch *b = &w->batch;
    struct ps_error err;
    int result = 0;
    note_pull_done(w);
    if (w->phase == PS_WORKER_CONNECTING && ps_kv_client_is_idle(&w->kv)) {
        w->phase = PS_WORKER_IDLE;
        ps_coordinator_client_set_job(&w->coordinator, &w->job);
        ps_coordinator_client_send(
            &w->coordinator, (struct ps_message){PS_MSG_READY, .generation = w->kv.generation});
    }
    bool is_reading = w->is_pulling || b->is_looking_up;
    if (w->phase == PS_WORKER_COMPUTED && (!is_reading || ps_kv_client_is_idle(&w->kv)))
        result = take_result(w, b, &err);
    if (w->phase == PS_WORKER_PUSHING && !ps_kv_client_is_pushing(&w->kv))
        result = take_push_reply(w, b, &err);
    if (result < 0)
        ps_worker_leave(w, now_ms, &err);
    if (w->phase == PS_WORKER_IDLE && w->final_pull_version) {
        b->task = (struct ps_worker_task){
            .version = w->final_pull_version, .weights = w->params.weights, .is_final_pull = true};
        w->final_pull_version = 0;
        w->phase = PS_WORKER_STARTING;
    }
    if (w->phase == PS_WORKER_STARTING)
        start_batch(w, b);
    if (w->phase == PS_WORKER_COMPUTING)
        stream_batch(w, b);
}

void ps_worker_step(struct ps_worker *w, const struct ps_input *input)
{
    struct ps_error err;
    ps_worker_account_time(w, input->now_ms);
    enum ps_coordinator_client_event event = ps_coordinator_client_step(&w->coordinator, input);
    if (event == PS_COORDINATOR_CLIENT_LOST)
        ps_worker_reset(w);
    if (event == PS_COORDINATOR_CLIENT_MESSAGE && take_message(w, &input->message, &err) < 0)
        ps_worker_leave(w, input->now_ms, &err);
    if (event == PS_COORDINATOR_CLIENT_OTHER &&
        ps_kv_client_step(&w->kv, input, &err) == PS_KV_CLIENT_BROKEN)
        ps_worker_leave(w, input->now_ms, &err);
    /* Weights that were pulled with a push grow stale while there is no task. */
    if (input->kind == PS_INPUT_TICK && w->phase == PS_WORKER_IDLE && !w->is_pulling &&
        !w->params.local)
        w->batches_until_pull = 0;
    advance(w, input->now_ms);
}

void ps_worker_want_rows(struct ps_worker *w, struct ps_batch_rows *sets, bool wants_values,
                         double now_ms)
{
    const struct ps_worker_task *task = &w->batch.task;
    struct ps_error err;
    if (ps_sparse_batch_load(&w->params.sparse_batch, sets, w->kv.server_count, &err) < 0) {
        ps_worker_leave(w, now_ms, &err);
        return;
    }
    if (!wants_values) {
        w->callbacks.supply_rows(w->callbacks.context);
        return;
    }
    w->batch.is_looking_up = true;
    struct ps_msg_lookup lookup = {.read = read_of(w, task),
                                   .is_training = task->is_training,
                                   .precision = precision_of(w, task)};
    ps_kv_client_look_up(&w->kv, lookup, &w->params.sparse_batch);
    advance(w, now_ms);
}

void ps_worker_offer(struct ps_worker *w, size_t first, bool has_rows, double now_ms)
{
    if (w->phase != PS_WORKER_COMPUTING)
        return;
    w->batch.offered = PS_MIN(w->batch.offered, first);
    w->batch.offers_rows = has_rows;
    advance(w, now_ms);
}

void ps_worker_note_progress(const struct ps_worker *w)
{
    const struct ps_worker_batch *b = &w->batch;
    struct ps_message progress = {PS_MSG_PROGRESS, .progress.attempt = b->attempt};
    if (w->phase == PS_WORKER_COMPUTING && !b->task.is_training && !b->task.is_final_pull)
        ps_coordinator_client_send(&w->coordinator, progress);
}

void ps_worker_computed(struct ps_worker *w, const struct ps_worker_result *result, double now_ms)
{
    w->coordinator.is_held = false;
    if (w->phase != PS_WORKER_COMPUTING)
        return;
    w->batch.result = *result;
    ps_worker_account_time(w, now_ms);
    ps_worker_account_batch(w, &w->batch);
    w->phase = PS_WORKER_COMPUTED;
    advance(w, now_ms);
}

bool ps_worker_is_pushing(const struct ps_worker *w)
{
    return w->phase == PS_WORKER_PUSHING;
}

void *ps_worker_body_target(void *worker, ps_peer peer, const struct ps_message *message)
{
    const struct ps_worker *w = worker;
    return ps_kv_client_body_target(&w->kv, peer, message);
}
