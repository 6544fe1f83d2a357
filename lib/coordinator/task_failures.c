#include "coordinator/state.h"

#include <math.h>

enum {
    FAILURES_MAX = 3,
    /* A worker that dies on a task is more likely preempted than poisoned. */
    DEATHS_MAX = 8,
    /* How long the workers that are expected have, to come and try too. */
    NEWCOMERS_MS = 3000,
    /* A worker that fails leaves the task to the others for a while, longer each time. */
    REST_MS = 100,
    REST_MAX_MS = 5000,
};

static void end_job(struct ps_coordinator *c, const struct ps_member *member,
                    enum ps_error_kind kind, const char *why)
{
    struct ps_ending failure = {PS_ROLE_FAILED, .error.kind = kind};
    struct ps_error *text = &failure.error;
    ps_error_append(text, "%s (%s, at version %ju, on ", why, member->name,
                    (uintmax_t)c->position.version);
    if (member->lease == PS_LEASE_TRAIN) {
        c->host.name_records(c->host.context, member->task, text);
    } else if (c->is_checking) {
        c->host.name_records(c->host.context, c->trained_batch, text);
    } else {
        struct ps_slice records = ps_snapshots_score_records(c, member->task);
        ps_error_append(text, "validation records %zu to %zu", records.first, records.end - 1);
    }
    ps_error_append(text, ")");
    /* After a timeout the state is sound, and the next start goes on from it. */
    if (kind == PS_ERROR_TIMEOUT)
        ps_shutdown_begin_stop(c, failure);
    else
        ps_coordinator_end(c, failure);
}

void ps_retry_fail_job(struct ps_coordinator *c, const struct ps_member *member, const char *why)
{
    end_job(c, member, PS_ERROR_FAILED, why);
}

static struct ps_event event_of(enum ps_event_kind kind, const struct ps_member *member,
                                const char *why)
{
    return (struct ps_event){kind, .who = member->name, .text = why,
                             .batch = member->lease == PS_LEASE_TRAIN ? &member->task : NULL};
}

static void give_up_on(struct ps_coordinator *c, const struct ps_member *member,
                       struct ps_task_queue_entry *entry, enum ps_error_kind kind, const char *why)
{
    if (member->lease != PS_LEASE_TRAIN ||
        c->position.skipped_batch_count + c->step_skipped_batches >= c->job->options.skip_limit) {
        end_job(c, member, kind, why);
        return;
    }
    ps_coordinator_report(c, event_of(PS_EVENT_SKIP, member, why));
    ps_task_queue_finish(&c->ledgers[PS_LEASE_TRAIN], entry);
    ps_steps_skip(c, member->task);
}

/* Returns how long the task has been in trouble. */
static double note_time(struct ps_retry *s, double now_ms)
{
    if (s->failure_count + s->death_count + s->cut_off_count + s->hang_count == 0)
        s->first_at_ms = now_ms;
    return now_ms - s->first_at_ms;
}

static void note_failer(struct ps_retry *s, uint64_t number)
{
    for (size_t i = 0; i < s->failer_count; i++)
        if (s->failers[i] == number)
            return;
    if (s->failer_count < PS_COUNT_OF(s->failers))
        s->failers[s->failer_count++] = number;
}

void ps_retry_failure(struct ps_coordinator *c, struct ps_member *member,
                      struct ps_task_queue_entry *entry, const char *why)
{
    ps_coordinator_report(c, event_of(PS_EVENT_RETRY, member, why));
    member->rests_until_ms = c->now_ms + fmin(++member->failure_count * REST_MS, REST_MAX_MS);
    if (!entry)
        return;
    struct ps_retry *s = &entry->retry;
    double troubled_ms = note_time(s, c->now_ms);
    note_failer(s, member->number);
    /* One broken machine says nothing about a task, however often it tries. */
    bool have_all_tried =
        s->failer_count >= c->ready_worker_count &&
        (c->ready_worker_count >= c->job->options.workers || troubled_ms > NEWCOMERS_MS);
    if (++s->failure_count >= FAILURES_MAX &&
        (s->failer_count == PS_COUNT_OF(s->failers) || have_all_tried || troubled_ms > c->wait_ms))
        give_up_on(c, member, entry, PS_ERROR_FAILED, why);
}

void ps_retry_parting(struct ps_coordinator *c, const struct ps_member *member,
                      struct ps_task_queue_entry *entry, enum ps_parting parting)
{
    if (!entry || parting == PS_DISMISSED)
        return;
    struct ps_retry *s = &entry->retry;
    double troubled_ms = note_time(s, c->now_ms);
    if (parting == PS_VANISHED && ++s->death_count >= DEATHS_MAX)
        give_up_on(c, member, entry, PS_ERROR_FAILED, "workers keep dying on one task");
    if (parting == PS_HUNG && ++s->hang_count >= PS_HANGS_MAX)
        give_up_on(c, member, entry, PS_ERROR_TIMEOUT,
                   "workers keep hanging on one task; if it is only slow, raise --task-timeout");
    if (parting == PS_CUT_OFF && ++s->cut_off_count >= DEATHS_MAX && troubled_ms > c->wait_ms)
        end_job(c, member, PS_ERROR_TIMEOUT, c->last_fault.text);
}

void ps_retry_side_car_hang(struct ps_coordinator *c, uint64_t version)
{
    c->side_hang_count = version == c->side_hang_version ? c->side_hang_count + 1 : 1;
    c->side_hang_version = version;
    if (c->side_hang_count >= PS_HANGS_MAX)
        ps_snapshots_take_side_score(c, NULL, "it keeps hanging (--task-timeout)");
}
