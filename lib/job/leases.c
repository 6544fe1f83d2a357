#include "job/coordinator_state.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A task may fail three times. A worker that dies on it is more likely preempted than
     * poisoned, so that may happen more often. */
    STRIKES_MAX = 24,
    FAILURE_STRIKES = 8,
    LOSS_STRIKES = 1,

    /* An idle worker takes over a task that has run this many times longer than is typical. */
    STRAGGLE_FACTOR = 3,
    STRAGGLE_MIN_MS = 250,
    HOLDERS_MAX = 3,
};

void ps_leases_offer(struct ps_coordinator *c, struct ps_member *member)
{
    member->is_idle = true;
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
    struct ps_message m = {PS_SCORE, .attempt = member->attempt, .version = task,
                           .count = c->job->scored_count};
    if (kind == PS_LEASE_TRAIN) {
        m = (struct ps_message){PS_TRAIN, .attempt = member->attempt,
                                .version = c->position.version, .batch = task};
        member->has_trained = true;
        member->last_batch = task;
        c->first_lease_at_ms = fmin(c->first_lease_at_ms, c->now_ms);
    } else if (kind == PS_LEASE_SCORE) {
        struct ps_slice records = ps_cuts_score_records(c, task);
        m.version = c->scoring_version;
        m.offset = records.first;
        m.count = records.end - records.first;
    }
    ps_port_send(&c->host.port, member->peer, m);
}

static void lease(struct ps_coordinator *c, struct ps_member *member, enum ps_lease_kind kind,
                  struct ps_ledger_entry *entry)
{
    ps_ledger_lease(&c->ledgers[kind], entry, c->now_ms);
    send_task(c, member, kind, entry->task);
}

/* The next batch of the worker's own lane, whose chunks it has decoded already. */
static struct ps_ledger_entry *own_batch(const struct ps_coordinator *c,
                                         const struct ps_member *member)
{
    const struct ps_ledger *ledger = &c->ledgers[PS_LEASE_TRAIN];
    uint64_t batch = ps_pace_follower(&c->job->pace, member->last_batch);
    struct ps_ledger_entry *entry = member->has_trained ? ps_ledger_find(ledger, batch) : NULL;
    bool is_near = batch <= TAILQ_FIRST(&ledger->open)->task + 4 * c->job->pace.slot_count;
    return entry && entry->holder_count == 0 && is_near ? entry : NULL;
}

static void lease_own_batches(struct ps_coordinator *c)
{
    const struct ps_ledger *ledger = &c->ledgers[PS_LEASE_TRAIN];
    struct ps_member *next = TAILQ_FIRST(&c->idle);
    for (struct ps_member *member; (member = next) && !TAILQ_EMPTY(&ledger->open);) {
        next = TAILQ_NEXT(member, idle_link);
        struct ps_ledger_entry *entry = own_batch(c, member);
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
    struct ps_ledger_entry *entry = TAILQ_FIRST(&c->ledgers[kind].leased);
    if (entry && !TAILQ_EMPTY(&c->idle) && entry->holder_count < HOLDERS_MAX &&
        c->typical_ms[kind] > 0 &&
        c->now_ms - entry->leased_at_ms > STRAGGLE_FACTOR * c->typical_ms[kind] + STRAGGLE_MIN_MS)
        lease(c, TAILQ_FIRST(&c->idle), kind, entry);
}

void ps_leases_dispatch(struct ps_coordinator *c)
{
    /* Scores come first, so that their pin is soon let go. */
    if (c->is_scoring && !c->is_stopping) {
        ps_ledger_extend(&c->ledgers[PS_LEASE_SCORE], c->score_task_end);
        lease_open(c, PS_LEASE_SCORE);
        relieve_straggler(c, PS_LEASE_SCORE);
    }
    if (c->position.version < c->limit) {
        ps_ledger_extend(&c->ledgers[PS_LEASE_TRAIN], ps_pace_first_batch(&c->job->pace, c->limit));
        lease_own_batches(c);
        lease_open(c, PS_LEASE_TRAIN);
        relieve_straggler(c, PS_LEASE_TRAIN);
    }
    if (c->side_count > 0 && c->side_car && c->side_car->is_ready &&
        c->side_car->lease == PS_LEASE_NONE)
        send_task(c, c->side_car, PS_LEASE_SIDE, c->side_queue[0]);
}

static void fail_job(struct ps_coordinator *c, const struct ps_member *member, const char *why)
{
    struct ps_ending failure = {PS_ROLE_FAILED};
    struct ps_error *text = &failure.error;
    ps_error_append(text, "%s (%s, at version %ju, on ", why, member->name,
                    (uintmax_t)c->position.version);
    if (member->lease == PS_LEASE_TRAIN) {
        c->host.name_records(c->host.context, member->task, text);
    } else {
        struct ps_slice records = ps_cuts_score_records(c, member->task);
        ps_error_append(text, "validation records %zu to %zu", records.first, records.end - 1);
    }
    ps_error_append(text, ")");
    ps_coordinator_end(c, failure);
}

static void give_back(struct ps_coordinator *c, struct ps_member *member, unsigned strikes,
                      const char *why)
{
    struct ps_ledger *ledger = &c->ledgers[member->lease];
    struct ps_ledger_entry *entry = ps_ledger_find(ledger, member->task);
    if (!entry)
        return;
    ps_ledger_release(ledger, entry);
    entry->strikes += strikes;
    if (entry->strikes >= STRIKES_MAX && why)
        fail_job(c, member, why);
}

void ps_leases_withdraw(struct ps_coordinator *c, struct ps_member *member, const char *why)
{
    engage(c, member);
    if (member->lease == PS_LEASE_TRAIN || member->lease == PS_LEASE_SCORE)
        give_back(c, member, why ? LOSS_STRIKES : 0,
                  why ? "workers keep getting lost on one task" : NULL);
}

/* Only those who train have a say in the job's bits. */
static void note_fingerprint(struct ps_position *position, const char *fingerprint)
{
    if (!*position->fingerprint)
        snprintf(position->fingerprint, sizeof position->fingerprint, "%.255s", fingerprint);
    position->is_mixed |= strcmp(position->fingerprint, fingerprint) != 0;
}

/* The first result counts; a later one finds its task done. */
static void take_result(struct ps_coordinator *c, const struct ps_member *member,
                        const struct ps_metrics *metrics)
{
    struct ps_ledger *ledger = &c->ledgers[member->lease];
    struct ps_ledger_entry *entry = ps_ledger_find(ledger, member->task);
    if (!entry)
        return;
    ps_ledger_finish(ledger, entry);
    double *typical_ms = &c->typical_ms[member->lease], taken_ms = c->now_ms - member->leased_at_ms;
    *typical_ms = *typical_ms > 0 ? 0.8 * *typical_ms + 0.2 * taken_ms : fmax(taken_ms, 1e-3);
    if (member->lease == PS_LEASE_SCORE) {
        ps_cuts_take_score(c, metrics);
    } else {
        note_fingerprint(&c->position, member->detail.text);
        ps_steps_take(c, member->task, member->attempt, metrics);
    }
}

static bool read_metrics(const struct ps_coordinator *c, const struct ps_member *member,
                         struct ps_span body, struct ps_metrics *metrics)
{
    struct ps_cursor cursor = {.rest = body};
    ps_metrics_get(&cursor, metrics);
    uint64_t count = c->job->scored_count;
    if (member->lease == PS_LEASE_TRAIN) {
        count = ps_pace_batch_records(&c->job->pace, member->task);
    } else if (member->lease == PS_LEASE_SCORE) {
        struct ps_slice records = ps_cuts_score_records(c, member->task);
        count = records.end - records.first;
    }
    bool is_late = member->lease == PS_LEASE_SCORE && member->task < c->first_score_task;
    return ps_cursor_finished(&cursor) && (is_late || metrics->record_count == count);
}

bool ps_leases_report(struct ps_coordinator *c, struct ps_member *member,
                      const struct ps_message *report)
{
    struct ps_metrics metrics = {0};
    bool is_done = report->code == PS_TASK_DONE;
    if (member->lease == PS_LEASE_NONE || report->attempt != member->attempt ||
        (is_done && !read_metrics(c, member, report->body, &metrics)))
        return false;
    char why[1024];
    ps_text_scrub(why, sizeof why, report->text);
    if (member->lease == PS_LEASE_SIDE) {
        ps_cuts_take_side_score(c, is_done ? &metrics : NULL, why);
    } else if (is_done) {
        take_result(c, member, &metrics);
    } else {
        if (report->code == PS_TASK_FAILED)
            ps_coordinator_report(
                c, (struct ps_event){PS_EVENT_RETRY, .who = member->name, .text = why});
        give_back(c, member, report->code == PS_TASK_FAILED ? FAILURE_STRIKES : LOSS_STRIKES, why);
    }
    member->lease = PS_LEASE_NONE;
    if (member->role == PS_ROLE_WORKER)
        ps_leases_offer(c, member);
    return true;
}
