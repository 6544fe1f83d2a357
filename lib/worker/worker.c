#include "worker/state.h"

#include <math.h>

static void swap(float **a, float **b)
{
    float *first = *a;
    *a = *b;
    *b = first;
}

struct ps_read ps_worker_read_of(const struct ps_worker *w, const struct ps_worker_batch *b)
{
    if (ps_worker_is_async(w, b) || b->task.is_final_pull)
        return (struct ps_read){PS_READ_LATEST, w->version};
    return (struct ps_read){b->task.is_training ? PS_READ_VERSION : PS_READ_PINNED, w->version};
}

double ps_worker_look_ahead(const struct ps_worker *w, const struct ps_worker_batch *b)
{
    return w->job.options.look_ahead && b->task.is_training ? w->mean_staleness : 0;
}

void ps_worker_expect_weights(struct ps_worker *w, const struct ps_worker_batch *b)
{
    w->is_pulling = true;
    w->pull_count++;
    w->held_version = PS_NO_VERSION;
    w->batches_until_pull = ps_worker_is_async(w, b) ? w->job.options.pull_every : 0;
}

static void note_pull_done(struct ps_worker *w)
{
    const struct ps_msg_pull *pull = &w->kv.pull.request;
    if (!(w->is_pulling || w->is_refreshing) || ps_kv_client_pulled_end(&w->kv) != SIZE_MAX)
        return;
    if (w->is_refreshing)
        swap(&w->params.weights, &w->params.spare_weights);
    w->is_pulling = w->is_refreshing = false;
    w->base_version = w->kv.version;
    w->held_version = pull->read.mode == PS_READ_LATEST ? PS_NO_VERSION : pull->read.version;
    w->held_precision = pull->precision;
}

static bool holds_weights_for(const struct ps_worker *w, const struct ps_worker_batch *b)
{
    bool wants_newest = b->refusal_count > 0 || !b->is_preloaded || ps_worker_is_warming_up(w);
    if (ps_worker_is_async(w, b))
        return w->batches_until_pull > 0 && !(w->is_refreshing && wants_newest);
    return w->is_for_ps_eval ||
           (w->held_version == w->version && w->held_precision == ps_worker_precision(w, b));
}

/* The pull begins at once, even if the batch is still being loaded. */
static void ask_for_weights(struct ps_worker *w, struct ps_worker_batch *b)
{
    bool is_pushing = ps_kv_client_is_pushing(&w->kv);
    if (holds_weights_for(w, b)) {
        b->has_weights = !is_pushing || b != ps_worker_batch_at(w, 0);
    } else if (!is_pushing && !ps_kv_client_is_pulling(&w->kv)) {
        b->has_weights = true;
        ps_worker_expect_weights(w, b);
        struct ps_msg_pull pull = {.read = ps_worker_read_of(w, b),
                                   .precision = ps_worker_precision(w, b),
                                   .look_ahead = ps_worker_look_ahead(w, b)};
        ps_kv_client_pull(&w->kv, pull, (struct ps_slice){0, w->job.layout.count},
                          w->params.weights);
    }
}

struct ps_worker_batch *ps_worker_next_to_compute(struct ps_worker *w)
{
    bool is_overlapped = w->job.pipeline.overlaps_push && !ps_worker_is_warming_up(w) &&
                         w->batch_count > 0 && ps_worker_batch_at(w, 0)->stage == PS_BATCH_PUSHING;
    size_t position = is_overlapped ? 1 : 0;
    if (w->computing || position >= PS_MIN(w->batch_count, w->leased_count))
        return NULL;
    struct ps_worker_batch *b = ps_worker_batch_at(w, position);
    return b->stage < PS_BATCH_COMPUTING ? b : NULL;
}

/* Whether a server has passed the batch's step, so that another worker must have done the batch. */
static bool is_overtaken(const struct ps_worker *w, const struct ps_worker_batch *b)
{
    return (b->has_weights && w->is_pulling && w->kv.pull.is_refused) ||
           b->rows_state == PS_ROWS_REFUSED;
}

static void start_computing(struct ps_worker *w, struct ps_worker_batch *b)
{
    if (w->params.spare_gradient)
        swap(&w->params.gradient, &w->params.spare_gradient);
    if (!w->is_pulling)
        b->pulled_version = PS_MIN(b->pulled_version, w->base_version);
    b->task.version = w->version;
    b->task.weights = w->params.weights;
    b->task.weights_id = ps_worker_is_async(w, b) ? 0 : w->pull_count;
    b->task.gradient = w->params.gradient;
    b->task.input_ms = w->unsettled_ms[PS_ACTIVITY_INPUT];
    b->task.wire_ms = w->unsettled_ms[PS_ACTIVITY_NETWORK];
    b->stage = PS_BATCH_COMPUTING;
    b->offered = b->checked = w->job.layout.count;
    b->has_begun_push = b->offers_rows = b->has_added_rows = false;
    w->computing = b;
    w->callbacks.compute(w->callbacks.context, &b->task);
}

static void start_next(struct ps_worker *w)
{
    struct ps_worker_batch *b = ps_worker_next_to_compute(w);
    if (b && !b->has_weights)
        ask_for_weights(w, b);
    if (!b || !b->has_weights || b->stage != PS_BATCH_LOADED)
        return;
    if (is_overtaken(w, b))
        b->stage = PS_BATCH_COMPUTED;
    else if (!b->is_preloaded || b->rows_state == PS_ROWS_READY)
        start_computing(w, b);
}

/* Overlaps the transfers with the computation: passes on the weights that have arrived, and pushes
 * the part of the gradient that is final. */
static void stream_batch(struct ps_worker *w, struct ps_worker_batch *b)
{
    void *context = w->callbacks.context;
    if (b->is_cancelled)
        return;
    if (is_overtaken(w, b)) {
        b->sets = NULL;
        w->callbacks.cancel(context);
        return;
    }
    w->callbacks.supply_weights(context,
                                w->is_pulling ? ps_kv_client_pulled_end(&w->kv) : SIZE_MAX);
    ps_worker_stream_gradient(w, b);
}

/* A task other than training has the ring to itself. */
static void take_single_task(struct ps_worker *w, struct ps_worker_task task, uint64_t version)
{
    if (w->is_for_ps_eval) {
        task.eval_welcome = ps_buffer_span(&w->job_bytes);
        task.candidate = ps_buffer_span(&w->candidate);
    }
    w->leased_count = 1;
    w->unqueued = (struct ps_slice){0};
    if (!w->is_for_ps_eval && !task.is_check && task.count > w->job.options.eval_batch) {
        w->leased_count = ps_divide_up(task.count, w->job.options.eval_batch);
        w->unqueued =
            (struct ps_slice){task.first + w->job.options.eval_batch, task.first + task.count};
        task.count = w->job.options.eval_batch;
        task.has_more = true;
    }
    ps_worker_drop_batches(w, 0);
    ps_worker_add_batch(w, task);
    w->version = version;
    w->may_guess = false;
}

static int take_task(struct ps_worker *w, const struct ps_message *m, struct ps_error *err)
{
    const struct ps_msg_evaluate *range = &m->evaluate;
    uint64_t valid_count = w->job.data[PS_DATA_VALID].record_count;
    if (m->type == PS_MSG_TRAIN && m->train.batch_count > 0) {
        if (ps_block_sum_begin(&w->block, &w->job, &m->train, err) < 0)
            return -1;
        w->attempt = m->train.attempt;
        w->version = m->train.version;
        w->leased_count = m->train.batch_count;
        w->job.rate_scale = m->train.rate_scale;
        ps_worker_take_lease(w, &m->train);
    } else if (m->type == PS_MSG_CHECK && m->check.record_count > 0) {
        w->attempt = m->check.attempt;
        struct ps_worker_task task = {
            .is_check = true, .batch = m->check.batch, .count = m->check.record_count};
        take_single_task(w, task, m->check.version);
    } else if (m->type == PS_MSG_EVALUATE && range->record_count > 0 &&
               range->record_count <= valid_count &&
               range->first_record <= valid_count - range->record_count) {
        w->attempt = range->attempt;
        struct ps_worker_task task = {.first = range->first_record, .count = range->record_count};
        take_single_task(w, task, range->version);
    } else {
        return ps_fail(err, "server 0 gave a task of records that do not exist");
    }
    return 0;
}

static bool is_task(const struct ps_worker *w, enum ps_message_type type)
{
    if (w->is_for_ps_eval)
        return type == PS_MSG_EVALUATE && w->candidate.size > 0;
    bool may_train = w->coordinator.config.role == PS_ROLE_WORKER;
    return type == PS_MSG_EVALUATE || (may_train && (type == PS_MSG_TRAIN || type == PS_MSG_CHECK));
}

static bool is_idle(const struct ps_worker *w)
{
    return w->phase == PS_WORKER_READY && w->leased_count == 0;
}

static int take_message(struct ps_worker *w, const struct ps_message *m, struct ps_error *err)
{
    bool is_welcome = m->type == PS_MSG_WELCOME || m->type == PS_MSG_EVAL_WELCOME;
    if (is_welcome && w->phase == PS_WORKER_JOINING)
        return ps_worker_take_welcome(w, m, err);
    if (is_task(w, m->type) && is_idle(w))
        return take_task(w, m, err);
    if (m->type == PS_MSG_SET_CANDIDATE && is_idle(w) && w->is_for_ps_eval) {
        w->candidate.size = 0;
        ps_put_bytes(&w->candidate, m->body.data, m->body.size);
        return ps_buffer_check(&w->candidate, err);
    }
    if (m->type == PS_MSG_FINAL_PULL && w->phase == PS_WORKER_READY && !w->is_for_ps_eval) {
        w->final_pull_version = m->final_pull.version;
        return 0;
    }
    return ps_fail_transient(err, "server 0 sent an unexpected %s", ps_message_name(m->type));
}

void ps_worker_report(struct ps_worker *w, enum ps_task_outcome outcome, const char *reason)
{
    const struct ps_worker_batch *b = ps_worker_batch_at(w, 0);
    struct ps_message message = {PS_MSG_REPORT, .report = {.attempt = w->attempt,
                                                           .outcome = outcome,
                                                           .staleness = w->kv.staleness,
                                                           .refusal_count = b->refusal_count,
                                                           .reason = ps_text_span(reason)}};
    if (outcome == PS_TASK_DONE)
        message.body = ps_buffer_span(&b->report);
    if (b->task.is_final_pull)
        message = (struct ps_message){PS_MSG_FINAL_PULL_DONE};
    if (outcome != PS_TASK_DONE || !b->task.has_more)
        ps_coordinator_client_send(&w->coordinator, message);
    if (b->task.is_training)
        w->last_reported = b->task.batch;
    if (outcome == PS_TASK_DONE) {
        w->first_batch = (w->first_batch + 1) % PS_PIPELINE_DEPTH_MAX;
        w->batch_count--;
        w->leased_count--;
        return;
    }
    ps_worker_drop_batches(w, 0);
    w->leased_count = w->batches_until_pull = 0;
    w->may_guess = false;
}

/* For the oldest batch, once nothing more is arriving for it. */
static int take_result(struct ps_worker *w, struct ps_worker_batch *b, struct ps_error *err)
{
    if (ps_buffer_check(&b->report, err) < 0)
        return -1;
    if (is_overtaken(w, b)) {
        w->is_pulling = false;
        ps_worker_report(w, PS_TASK_OVERTAKEN, w->kv.refusal.text);
    } else if (b->has_failed && !b->task.is_final_pull) {
        *err = b->error;
        if (ps_error_is_worker_fault(err))
            return -1;
        ps_kv_client_drop_push(&w->kv);
        ps_worker_report(w, PS_TASK_FAILED, err->text);
    } else if (b->task.is_training) {
        ps_worker_end_push(w);
    } else {
        ps_worker_report(w, PS_TASK_DONE, "");
    }
    return 0;
}

/* Takes the oldest batches as far as they can go. */
static int retire_batches(struct ps_worker *w, struct ps_error *err)
{
    while (w->leased_count > 0 && w->batch_count > 0) {
        struct ps_worker_batch *b = ps_worker_batch_at(w, 0);
        bool is_reading = w->fetching == b || ps_kv_client_is_pulling(&w->kv);
        int result;
        if (b->stage == PS_BATCH_COMPUTED && !is_reading)
            result = take_result(w, b, err);
        else if (b->stage == PS_BATCH_PUSHING && !ps_kv_client_is_pushing(&w->kv))
            result = ps_worker_take_push_reply(w, err);
        else
            return 0;
        if (result < 0)
            return -1;
    }
    return 0;
}

/* The servers get the most urgent request first: the end of a push, the rows and weights that the
 * next computation waits for, and last the rows of a later batch. */
static int run_pipeline(struct ps_worker *w, struct ps_error *err)
{
    if (retire_batches(w, err) < 0)
        return -1;
    if (is_idle(w) && w->final_pull_version) {
        take_single_task(w, (struct ps_worker_task){.is_final_pull = true}, w->final_pull_version);
        w->final_pull_version = 0;
    }
    ps_worker_load_ahead(w);
    if (ps_worker_fetch_rows(w, err) < 0)
        return -1;
    start_next(w);
    if (ps_worker_fetch_rows(w, err) < 0)
        return -1;
    if (w->computing)
        stream_batch(w, w->computing);
    /* A batch's last rows, or a refusal, may just have made its result due. */
    const struct ps_worker_batch *oldest = ps_worker_batch_at(w, 0);
    bool is_due = w->leased_count > 0 && oldest->stage == PS_BATCH_COMPUTED &&
                  w->fetching != oldest && !ps_kv_client_is_pulling(&w->kv);
    return is_due;
}

static void advance(struct ps_worker *w, double now_ms)
{
    struct ps_error err;
    note_pull_done(w);
    if (w->phase == PS_WORKER_CONNECTING && ps_kv_client_is_idle(&w->kv)) {
        w->phase = PS_WORKER_READY;
        ps_coordinator_client_set_job(&w->coordinator, &w->job);
        ps_coordinator_client_send(
            &w->coordinator, (struct ps_message){PS_MSG_READY, .generation = w->kv.generation});
    }
    int result = w->phase == PS_WORKER_READY;
    while (result > 0)
        result = run_pipeline(w, &err);
    if (result < 0)
        ps_worker_leave(w, now_ms, &err);
}

/* In async mode, weights that came with a push and rows that were fetched ahead grow stale while
 * there is no task. */
static void note_idle_tick(struct ps_worker *w)
{
    if (!w->is_pulling && !w->params.local)
        w->batches_until_pull = 0;
    for (size_t i = 0; w->job.options.mode == PS_ASYNC && i < w->batch_count; i++)
        ps_worker_forget_rows(w, ps_worker_batch_at(w, i));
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
    if (input->kind == PS_INPUT_TICK && is_idle(w))
        note_idle_tick(w);
    advance(w, input->now_ms);
}

void ps_worker_loaded(struct ps_worker *w, struct ps_batch_rows *sets,
                      const struct ps_error *failure, double now_ms)
{
    ps_worker_account_time(w, now_ms);
    ps_worker_take_input(w, sets, failure);
    ps_worker_update_hold(w);
    advance(w, now_ms);
}

void ps_worker_want_rows(struct ps_worker *w, struct ps_batch_rows *sets, bool wants_values,
                         double now_ms)
{
    struct ps_worker_batch *b = w->computing;
    struct ps_error err;
    if (wants_values) {
        b->sets = sets;
        b->rows_state = PS_ROWS_ABSENT;
        advance(w, now_ms);
    } else if (ps_sparse_batch_load(&b->rows, sets, w->kv.server_count, &err) < 0) {
        ps_worker_leave(w, now_ms, &err);
    } else {
        w->callbacks.supply_rows(w->callbacks.context);
    }
}

void ps_worker_offer(struct ps_worker *w, size_t first, bool has_rows, double now_ms)
{
    struct ps_worker_batch *b = w->computing;
    if (!b)
        return;
    b->offered = PS_MIN(b->offered, first);
    b->offers_rows = has_rows;
    advance(w, now_ms);
}

void ps_worker_note_progress(const struct ps_worker *w)
{
    const struct ps_worker_batch *b = &w->batches[w->first_batch];
    struct ps_message progress = {PS_MSG_PROGRESS, .progress.attempt = w->attempt};
    if (w->leased_count > 0 && !b->task.is_training && !b->task.is_final_pull)
        ps_coordinator_client_send(&w->coordinator, progress);
}

static void keep_result(const struct ps_worker *w, struct ps_worker_batch *b,
                        const struct ps_worker_result *result)
{
    b->stage = PS_BATCH_COMPUTED;
    b->has_failed = result->has_failed;
    b->has_finite_loss = isfinite(ps_metrics_loss(&result->metrics));
    if (result->has_failed)
        b->error = result->error;
    b->report.size = 0;
    if (w->is_for_ps_eval)
        ps_put_bytes(&b->report, result->eval_report.data, result->eval_report.size);
    else if (!b->task.has_more)
        ps_metrics_put(&b->report, &result->metrics);
}

void ps_worker_computed(struct ps_worker *w, const struct ps_worker_result *result, double now_ms)
{
    struct ps_worker_batch *b = w->computing;
    w->has_stray_computation = false;
    ps_worker_update_hold(w);
    if (!b)
        return;
    ps_worker_account_time(w, now_ms);
    ps_worker_account_result(w, result);
    w->computing = NULL;
    if (b->is_cancelled)
        b->stage = PS_BATCH_LOADED;
    else
        keep_result(w, b, result);
    b->is_cancelled = false;
    advance(w, now_ms);
}

bool ps_worker_is_pushing(const struct ps_worker *w)
{
    return w->batch_count > 0 && w->batches[w->first_batch].stage == PS_BATCH_PUSHING;
}

void *ps_worker_body_target(void *worker, ps_peer peer, const struct ps_message *message)
{
    const struct ps_worker *w = worker;
    return ps_kv_client_body_target(&w->kv, peer, message);
}
