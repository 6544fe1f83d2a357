#include "worker/state.h"

#include <math.h>

/* After this many refusals of one batch, the coordinator holds the faster workers back. */
enum { REFUSALS_UNTIL_STARVING = 2 };

#define STALENESS_WEIGHT 0.1 /* of each gradient, in a moving average */

static struct ps_slice whole_block(const struct ps_worker *w)
{
    return (struct ps_slice){0, w->job.layout.count};
}

static bool is_async_training(const struct ps_worker *w)
{
    return w->task.is_training && w->job.options.mode == PS_ASYNC;
}

static enum ps_precision precision_of_task(const struct ps_worker *w)
{
    return w->task.is_training ? w->job.options.wire : PS_FP32;
}

static enum ps_read_mode reading_of_task(const struct ps_worker *w)
{
    return is_async_training(w) || w->task.is_last ? PS_READ_LATEST
           : w->task.is_training                   ? PS_READ_VERSION
                                                   : PS_READ_PINNED;
}

static double look_ahead(const struct ps_worker *w)
{
    return w->job.options.look_ahead && w->task.is_training ? w->usual_staleness : 0;
}

static void expect_weights(struct ps_worker *w)
{
    w->is_pulling = true;
    w->held_version = PS_NO_VERSION;
    w->batches_until_pull = is_async_training(w) ? w->job.options.pull_every : 0;
}

static void start_batch(struct ps_worker *w)
{
    bool has_weights = is_async_training(w) ? w->batches_until_pull > 0
                                            : w->held_version == w->task.version &&
                                                  w->held_precision == precision_of_task(w);
    if (has_weights ? ps_kv_client_is_pushing(&w->transfer) : !ps_kv_client_is_quiet(&w->transfer))
        return;
    if (!has_weights) {
        expect_weights(w);
        struct ps_msg_pull pull = {.read = {reading_of_task(w), w->task.version},
                                   .precision = precision_of_task(w),
                                   .look_ahead = look_ahead(w)};
        ps_kv_client_pull(&w->transfer, pull, whole_block(w), w->replica.weights);
    }
    w->phase = PS_WORKER_COMPUTING;
    w->offered = w->checked = w->job.layout.count;
    w->has_begun_push = w->offers_rows = w->has_added_rows = false;
    w->host.compute(w->host.context, &w->task);
}

static int take_task(struct ps_worker *w, const struct ps_message *m, struct ps_error *err)
{
    struct ps_task task = {.weights = w->replica.weights, .gradient = w->replica.gradient};
    w->batches_left = 1;
    if (m->type == PS_MSG_TRAIN) {
        w->attempt = m->train.attempt;
        w->job.rate_scale = m->train.rate_scale;
        w->batches_left = task.count = m->train.batch_count;
        task.is_training = true;
        task.version = m->train.version;
        task.batch = m->train.batch;
    } else if (m->type == PS_MSG_CHECK) {
        w->attempt = m->check.attempt;
        task.is_check = true;
        task.version = m->check.version;
        task.batch = m->check.batch;
        task.count = m->check.record_count;
    } else {
        w->attempt = m->evaluate.attempt;
        task.version = m->evaluate.version;
        task.first = m->evaluate.first_record;
        task.count = m->evaluate.record_count;
    }
    uint64_t valid_count = w->job.data[PS_DATA_VALID].record_count;
    if (task.count == 0 || (m->type == PS_MSG_EVALUATE &&
                            (task.count > valid_count || task.first > valid_count - task.count)))
        return ps_fail(err, "server 0 gave a task of records that do not exist");
    w->task = task;
    w->refusal_count = 0;
    w->phase = PS_WORKER_STARTING;
    return 0;
}

static int obey(struct ps_worker *w, const struct ps_message *message, struct ps_error *err)
{
    if (message->type == PS_MSG_WELCOME && w->phase == PS_WORKER_JOINING)
        return ps_worker_take_welcome(w, message, err);
    bool is_task = message->type == PS_MSG_TRAIN || message->type == PS_MSG_EVALUATE ||
                   message->type == PS_MSG_CHECK;
    if (is_task && w->phase == PS_WORKER_IDLE)
        return take_task(w, message, err);
    if (message->type == PS_MSG_FINAL_PULL && w->phase >= PS_WORKER_IDLE) {
        w->last_version = message->final_pull.version;
        return 0;
    }
    return ps_fail_passing(err, "server 0 sent an unexpected %s", ps_message_name(message->type));
}

/* Each batch of a task is reported, and any but a done one ends the task. */
static void report(struct ps_worker *w, enum ps_task_outcome outcome, const char *why)
{
    struct ps_message message = {PS_MSG_REPORT, .report = {.attempt = w->attempt,
                                                           .outcome = outcome,
                                                           .staleness = w->transfer.staleness,
                                                           .refusal_count = w->refusal_count,
                                                           .reason = ps_text_span(why)}};
    if (outcome == PS_TASK_DONE)
        message.body = ps_buffer_span(&w->metrics);
    else
        w->batches_until_pull = 0;
    ps_coordinator_client_send(&w->tether, message);
    w->phase = PS_WORKER_IDLE;
    w->refusal_count = 0;
    if (outcome == PS_TASK_DONE && --w->batches_left > 0) {
        w->task.batch = ps_step_plan_follower(&w->job.pace, w->task.batch);
        w->phase = PS_WORKER_STARTING;
    }
}

static void note_arrivals(struct ps_worker *w)
{
    const struct ps_kv_client *t = &w->transfer;
    if (!w->is_pulling || ps_kv_client_pulled_end(t) != SIZE_MAX)
        return;
    w->is_pulling = false;
    w->base_version = t->version;
    w->held_version =
        t->pull.request.read.mode == PS_READ_LATEST ? PS_NO_VERSION : t->pull.request.read.version;
    w->held_precision = t->pull.request.precision;
}

static bool must_clip(const struct ps_worker *w)
{
    return w->job.options.mode == PS_ASYNC && w->job.options.clip > 0;
}

/* Returns whether the gradient is finite from there on. No server takes any before the end. */
static bool check_gradient(struct ps_worker *w, size_t first)
{
    if (!ps_floats_are_finite(w->replica.gradient + first, w->checked - first))
        return false;
    w->checked = first;
    if (!w->has_begun_push)
        ps_kv_client_push(&w->transfer,
                          (struct ps_msg_push){.attempt = w->attempt,
                                               .batch = w->task.batch,
                                               .precision = w->job.options.wire},
                          w->base_version, w->replica.gradient);
    w->has_begun_push = true;
    return true;
}

/* Likewise for the tables. */
static bool check_rows(struct ps_worker *w)
{
    if (w->has_added_rows)
        return true;
    if (!ps_sparse_batch_is_finite(&w->replica.sparse_batch) || !check_gradient(w, w->checked))
        return false;
    ps_kv_client_add_rows(&w->transfer, &w->replica.sparse_batch);
    return w->has_added_rows = true;
}

static void feed_host(struct ps_worker *w)
{
    const struct ps_kv_client *t = &w->transfer;
    if ((w->is_pulling && t->pull.is_refused) || (w->is_looking_up && t->lookup.is_refused)) {
        w->host.abandon(w->host.context);
        return;
    }
    w->host.supply(w->host.context, w->is_pulling ? ps_kv_client_pulled_end(t) : SIZE_MAX);
    if (w->is_looking_up && ps_kv_client_has_rows(t)) {
        w->is_looking_up = false;
        w->host.supply_rows(w->host.context);
    }
    bool has_event = w->offered < w->checked || (w->offers_rows && !w->has_added_rows);
    if (w->is_pulling || !has_event || must_clip(w))
        return;
    if (check_gradient(w, w->offered) && (!w->offers_rows || check_rows(w)))
        ps_kv_client_offer(&w->transfer, w->checked);
    w->offered = w->checked;
}

static void end_push(struct ps_worker *w)
{
    if (!isfinite(ps_metrics_loss(&w->result.metrics)) || !check_gradient(w, 0) || !check_rows(w)) {
        ps_kv_client_drop_push(&w->transfer);
        report(w, PS_TASK_FAILED, PS_DIVERGED_TEXT);
        return;
    }
    if (must_clip(w))
        ps_local_params_clip(&w->replica);
    /* In sync mode the next pull is there before the servers have made its version. */
    bool pulls_too = is_async_training(w) && !w->replica.local;
    if (pulls_too)
        expect_weights(w);
    w->phase = PS_WORKER_PUSHING;
    ps_kv_client_end_push(&w->transfer, is_async_training(w), pulls_too ? w->replica.weights : NULL,
                          look_ahead(w));
}

static int conclude(struct ps_worker *w, struct ps_error *err)
{
    if (w->task.is_last) {
        ps_coordinator_client_send(&w->tether, (struct ps_message){PS_MSG_FINAL_PULL_DONE});
        w->phase = PS_WORKER_IDLE;
        return 0;
    }
    w->metrics.size = 0;
    ps_metrics_put(&w->metrics, &w->result.metrics);
    if (ps_buffer_check(&w->metrics, err) < 0)
        return -1;
    if (w->is_pulling || w->is_looking_up) {
        w->is_pulling = w->is_looking_up = false;
        report(w, PS_TASK_OVERTAKEN, w->transfer.refusal.text);
    } else if (w->result.has_failed) {
        *err = w->result.error;
        if (ps_error_is_the_workers(err))
            return -1;
        ps_kv_client_drop_push(&w->transfer);
        report(w, PS_TASK_FAILED, err->text);
    } else if (w->task.is_training) {
        end_push(w);
    } else {
        report(w, PS_TASK_DONE, "");
    }
    return 0;
}

static int finish_push(struct ps_worker *w, struct ps_error *err)
{
    if (w->transfer.push.is_refused) {
        if (++w->refusal_count >= REFUSALS_UNTIL_STARVING)
            ps_coordinator_client_send(&w->tether, (struct ps_message){PS_MSG_STARVING});
        if (w->replica.local)
            w->batches_until_pull = 0;
        w->phase = PS_WORKER_STARTING;
        return 0;
    }
    w->usual_staleness += STALENESS_WEIGHT * ((double)w->transfer.staleness - w->usual_staleness);
    if (w->replica.local) {
        w->batches_until_pull--;
        if (ps_local_params_step(&w->replica, w->base_version++, err) < 0)
            return -1;
    }
    report(w, PS_TASK_DONE, "");
    return 0;
}

/* Goes through every phase that has what it waits for. */
static int advance(struct ps_worker *w, struct ps_error *err)
{
    const struct ps_kv_client *t = &w->transfer;
    note_arrivals(w);
    if (w->phase == PS_WORKER_CONNECTING && ps_kv_client_is_quiet(t)) {
        w->phase = PS_WORKER_IDLE;
        ps_coordinator_client_settle(&w->tether, &w->job);
        ps_coordinator_client_send(&w->tether,
                                   (struct ps_message){PS_MSG_READY, .generation = t->generation});
    }
    bool is_reading = w->is_pulling || w->is_looking_up;
    if (w->phase == PS_WORKER_COMPUTED && (!is_reading || ps_kv_client_is_quiet(t)) &&
        conclude(w, err) < 0)
        return -1;
    if (w->phase == PS_WORKER_PUSHING && !ps_kv_client_is_pushing(t) && finish_push(w, err) < 0)
        return -1;
    if (w->phase == PS_WORKER_IDLE && w->last_version) {
        w->task = (struct ps_task){
            .version = w->last_version, .weights = w->replica.weights, .is_last = true};
        w->last_version = 0;
        w->phase = PS_WORKER_STARTING;
    }
    if (w->phase == PS_WORKER_STARTING)
        start_batch(w);
    if (w->phase == PS_WORKER_COMPUTING)
        feed_host(w);
    return 0;
}

static void go_on(struct ps_worker *w, double now_ms)
{
    struct ps_error err;
    if (advance(w, &err) < 0)
        ps_worker_leave(w, now_ms, &err);
}

void ps_worker_step(struct ps_worker *w, const struct ps_input *input)
{
    struct ps_error err;
    ps_worker_spend(w, input->now_ms);
    enum ps_coordinator_client_event event = ps_coordinator_client_step(&w->tether, input);
    if (event == PS_COORDINATOR_CLIENT_LOST)
        ps_worker_start_over(w);
    if ((event == PS_COORDINATOR_CLIENT_MESSAGE && obey(w, &input->message, &err) < 0) ||
        (event == PS_COORDINATOR_CLIENT_OTHER &&
         ps_kv_client_step(&w->transfer, input, &err) == PS_KV_CLIENT_BROKEN))
        ps_worker_leave(w, input->now_ms, &err);
    /* Weights that were pulled with a push grow stale while there is no task. */
    if (input->kind == PS_INPUT_TICK && w->phase == PS_WORKER_IDLE && !w->is_pulling &&
        !w->replica.local)
        w->batches_until_pull = 0;
    go_on(w, input->now_ms);
}

void ps_worker_want_rows(struct ps_worker *w, struct ps_row_set *sets, bool wants_values,
                         double now_ms)
{
    struct ps_error err;
    if (ps_sparse_batch_load(&w->replica.sparse_batch, sets, w->transfer.leg_count, &err) < 0) {
        ps_worker_leave(w, now_ms, &err);
        return;
    }
    if (!wants_values) {
        w->host.supply_rows(w->host.context);
        return;
    }
    w->is_looking_up = true;
    ps_kv_client_look_up(&w->transfer,
                         (struct ps_msg_lookup){.read = {reading_of_task(w), w->task.version},
                                                .is_training = w->task.is_training,
                                                .precision = precision_of_task(w)},
                         &w->replica.sparse_batch);
    go_on(w, now_ms);
}

void ps_worker_offer(struct ps_worker *w, size_t first, bool has_rows, double now_ms)
{
    if (w->phase != PS_WORKER_COMPUTING)
        return;
    w->offered = PS_MIN(w->offered, first);
    w->offers_rows = has_rows;
    go_on(w, now_ms);
}

void ps_worker_note_progress(const struct ps_worker *w)
{
    if (w->phase == PS_WORKER_COMPUTING && !w->task.is_training && !w->task.is_last)
        ps_coordinator_client_send(
            &w->tether, (struct ps_message){PS_MSG_PROGRESS, .progress.attempt = w->attempt});
}

void ps_worker_computed(struct ps_worker *w, const struct ps_task_result *result, double now_ms)
{
    w->tether.is_held = false;
    if (w->phase != PS_WORKER_COMPUTING)
        return;
    ps_worker_spend(w, now_ms);
    ps_worker_spend_computing(w, result);
    w->phase = PS_WORKER_COMPUTED;
    w->result = *result;
    go_on(w, now_ms);
}

bool ps_worker_is_pushing(const struct ps_worker *w)
{
    return w->phase == PS_WORKER_PUSHING;
}

void *ps_worker_place(const struct ps_worker *w, ps_peer peer, const struct ps_message *message)
{
    return ps_kv_client_place(&w->transfer, peer, message);
}
