#include "coordinator/state.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    /* An idle worker takes over a task that has run this many times longer than is typical. */
    STRAGGLE_FACTOR = 3,
    STRAGGLE_MIN_MS = 250,
    HOLDERS_MAX = 3,
};

void ps_leases_offer(struct ps_coordinator *c, struct ps_member *member)
{
    member->is_idle = true;
    /* Those who have lanes stay in front of those who stand by. */
    if (member->has_trained && member->failure_count == 0)
        TAILQ_INSERT_HEAD(&c->idle, member, idle_link);
    else
        TAILQ_INSERT_TAIL(&c->idle, member, idle_link);
}

static void engage(struct ps_coordinator *c, struct ps_member *member)
{
    if (member->is_idle)
        TAILQ_REMOVE(&c->idle, member, idle_link);
    member->is_idle = false;
}

static void send_task(struct ps_coordinator *c, struct ps_member *member, enum ps_lease_kind kind,
                      uint64_t task)
{
    engage(c, member);
    member->lease = kind;
    member->task = task;
    member->attempt = ++c->attempt_count;
    member->leased_at_ms = c->now_ms;
    struct ps_message m = {PS_MSG_EVALUATE, .evaluate = {.attempt = member->attempt,
                                                         .version = task,
                                                         .record_count = c->job->scored_count}};
    if (kind == PS_LEASE_TRAIN) {
        m.type = PS_MSG_TRAIN;
        m.train = (struct ps_msg_train){.attempt = member->attempt,
                                        .version = c->position.version,
                                        .batch = task,
                                        .batch_count = member->batches_left,
                                        .rate_scale =
                                            ps_early_stopping_rate_scale(&c->position.steering)};
        member->has_trained = true;
        c->first_lease_at_ms = fmin(c->first_lease_at_ms, c->now_ms);
        c->output.at_ms = fmin(c->output.at_ms, c->now_ms);
        member->output.at_ms = fmin(member->output.at_ms, c->now_ms);
    } else if (kind == PS_LEASE_SCORE && c->is_checking) {
        m.type = PS_MSG_CHECK;
        m.check = (struct ps_msg_check){.attempt = member->attempt,
                                        .version = c->scoring_version,
                                        .batch = c->trained_batch,
                                        .record_count = ps_snapshots_score_records(c, task).end};
    } else if (kind == PS_LEASE_SCORE) {
        struct ps_slice records = ps_snapshots_score_records(c, task);
        m.evaluate.version = c->scoring_version;
        m.evaluate.first_record = records.first;
        m.evaluate.record_count = records.end - records.first;
    }
    ps_port_send(&c->host.port, member->peer, m);
}

static void lease(struct ps_coordinator *c, struct ps_member *member, enum ps_lease_kind kind,
                  struct ps_task_queue_entry *entry)
{
    const struct ps_step_plan *pace = &c->job->pace;
    uint64_t first = entry->task, count_max = kind == PS_LEASE_TRAIN ? pace->task_batches : 1;
    member->batches_left = 0;
    do {
        ps_task_queue_lease(&c->ledgers[kind], entry, c->now_ms);
        member->last_batch = kind == PS_LEASE_TRAIN ? entry->task : member->last_batch;
        entry = ps_task_queue_find(&c->ledgers[kind], ps_step_plan_follower(pace, entry->task));
    } while (++member->batches_left < count_max && entry && entry->holder_count == 0);
    send_task(c, member, kind, first);
}

/* The next batch of the worker's own lane, whose chunks it has decoded already. */
static struct ps_task_queue_entry *own_batch(const struct ps_coordinator *c,
                                             const struct ps_member *member)
{
    const struct ps_task_queue *task_queue = &c->ledgers[PS_LEASE_TRAIN];
    uint64_t batch = ps_step_plan_follower(&c->job->pace, member->last_batch);
    struct ps_task_queue_entry *entry =
        member->has_trained ? ps_task_queue_find(task_queue, batch) : NULL;
    bool is_near = batch <= TAILQ_FIRST(&task_queue->open)->task +
                                4 * c->job->pace.slot_count * c->job->pace.task_batches;
    return entry && entry->holder_count == 0 && is_near ? entry : NULL;
}

static void lease_own_batches(struct ps_coordinator *c)
{
    const struct ps_task_queue *task_queue = &c->ledgers[PS_LEASE_TRAIN];
    struct ps_member *next = TAILQ_FIRST(&c->idle);
    for (size_t left = c->job->pace.slot_count; left > 0 && next && !TAILQ_EMPTY(&task_queue->open);
         left--) {
        struct ps_member *member = next;
        next = TAILQ_NEXT(member, idle_link);
        struct ps_task_queue_entry *entry = own_batch(c, member);
        if (entry)
            lease(c, member, PS_LEASE_TRAIN, entry);
    }
}

static void lease_open(struct ps_coordinator *c, enum ps_lease_kind kind)
{
    while (!TAILQ_EMPTY(&c->idle) && !TAILQ_EMPTY(&c->ledgers[kind].open))
        lease(c, TAILQ_FIRST(&c->idle), kind, TAILQ_FIRST(&c->ledgers[kind].open));
}

static void relieve_straggler(struct ps_coordinator *c, enum ps_lease_kind kind)
{
    struct ps_task_queue_entry *entry = TAILQ_FIRST(&c->ledgers[kind].leased);
    double batch_count = kind == PS_LEASE_TRAIN ? (double)c->job->pace.task_batches : 1;
    double typical_ms = c->typical_ms[kind] > 0 ? c->typical_ms[kind] : c->job->options.lease_ms;
    if (entry && !TAILQ_EMPTY(&c->idle) && entry->holder_count < HOLDERS_MAX &&
        c->now_ms - entry->leased_at_ms >
            STRAGGLE_FACTOR * typical_ms * batch_count + STRAGGLE_MIN_MS)
        lease(c, TAILQ_FIRST(&c->idle), kind, entry);
}

void ps_leases_dispatch(struct ps_coordinator *c)
{
    /* Scores come first, so that their pin is soon let go. */
    if (c->is_scoring && !c->is_stopping) {
        ps_task_queue_extend(&c->ledgers[PS_LEASE_SCORE], c->score_task_end);
        lease_open(c, PS_LEASE_SCORE);
        relieve_straggler(c, PS_LEASE_SCORE);
    }
    /* With no new leases the servers come to rest, and a slow worker's gradient is fresh. */
    if (c->position.version < c->limit && c->starving_count == 0) {
        ps_task_queue_extend(&c->ledgers[PS_LEASE_TRAIN],
                             ps_step_plan_first_batch(&c->job->pace, c->limit));
        lease_own_batches(c);
        lease_open(c, PS_LEASE_TRAIN);
        relieve_straggler(c, PS_LEASE_TRAIN);
    }
    if (c->side_count > 0 && c->side_car && c->side_car->is_ready &&
        c->side_car->lease == PS_LEASE_NONE)
        send_task(c, c->side_car, PS_LEASE_SIDE, c->side_queue[0]);
}

void ps_leases_note_starving(struct ps_coordinator *c, struct ps_member *member, bool is_starving)
{
    c->starving_count = c->starving_count + is_starving - member->is_starving;
    member->is_starving = is_starving;
    /* Should it be stuck, it holds the others up for no longer than it has had its batch. */
    member->starves_until_ms = 2 * c->now_ms - member->leased_at_ms + STRAGGLE_MIN_MS;
}

/* Lets go of all that the member holds. Returns the task that it was at, unless that is done. */
static struct ps_task_queue_entry *release(struct ps_coordinator *c, struct ps_member *member)
{
    struct ps_task_queue *task_queue = &c->ledgers[member->lease];
    for (uint64_t task = member->task; member->batches_left > 0; member->batches_left--) {
        struct ps_task_queue_entry *entry = ps_task_queue_find(task_queue, task);
        if (entry)
            ps_task_queue_release(task_queue, entry);
        task = ps_step_plan_follower(&c->job->pace, task);
    }
    return ps_task_queue_find(task_queue, member->task);
}

void ps_leases_withdraw(struct ps_coordinator *c, struct ps_member *member, enum ps_parting parting)
{
    engage(c, member);
    ps_leases_note_starving(c, member, false);
    if (member->lease == PS_LEASE_TRAIN || member->lease == PS_LEASE_SCORE)
        ps_retry_parting(c, member, release(c, member), parting);
    else if (member->lease == PS_LEASE_SIDE && parting == PS_HUNG)
        ps_retry_side_car_hang(c, member->task);
}

/* Only those who train have a say in the job's bits. */
static void note_fingerprint(struct ps_position *position, const char *fingerprint)
{
    if (!*position->fingerprint)
        snprintf(position->fingerprint, sizeof position->fingerprint, "%.255s", fingerprint);
    position->is_mixed |= strcmp(position->fingerprint, fingerprint) != 0;
}

/* The first result counts; a later one finds its task done. */
static void take_result(struct ps_coordinator *c, struct ps_member *member,
                        const struct ps_metrics *metrics, uint64_t staleness)
{
    struct ps_task_queue *task_queue = &c->ledgers[member->lease];
    struct ps_task_queue_entry *entry = ps_task_queue_find(task_queue, member->task);
    if (!entry)
        return;
    ps_task_queue_finish(task_queue, entry);
    double *typical_ms = &c->typical_ms[member->lease], taken_ms = c->now_ms - member->leased_at_ms;
    *typical_ms = *typical_ms > 0 ? 0.8 * *typical_ms + 0.2 * taken_ms : fmax(taken_ms, 1e-3);
    if (member->lease == PS_LEASE_SCORE) {
        ps_snapshots_take_score(c, metrics);
    } else {
        note_fingerprint(&c->position, member->detail.text);
        ps_output_rate_add(&member->output, c, metrics->record_count, staleness);
        c->staleness.count += c->job->options.mode == PS_ASYNC;
        c->staleness.sum += staleness;
        c->staleness.most = PS_MAX(c->staleness.most, staleness);
        ps_steps_take(
            c, member->task, member->attempt,
            (struct ps_event){.metrics = metrics, .who = member->name, .staleness = &staleness});
    }
}

static bool read_metrics(const struct ps_coordinator *c, const struct ps_member *member,
                         struct ps_span body, struct ps_metrics *metrics)
{
    struct ps_cursor cursor = {.rest = body};
    ps_metrics_get(&cursor, metrics);
    uint64_t count = c->job->scored_count;
    if (member->lease == PS_LEASE_SIDE) {
        metrics->omitted_count = ps_snapshots_omitted_count(c);
    } else if (member->lease == PS_LEASE_TRAIN) {
        count = ps_step_plan_batch_records(&c->job->pace, member->task);
    } else if (member->lease == PS_LEASE_SCORE) {
        struct ps_slice records = ps_snapshots_score_records(c, member->task);
        count = records.end - records.first;
    }
    /* A backup of a task may report after its score or its check is over. */
    bool is_late =
        member->lease == PS_LEASE_SCORE && (!c->is_scoring || member->task < c->first_score_task);
    return ps_cursor_finished(&cursor) && (is_late || metrics->record_count == count);
}

static void take_report(struct ps_coordinator *c, struct ps_member *member,
                        const struct ps_msg_report *report, const struct ps_metrics *metrics)
{
    bool is_done = report->outcome == PS_TASK_DONE;
    char why[1024];
    ps_text_scrub(why, sizeof why, report->reason);
    ps_leases_note_starving(c, member, false);
    c->staleness.refused_count += report->refusal_count;
    if (member->lease == PS_LEASE_SIDE) {
        ps_snapshots_take_side_score(c, is_done ? metrics : NULL, why);
    } else if (is_done) {
        take_result(c, member, metrics, report->staleness);
        member->failure_count = 0;
        member->leased_at_ms = c->now_ms;
        member->task = ps_step_plan_follower(&c->job->pace, member->task);
        if (--member->batches_left > 0)
            return;
    } else if (report->outcome == PS_TASK_FAILED) {
        ps_retry_failure(c, member, release(c, member), why);
    } else if (release(c, member)) {
        ps_retry_fail_job(c, member, "a server has lost a version that is still needed");
    }
    member->lease = PS_LEASE_NONE;
    if (member->role == PS_ROLE_WORKER && isnan(member->rests_until_ms))
        ps_leases_offer(c, member);
}

bool ps_leases_report(struct ps_coordinator *c, struct ps_member *member,
                      const struct ps_message *m)
{
    struct ps_metrics metrics = {0};
    bool is_valid =
        member->lease != PS_LEASE_NONE && m->report.attempt == member->attempt &&
        (m->report.outcome != PS_TASK_DONE || read_metrics(c, member, m->body, &metrics));
    if (is_valid)
        take_report(c, member, &m->report, &metrics);
    ps_metrics_clear(&metrics);
    return is_valid;
}
