#include "coordinator/state.h"

#include "base/text.h"
#include "coordinator/batch_blocks.h"
#include "coordinator/task_failures.h"

#include <math.h>
#include <stdio.h>

enum {
    STARVING_MIN_MS = 250,
    /* A worker that fails leaves the task to the others for a while, longer each time. */
    BACKOFF_MS = 100,
    BACKOFF_MAX_MS = 5000,
};

#define SPEED_WEIGHT 0.3 /* of each lease, in a worker's batch_ms */

void ps_leases_add_idle(struct ps_coordinator *c, struct ps_cluster_member *worker)
{
    worker->work.is_idle = true;
    /* Workers that have chunks in their caches stay ahead of those that stand by. */
    if (worker->work.has_trained && worker->work.failure_count == 0)
        TAILQ_INSERT_HEAD(&c->leases.idle, worker, work.idle_link);
    else
        TAILQ_INSERT_TAIL(&c->leases.idle, worker, work.idle_link);
}

static void remove_idle(struct ps_leases *l, struct ps_cluster_member *member)
{
    if (member->work.is_idle)
        TAILQ_REMOVE(&l->idle, member, work.idle_link);
    member->work.is_idle = false;
}

static uint64_t grant(struct ps_coordinator *c, struct ps_cluster_member *member,
                      enum ps_work_kind kind, struct ps_task_queue *queue, uint64_t task)
{
    remove_idle(&c->leases, member);
    member->work.kind = kind;
    ps_task_lease_grant(&member->work.lease, queue, task, ++c->leases.last_attempt, c->now_ms);
    return member->work.lease.attempt;
}

/* The batch that follows in the same slot of the sampler, if it is open. */
static struct ps_task_queue_entry *open_follower(const struct ps_coordinator *c, uint64_t batch)
{
    uint64_t follower = ps_step_plan_next_in_lane(&c->job->step_plan, batch);
    struct ps_task_queue_entry *entry = ps_task_queue_find(&c->leases.training, follower);
    return entry && entry->holder_count == 0 ? entry : NULL;
}

static bool is_suspect(const struct ps_task_queue_entry *entry)
{
    return entry->retry.death_count > 0 || entry->retry.hang_count > 0;
}

/* Async: adds the batches that follow in the lane to the lease. */
static void queue_followers(struct ps_coordinator *c, struct ps_member_work *work)
{
    for (; work->queued_count + 1 < c->job->step_plan.task_batches; work->queued_count++) {
        struct ps_task_queue_entry *next = open_follower(c, work->last_batch);
        if (!next || is_suspect(next))
            break;
        ps_task_queue_lease(&c->leases.training, next, c->now_ms);
        work->last_batch = next->task;
    }
}

/* Sync: adds the rest of a block to the lease. */
static void queue_block(struct ps_coordinator *c, struct ps_member_work *work, uint64_t end)
{
    struct ps_task_queue *queue = &c->leases.training;
    for (; work->last_batch + 1 < end; work->queued_count++)
        ps_task_queue_lease(queue, ps_task_queue_find(queue, ++work->last_batch), c->now_ms);
}

static void lease_training(struct ps_coordinator *c, struct ps_cluster_member *worker,
                           uint64_t batch)
{
    const struct ps_step_plan *plan = &c->job->step_plan;
    struct ps_member_work *work = &worker->work;
    struct ps_slice block = ps_batch_blocks_choose(c, worker, batch);
    uint64_t attempt = grant(c, worker, PS_WORK_TRAIN, &c->leases.training, block.first);
    work->has_trained = true;
    work->granted_at_ms = c->now_ms;
    work->last_batch = block.first;
    /* If the worker dies or hangs again, it must be clear on which batch. */
    bool is_isolated = is_suspect(ps_task_lease_entry(&work->lease));
    if (c->job->options.mode == PS_SYNC)
        queue_block(c, work, block.end);
    else if (!is_isolated)
        queue_followers(c, work);
    c->stats.first_lease_at_ms = fmin(c->stats.first_lease_at_ms, c->now_ms);
    c->stats.throughput.at_ms = fmin(c->stats.throughput.at_ms, c->now_ms);
    worker->stats.throughput.at_ms = fmin(worker->stats.throughput.at_ms, c->now_ms);
    double rate_scale = ps_early_stopping_rate_scale(&c->position.early_stopping);
    struct ps_msg_train train = {.attempt = attempt,
                                 .version = c->position.version,
                                 .batch = block.first,
                                 .batch_count = 1 + work->queued_count,
                                 .rate_scale = rate_scale,
                                 .is_isolated = is_isolated,
                                 .share = ps_step_plan_share(plan, block.first),
                                 .last_share = ps_step_plan_share(plan, block.end - 1)};
    ps_transport_send(&c->callbacks.transport, worker->peer,
                      (struct ps_message){PS_MSG_TRAIN, .train = train});
}

static void lease_validation(struct ps_coordinator *c, struct ps_cluster_member *worker,
                             uint64_t task)
{
    uint64_t attempt = grant(c, worker, PS_WORK_VALIDATE, &c->leases.validation, task);
    struct ps_slice records = ps_validation_records(c, task);
    uint64_t version = c->validation.version, count = records.end - records.first;
    struct ps_message message = {PS_MSG_EVALUATE, .evaluate = {.attempt = attempt,
                                                               .version = version,
                                                               .first_record = records.first,
                                                               .record_count = count}};
    if (c->validation.is_check)
        message = (struct ps_message){PS_MSG_CHECK, .check = {.attempt = attempt,
                                                              .version = version,
                                                              .batch = c->steps.trained_batch,
                                                              .record_count = count}};
    ps_transport_send(&c->callbacks.transport, worker->peer, message);
}

/* A worker first gets the next batch of its own slot, whose chunks it has decoded already, unless
 * that would run far ahead of the oldest open batch. */
static void lease_for_locality(struct ps_coordinator *c)
{
    const struct ps_step_plan *plan = &c->job->step_plan;
    const struct ps_task_queue_list *open = &c->leases.training.open;
    struct ps_cluster_member *next = TAILQ_FIRST(&c->leases.idle);
    for (size_t left = plan->lane_count; left > 0 && next && !TAILQ_EMPTY(open); left--) {
        struct ps_cluster_member *worker = next;
        next = TAILQ_NEXT(worker, work.idle_link);
        const struct ps_task_queue_entry *entry = open_follower(c, worker->work.last_batch);
        uint64_t batch_max = TAILQ_FIRST(open)->task + 4 * plan->lane_count * plan->task_batches;
        if (worker->work.has_trained && entry && entry->task <= batch_max)
            lease_training(c, worker, entry->task);
    }
}

/* Leases the open tasks, and then gives one straggler a backup worker. */
static void lease_from(struct ps_coordinator *c, const struct ps_task_queue *queue,
                       uint64_t tasks_per_lease,
                       void (*lease)(struct ps_coordinator *, struct ps_cluster_member *, uint64_t))
{
    while (!TAILQ_EMPTY(&c->leases.idle) && !TAILQ_EMPTY(&queue->open))
        lease(c, TAILQ_FIRST(&c->leases.idle), TAILQ_FIRST(&queue->open)->task);
    double usual_ms = queue->typical_ms > 0 ? queue->typical_ms : c->job->options.lease_ms;
    const struct ps_task_queue_entry *straggler =
        ps_task_queue_straggler(queue, usual_ms * (double)tasks_per_lease, c->now_ms);
    if (straggler && !TAILQ_EMPTY(&c->leases.idle))
        lease(c, TAILQ_FIRST(&c->leases.idle), straggler->task);
}

void ps_leases_dispatch(struct ps_coordinator *c)
{
    struct ps_leases *l = &c->leases;
    /* Validation comes first, so that its snapshot is soon released. */
    if (c->validation.is_running && !c->shutdown.is_stopping) {
        ps_task_queue_extend(&l->validation, c->validation.task_end);
        lease_from(c, &l->validation, 1, lease_validation);
    }
    /* With no new leases the servers come to rest, and a starving worker's gradient is fresh. */
    if (c->position.version < c->steps.limit && l->starving_count == 0) {
        ps_task_queue_extend(&l->training,
                             ps_step_plan_first_batch(&c->job->step_plan, c->steps.limit));
        lease_for_locality(c);
        uint64_t batch_count = c->job->options.mode == PS_SYNC ? ps_batch_blocks_usual_count(c)
                                                               : c->job->step_plan.task_batches;
        lease_from(c, &l->training, batch_count, lease_training);
    }
    struct ps_cluster_member *sidecar = c->membership.sidecar;
    if (c->sidecar.count > 0 && sidecar && sidecar->is_ready &&
        sidecar->work.kind == PS_WORK_NONE) {
        uint64_t version = c->sidecar.versions[0];
        struct ps_msg_evaluate task = {.attempt = grant(c, sidecar, PS_WORK_SIDECAR, NULL, version),
                                       .version = version,
                                       .record_count = c->job->eval_record_count};
        ps_transport_send(&c->callbacks.transport, sidecar->peer,
                          (struct ps_message){PS_MSG_EVALUATE, .evaluate = task});
    }
}

static void end_starving(struct ps_leases *l, struct ps_member_work *work)
{
    if (work->is_starving)
        l->starving_count--;
    work->is_starving = false;
}

void ps_leases_tick(struct ps_coordinator *c, struct ps_cluster_member *member)
{
    if (c->now_ms >= member->work.backoff_until_ms) {
        member->work.backoff_until_ms = NAN;
        ps_leases_add_idle(c, member);
    } else if (c->now_ms > member->work.starves_until_ms) {
        end_starving(&c->leases, &member->work);
    }
}

static void release_batch(struct ps_coordinator *c, uint64_t batch)
{
    struct ps_task_queue_entry *entry = ps_task_queue_find(&c->leases.training, batch);
    if (entry)
        ps_task_queue_release(&c->leases.training, entry);
}

/* Releases all of a lease's tasks. Returns the one that the worker was at, unless that is done. */
static struct ps_task_queue_entry *release(struct ps_coordinator *c, struct ps_member_work *work)
{
    for (uint64_t batch = work->lease.task; work->queued_count > 0; work->queued_count--) {
        batch = ps_job_next_in_lease(c->job, batch);
        release_batch(c, batch);
    }
    for (; work->deferred_count > 0; work->deferred_count--)
        release_batch(c, work->lease.task - work->deferred_count);
    work->deferred_metrics = (struct ps_metrics){0};
    return ps_task_lease_release(&work->lease); /* last, so that it is the next to be leased */
}

void ps_leases_withdraw(struct ps_coordinator *c, struct ps_cluster_member *member,
                        enum ps_departure departure)
{
    remove_idle(&c->leases, member);
    end_starving(&c->leases, &member->work);
    struct ps_task_queue_entry *entry = release(c, &member->work);
    if (entry && departure != PS_DEPARTURE_DISMISSED)
        ps_task_failures_note_departure(c, member, entry, departure);
    else if (member->work.kind == PS_WORK_SIDECAR && departure == PS_DEPARTURE_HUNG)
        ps_sidecar_note_hang(c, member->work.lease.task);
}

static void take_gradient(struct ps_coordinator *c, struct ps_cluster_member *worker,
                          const struct ps_metrics *metrics, uint64_t staleness)
{
    struct ps_staleness *total = &c->leases.staleness;
    if (c->job->options.mode == PS_ASYNC)
        total->count++;
    total->sum += staleness;
    total->max = PS_MAX(total->max, staleness);
    ps_throughput_add(&worker->stats.throughput, c, metrics->record_count, staleness);
    /* Only the workers that contribute a gradient affect the job's bits. */
    struct ps_training_state *p = &c->position;
    if (!*p->fingerprint)
        snprintf(p->fingerprint, sizeof p->fingerprint, "%.255s", worker->detail.text);
    p->has_mixed_fingerprints |= strcmp(p->fingerprint, worker->detail.text) != 0;
    struct ps_job_event done = {.metrics = metrics, .who = worker->name, .staleness = &staleness};
    uint64_t last = worker->work.lease.task;
    struct ps_slice batches = {last - worker->work.deferred_count, last + 1};
    ps_steps_take(c, batches, worker->work.lease.attempt, done);
}

/* Takes a sync lease's last report. A sum cannot be taken apart, so if a backup worker has done any
 * batch of the block, or one has been skipped, the others must be computed again. */
static void take_block(struct ps_coordinator *c, struct ps_cluster_member *worker)
{
    struct ps_member_work *work = &worker->work;
    struct ps_task_queue *queue = &c->leases.training;
    uint64_t last = work->lease.task, first = last - work->deferred_count;
    double batch_ms = fmax((c->now_ms - work->granted_at_ms) / (double)(last + 1 - first), 1e-3);
    work->batch_ms += (work->batch_ms > 0 ? SPEED_WEIGHT : 1) * (batch_ms - work->batch_ms);
    bool is_wanted = true;
    for (uint64_t batch = first; batch <= last; batch++)
        is_wanted &= ps_task_queue_find(queue, batch) != NULL;
    if (is_wanted) {
        for (uint64_t batch = first; batch < last; batch++)
            ps_task_queue_finish(queue, ps_task_queue_find(queue, batch));
        ps_task_lease_finish(&work->lease, c->now_ms);
        take_gradient(c, worker, &work->deferred_metrics, 0);
    }
    release(c, work);
}

static void take_micro_batch(struct ps_coordinator *c, struct ps_cluster_member *worker,
                             const struct ps_metrics *metrics)
{
    struct ps_member_work *work = &worker->work;
    ps_metrics_merge_totals(&work->deferred_metrics, metrics);
    if (work->queued_count == 0) {
        take_block(c, worker);
        return;
    }
    work->deferred_count++;
    if (ps_task_lease_entry(&work->lease))
        ps_task_lease_note_duration(&work->lease, c->now_ms);
}

static void take_result(struct ps_coordinator *c, struct ps_cluster_member *worker,
                        const struct ps_metrics *metrics, uint64_t staleness)
{
    struct ps_member_work *work = &worker->work;
    if (work->kind == PS_WORK_TRAIN && c->job->options.mode == PS_SYNC) {
        take_micro_batch(c, worker, metrics);
        return;
    }
    bool is_first_result = ps_task_lease_finish(&work->lease, c->now_ms);
    if (is_first_result && work->kind == PS_WORK_TRAIN)
        take_gradient(c, worker, metrics, staleness);
    else if (is_first_result)
        ps_validation_take_result(c, metrics);
}

static void take_report(struct ps_coordinator *c, struct ps_cluster_member *member,
                        const struct ps_msg_report *report, const struct ps_metrics *metrics)
{
    struct ps_member_work *work = &member->work;
    char reason[1024];
    ps_text_sanitize(reason, sizeof reason, report->reason);
    end_starving(&c->leases, work);
    c->leases.staleness.refused_count += report->refusal_count;
    if (work->kind == PS_WORK_SIDECAR) {
        ps_sidecar_take_result(c, report->outcome == PS_TASK_DONE ? metrics : NULL, reason);
    } else if (report->outcome == PS_TASK_DONE) {
        take_result(c, member, metrics, report->staleness);
        work->failure_count = 0;
        work->lease.leased_at_ms = c->now_ms;
        if (work->queued_count > 0) {
            work->queued_count--;
            work->lease.task = ps_job_next_in_lease(c->job, work->lease.task);
            return;
        }
    } else if (report->outcome == PS_TASK_FAILED) {
        work->failure_count++;
        work->backoff_until_ms = c->now_ms + fmin(work->failure_count * BACKOFF_MS, BACKOFF_MAX_MS);
        ps_task_failures_note_failure(c, member, release(c, work), reason);
    } else if (release(c, work)) {
        ps_task_failures_end_job(c, member, PS_ERROR_FAILED,
                                 "a server has lost a global step that is still needed");
    }
    ps_task_lease_release(&work->lease);
    work->kind = PS_WORK_NONE;
    if (member->role == PS_ROLE_WORKER && isnan(work->backoff_until_ms))
        ps_leases_add_idle(c, member);
}

/* Returns whether the body is the metrics of exactly the task's records. */
static bool read_metrics(const struct ps_coordinator *c, const struct ps_member_work *work,
                         struct ps_span body, struct ps_metrics *metrics)
{
    struct ps_cursor cursor = {.rest = body};
    ps_metrics_get(&cursor, metrics);
    if (!ps_cursor_finished(&cursor))
        return false;
    uint64_t task = work->lease.task;
    if (work->kind == PS_WORK_TRAIN)
        return metrics->record_count == ps_step_plan_batch_records(&c->job->step_plan, task);
    if (work->kind == PS_WORK_SIDECAR) {
        metrics->omitted_count = ps_validation_omitted_count(c->job);
        return metrics->record_count == c->job->eval_record_count;
    }
    /* A backup worker may report after its validation is over. */
    if (!c->validation.is_running || task < c->validation.first_task)
        return true;
    struct ps_slice records = ps_validation_records(c, task);
    return metrics->record_count == records.end - records.first;
}

bool ps_leases_take_message(struct ps_coordinator *c, struct ps_cluster_member *member,
                            const struct ps_message *m)
{
    struct ps_member_work *work = &member->work;
    if (m->type == PS_MSG_STARVING && work->kind == PS_WORK_TRAIN) {
        if (!work->is_starving)
            c->leases.starving_count++;
        work->is_starving = true;
        /* A stuck worker holds the others up for no longer than it has had its batch. */
        work->starves_until_ms = 2 * c->now_ms - work->lease.leased_at_ms + STARVING_MIN_MS;
        return true;
    }
    if (m->type == PS_MSG_PROGRESS)
        return ps_task_lease_renew(&work->lease, m->progress.attempt, c->now_ms);
    if (m->type != PS_MSG_REPORT ||
        !ps_task_lease_renew(&work->lease, m->report.attempt, c->now_ms))
        return false;
    struct ps_metrics metrics = {0};
    bool is_valid = m->report.outcome != PS_TASK_DONE || read_metrics(c, work, m->body, &metrics);
    if (is_valid)
        take_report(c, member, &m->report, &metrics);
    ps_metrics_clear(&metrics);
    return is_valid;
}
