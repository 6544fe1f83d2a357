/* The front of a worker's pipeline: it guesses the next batches, has them loaded, and fetches their
 * embedding rows while an earlier batch computes.
 *
 * In async mode such rows are simply one more step stale. In sync mode they are patched once their
 * step has begun, so a batch computes on exactly the rows that it would have looked up then. */
#include "worker/state.h"

bool ps_worker_preloads(const struct ps_worker *w)
{
    return w->callbacks.load && !w->is_for_ps_eval;
}

void ps_worker_add_batch(struct ps_worker *w, struct ps_worker_task task)
{
    struct ps_worker_batch *b = ps_worker_batch_at(w, w->batch_count++);
    bool is_preloaded = ps_worker_preloads(w) && !task.is_final_pull;
    task.input = (size_t)(b - w->batches);
    *b = (struct ps_worker_batch){.task = task,
                                  .stage = is_preloaded ? PS_BATCH_QUEUED : PS_BATCH_LOADED,
                                  .is_preloaded = is_preloaded,
                                  .pulled_version = PS_NO_VERSION,
                                  .rows = b->rows,
                                  .report = b->report};
    if (task.is_training)
        w->last_batch = task.batch;
}

void ps_worker_drop_batches(struct ps_worker *w, size_t position)
{
    for (; w->batch_count > position; w->batch_count--) {
        const struct ps_worker_batch *b = ps_worker_batch_at(w, w->batch_count - 1);
        w->loading = w->loading == b ? NULL : w->loading;
        w->fetching = w->fetching == b ? NULL : w->fetching;
        w->computing = w->computing == b ? NULL : w->computing;
    }
}

void ps_worker_take_lease(struct ps_worker *w, const struct ps_msg_train *lease)
{
    size_t kept_count = 0;
    w->unqueued = (struct ps_slice){0};
    for (uint64_t batch = lease->batch; kept_count < PS_MIN(w->batch_count, lease->batch_count) &&
                                        ps_worker_batch_at(w, kept_count)->task.batch == batch;
         batch = ps_job_next_in_lease(&w->job, batch))
        kept_count++;
    if (w->batch_count > 0)
        w->has_guessed_wrong = kept_count == 0;
    w->takes_every_batch = lease->batch == w->last_reported + 1;
    w->may_guess = !lease->is_isolated;
    if (kept_count < lease->batch_count || lease->is_isolated)
        ps_worker_drop_batches(w, kept_count);
    if (kept_count == 0)
        ps_worker_add_batch(w, (struct ps_worker_task){.is_training = true, .batch = lease->batch});
    w->last_batch = ps_worker_batch_at(w, w->batch_count - 1)->task.batch;
}

static bool is_evaluating(const struct ps_worker *w)
{
    return w->leased_count > 0 && w->unqueued.first < w->unqueued.end;
}

static void add_evaluation_batch(struct ps_worker *w)
{
    uint64_t first = w->unqueued.first;
    w->unqueued.first = first + PS_MIN(w->job.options.eval_batch, w->unqueued.end - first);
    ps_worker_add_batch(w, (struct ps_worker_task){.first = first,
                                                   .count = w->unqueued.first - first,
                                                   .is_continued = true,
                                                   .has_more = is_evaluating(w)});
}

/* One batch computes and one is loaded. Fetching and pushing take a batch each. */
static size_t depth_of(const struct ps_worker *w)
{
    const struct ps_pipeline_plan *plan = &w->job.pipeline;
    if (!ps_worker_preloads(w))
        return 1;
    if (is_evaluating(w))
        return w->job.layout.table_count > 0 ? 3 : 2;
    return 2 + (size_t)plan->fetches_ahead + (size_t)plan->overlaps_push;
}

/* A worker keeps to its lane, or to the lanes of its block, unless it computes every batch. */
static uint64_t guess_next_batch(const struct ps_worker *w)
{
    const struct ps_slice *block = &w->block.batches;
    bool has_block = block->first < block->end;
    if (w->takes_every_batch || (has_block && w->last_batch + 1 != block->end))
        return w->last_batch + 1;
    return ps_step_plan_next_in_lane(&w->job.step_plan, has_block ? block->first : w->last_batch);
}

/* After a wrong guess a worker risks just one more, and fetches no rows for that. */
static void fill_ring(struct ps_worker *w)
{
    const struct ps_step_plan *plan = &w->job.step_plan;
    while (w->batch_count < depth_of(w)) {
        if (is_evaluating(w)) {
            add_evaluation_batch(w);
            continue;
        }
        bool is_guess = w->batch_count >= w->leased_count;
        bool is_rash = w->has_guessed_wrong && w->batch_count > w->leased_count;
        if (is_guess && (!w->may_guess || !ps_worker_preloads(w) || is_rash))
            return;
        uint64_t next =
            is_guess ? guess_next_batch(w) : ps_job_next_in_lease(&w->job, w->last_batch);
        if (is_guess && next >= ps_step_plan_first_batch(plan, plan->version_count))
            return;
        ps_worker_add_batch(w, (struct ps_worker_task){.is_training = true, .batch = next});
    }
}

void ps_worker_load_ahead(struct ps_worker *w)
{
    fill_ring(w);
    for (size_t i = 0; i < w->batch_count && !w->is_loading; i++) {
        struct ps_worker_batch *b = ps_worker_batch_at(w, i);
        if (b->stage != PS_BATCH_QUEUED)
            continue;
        b->stage = PS_BATCH_LOADING;
        b->was_guess = i >= w->leased_count;
        w->loading = b;
        w->is_loading = true;
        w->callbacks.load(w->callbacks.context, &b->task);
    }
}

/* A guess may fail for no fault, such as a stream's batch that has not arrived. */
void ps_worker_take_input(struct ps_worker *w, struct ps_batch_rows *sets,
                          const struct ps_error *failure)
{
    struct ps_worker_batch *b = w->loading;
    w->loading = NULL;
    w->is_loading = false;
    if (!b)
        return;
    size_t position =
        (b->task.input + PS_PIPELINE_DEPTH_MAX - w->first_batch) % PS_PIPELINE_DEPTH_MAX;
    if (!failure) {
        b->stage = PS_BATCH_LOADED;
        b->sets = sets;
        b->rows_state = w->job.layout.table_count > 0 ? PS_ROWS_ABSENT : PS_ROWS_READY;
    } else if (!b->was_guess) {
        b->stage = PS_BATCH_COMPUTED;
        b->has_failed = true;
        b->error = *failure;
    } else if (position < w->leased_count) {
        b->stage = PS_BATCH_QUEUED;
    } else {
        w->may_guess = false;
        ps_worker_drop_batches(w, position);
    }
}

void ps_worker_forget_rows(struct ps_worker *w, struct ps_worker_batch *b)
{
    w->fetching = w->fetching == b ? NULL : w->fetching;
    b->pulled_version = PS_NO_VERSION;
    if (w->job.layout.table_count > 0)
        b->rows_state = PS_ROWS_ABSENT;
}

static void take_rows(struct ps_worker *w, struct ps_worker_batch *b)
{
    const struct ps_kv_client *kv = &w->kv;
    bool is_async = ps_worker_is_async(w, b);
    w->fetching = NULL;
    if (kv->lookup.is_refused) {
        b->rows_state = PS_ROWS_REFUSED;
        return;
    }
    bool is_ahead =
        b->task.is_training && !is_async && kv->lookup.request.read.mode == PS_READ_LATEST;
    b->rows_state = is_ahead ? PS_ROWS_AHEAD : PS_ROWS_READY;
    b->oldest_version = kv->lookup.oldest_version;
    b->newest_version = kv->lookup.newest_version;
    if (b->is_preloaded) {
        b->pulled_version = PS_MIN(b->pulled_version, kv->lookup.first_server_version);
    } else {
        b->sets = NULL;
        w->callbacks.supply_rows(w->callbacks.context);
    }
}

/* The rows of the batch whose turn it is. With several micro-batches of one step on a worker, rows
 * that were fetched ahead are of the right step already. */
static bool make_due_request(const struct ps_worker *w, struct ps_worker_batch *b,
                             struct ps_msg_lookup *request)
{
    if (b->rows_state == PS_ROWS_AHEAD && b->oldest_version == w->version &&
        b->newest_version == w->version)
        b->rows_state = PS_ROWS_READY;
    request->read = ps_worker_read_of(w, b);
    request->is_patch = b->rows_state == PS_ROWS_AHEAD;
    request->held_version = request->is_patch ? b->oldest_version : 0;
    return b->rows_state < PS_ROWS_READY;
}

/* Rows are fetched one batch ahead, as late as still hides the transfer: once the batch before
 * has its weights and computes. In sync mode that may also be while the worker has no task. */
static bool may_fetch_ahead(struct ps_worker *w, size_t position)
{
    bool is_doubtful = position >= w->leased_count && w->has_guessed_wrong;
    /* An evaluation reads a snapshot, which nothing changes. */
    bool is_planned = (w->job.pipeline.fetches_ahead && !ps_worker_is_warming_up(w)) ||
                      !ps_worker_batch_at(w, position)->task.is_training;
    if (!is_planned || is_doubtful || w->is_pulling)
        return false;
    if (position == 0)
        return w->job.options.mode == PS_SYNC;
    return ps_worker_batch_at(w, position - 1)->stage >= PS_BATCH_COMPUTING;
}

static struct ps_worker_batch *choose_lookup(struct ps_worker *w, struct ps_msg_lookup *request)
{
    const struct ps_worker_batch *next = ps_worker_next_to_compute(w);
    for (size_t i = 0; i < w->batch_count; i++) {
        struct ps_worker_batch *b = ps_worker_batch_at(w, i);
        if (!b->sets || b->stage > PS_BATCH_COMPUTING || b->is_cancelled)
            continue;
        *request = (struct ps_msg_lookup){.read.mode = PS_READ_LATEST,
                                          .is_training = b->task.is_training,
                                          .precision = ps_worker_precision(w, b)};
        if (!b->task.is_training)
            request->read = ps_worker_read_of(w, b);
        bool is_due = b == next || b == w->computing;
        if (is_due ? make_due_request(w, b, request)
                   : b->rows_state == PS_ROWS_ABSENT && may_fetch_ahead(w, i))
            return b;
    }
    return NULL;
}

int ps_worker_fetch_rows(struct ps_worker *w, struct ps_error *err)
{
    /* A batch without keys has its rows at once, so this goes round until a lookup is under way. */
    while (!ps_kv_client_is_looking_up(&w->kv)) {
        if (w->fetching)
            take_rows(w, w->fetching);
        struct ps_msg_lookup request;
        struct ps_worker_batch *b = choose_lookup(w, &request);
        if (!b)
            return 0;
        if (!request.is_patch &&
            ps_sparse_batch_load(&b->rows, b->sets, w->kv.server_count, err) < 0)
            return -1;
        w->fetching = b;
        ps_kv_client_look_up(&w->kv, request, &b->rows);
    }
    return 0;
}
