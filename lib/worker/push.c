/* The end of a worker's pipeline: it checks a batch's gradient, and pushes it. No server applies
 * any part before the push ends. In a block, each batch pushes its own rows, but only the last
 * pushes a dense gradient: the sum of all. */
#include "worker/state.h"

#include <stdatomic.h>

/* After this many refusals of one batch, the coordinator holds the faster workers back. */
enum { REFUSALS_UNTIL_STARVING = 2 };

#define STALENESS_WEIGHT 0.1 /* of each gradient, in a moving average */

/* In sync mode the servers clip the whole step's gradient. */
static bool must_clip(const struct ps_worker *w)
{
    return w->job.options.mode == PS_ASYNC && w->job.options.clip > 0;
}

/* A range of a batch's dense gradient that has become final. */
struct final_range {
    const struct ps_block_sum *block;
    const struct ps_worker_task *task;
    struct ps_slice range;
    atomic_bool has_failed;
};

/* A piece is summed while its check has it in the cache. One that is not finite ends the lease, so
 * it does not matter what else has been summed. */
static void take_piece(void *context, size_t number, size_t thread)
{
    struct final_range *f = context;
    size_t first = f->range.first + number * PS_PIECE_FLOATS;
    struct ps_slice piece = {first, PS_MIN(first + PS_PIECE_FLOATS, f->range.end)};
    if (!ps_floats_are_finite(f->task->gradient + first, piece.end - first))
        f->has_failed = true;
    else if (ps_block_sum_has(f->block, f->task->batch))
        ps_block_sum_add(f->block, f->task->batch, f->task->gradient, piece);
}

static void begin_push(struct ps_worker *w, struct ps_worker_batch *b)
{
    bool is_summed = ps_block_sum_has(&w->block, b->task.batch);
    struct ps_msg_push push = {
        .attempt = w->attempt, .batch = b->task.batch, .precision = w->job.options.wire};
    ps_kv_client_push(&w->kv, push, PS_MIN(b->pulled_version, w->base_version),
                      is_summed ? ps_block_sum_total(&w->block) : b->task.gradient);
    if (is_summed && b->task.batch + 1 < w->block.batches.end)
        ps_kv_client_defer_dense(&w->kv);
    b->has_begun_push = true;
}

/* Adds the dense gradient from `first` on to the push, or returns false if it is not finite. */
static bool push_dense(struct ps_worker *w, struct ps_worker_batch *b, size_t first)
{
    struct final_range f = {.block = &w->block, .task = &b->task, .range = {first, b->checked}};
    ps_parallel_for_run(w->callbacks.threads, ps_divide_up(b->checked - first, PS_PIECE_FLOATS),
                        take_piece, &f);
    if (f.has_failed)
        return false;
    b->checked = first;
    if (!b->has_begun_push)
        begin_push(w, b);
    return true;
}

/* Likewise for the sparse gradient. */
static bool push_rows(struct ps_worker *w, struct ps_worker_batch *b)
{
    if (b->has_added_rows)
        return true;
    if (!ps_sparse_batch_is_finite(&b->rows) || !push_dense(w, b, b->checked))
        return false;
    ps_kv_client_add_rows(&w->kv, &b->rows);
    b->has_added_rows = true;
    return true;
}

void ps_worker_stream_gradient(struct ps_worker *w, struct ps_worker_batch *b)
{
    bool has_more = b->offered < b->checked || (b->offers_rows && !b->has_added_rows);
    bool is_its_turn = b == ps_worker_batch_at(w, 0) && !w->is_pulling && !w->is_refreshing;
    if (!has_more || !is_its_turn || must_clip(w))
        return;
    if (push_dense(w, b, b->offered) && (!b->offers_rows || push_rows(w, b)))
        ps_kv_client_offer(&w->kv, b->checked);
    b->offered = b->checked;
    b->offers_rows = false; /* rows that are not finite are not checked at every input */
}

void ps_worker_end_push(struct ps_worker *w)
{
    struct ps_worker_batch *b = ps_worker_batch_at(w, 0);
    if (!b->has_finite_loss || !push_dense(w, b, 0) || !push_rows(w, b)) {
        ps_kv_client_drop_push(&w->kv);
        ps_worker_report(w, PS_TASK_FAILED, PS_DIVERGED_TEXT);
        return;
    }
    if (must_clip(w))
        ps_local_params_clip(&w->params, b->task.gradient, &b->rows);
    /* In sync mode the next pull is there before the servers have made its version. */
    bool is_async = ps_worker_is_async(w, b);
    float *pull_into = NULL;
    if (w->params.spare_weights) {
        pull_into = w->params.spare_weights;
        w->is_refreshing = true;
    } else if (is_async && !w->params.local) {
        pull_into = w->params.weights;
        ps_worker_expect_weights(w, b);
    }
    b->stage = PS_BATCH_PUSHING;
    ps_kv_client_end_push(&w->kv, is_async, pull_into, ps_worker_look_ahead(w, b));
}

/* A gradient that was refused as too stale is computed again, on newer weights and rows. So is the
 * next batch, which would be no fresher. */
static void start_again(struct ps_worker *w)
{
    struct ps_worker_batch *b = ps_worker_batch_at(w, 0);
    if (++b->refusal_count >= REFUSALS_UNTIL_STARVING)
        ps_coordinator_client_send(&w->coordinator, (struct ps_message){PS_MSG_STARVING});
    if (w->params.local)
        w->batches_until_pull = 0;
    for (size_t i = 0; i < w->batch_count; i++) {
        b = ps_worker_batch_at(w, i);
        b->has_weights = false;
        ps_worker_forget_rows(w, b);
        if (b == w->computing) {
            b->is_cancelled = true;
            w->callbacks.cancel(w->callbacks.context);
        } else if (b->stage > PS_BATCH_COMPUTING && !b->has_failed) {
            b->stage = PS_BATCH_LOADED;
        }
    }
}

int ps_worker_take_push_reply(struct ps_worker *w, struct ps_error *err)
{
    if (w->kv.push.is_refused) {
        start_again(w);
        return 0;
    }
    w->mean_staleness += STALENESS_WEIGHT * ((double)w->kv.staleness - w->mean_staleness);
    if (w->params.local) {
        w->batches_until_pull--;
        if (ps_local_params_step(&w->params, w->base_version++, err) < 0)
            return -1;
    }
    ps_worker_report(w, PS_TASK_DONE, "");
    return 0;
}
