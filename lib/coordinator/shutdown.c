#include "coordinator/state.h"

#include <math.h>

/* A job that is over this soon after its start, or after it lost a worker, waits for the workers
 * that it expects, so that they are told and do not wait for it. */
enum { LATECOMER_MS = 3000 };

void ps_coordinator_end(struct ps_coordinator *c, struct ps_ending ending)
{
    if (c->phase == PS_ENDED)
        return;
    c->phase = PS_ENDED;
    c->outcome = ending;
}

/* Handlers may still hold members when the job ends, so those go here. */
void ps_shutdown_take_leave(struct ps_coordinator *c)
{
    struct ps_message end =
        ps_end_message(c->outcome.kind == PS_JOB_DONE ? NULL : &c->outcome.error);
    for (size_t i = 0; i < c->member_capacity; i++) {
        struct ps_member *member = c->members[i];
        if (!member)
            continue;
        if (c->outcome.kind != PS_ROLE_STOPPED)
            ps_port_send(&c->host.port, member->peer, end);
        c->told_worker_count += member->role == PS_ROLE_WORKER;
        ps_membership_dismiss(c, member);
    }
    if (c->outcome.kind != PS_JOB_DONE || c->told_worker_count >= c->job->options.workers ||
        c->now_ms - c->unsettled_at_ms > LATECOMER_MS)
        c->ending = c->outcome;
}

void ps_shutdown_begin_stop(struct ps_coordinator *c, struct ps_ending outcome)
{
    if (c->is_stopping || c->phase == PS_ENDED)
        return;
    c->is_stopping = true;
    c->outcome = outcome;
    c->stopped_at_ms = c->now_ms;
}

void ps_coordinator_stop(struct ps_coordinator *c, int signal_number)
{
    ps_shutdown_begin_stop(c, (struct ps_ending){PS_ROLE_STOPPED, signal_number});
    ps_coordinator_advance(c);
}

void ps_coordinator_call_off(struct ps_coordinator *c)
{
    c->is_called_off |= !c->is_stopping && c->phase != PS_ENDED;
    ps_shutdown_begin_stop(c, (struct ps_ending){PS_JOB_DONE});
    ps_coordinator_advance(c);
}

void ps_coordinator_give_up(struct ps_coordinator *c, const struct ps_error *failure)
{
    ps_shutdown_begin_stop(c, (struct ps_ending){PS_ROLE_FAILED, .error = *failure});
    ps_coordinator_advance(c);
}

void ps_coordinator_fail(struct ps_coordinator *c, const struct ps_error *failure)
{
    ps_coordinator_end(c, (struct ps_ending){PS_ROLE_FAILED, .error = *failure});
    ps_coordinator_advance(c);
}

void ps_shutdown_advance_stop(struct ps_coordinator *c)
{
    ps_steps_pause(c);
    c->wants = PS_WANT_SAVE;
    if (c->limit == c->position.version) {
        if (ps_snapshots_advance(c) && !c->is_saving)
            ps_coordinator_end(c, c->outcome);
    } else if (!c->is_saving &&
               (c->ready_worker_count == 0 || ps_steps_have_stalled(c, c->stopped_at_ms))) {
        ps_coordinator_report(
            c, (struct ps_event){
                   PS_EVENT_WARNING,
                   .text =
                       "no worker finished the batches under way, so no last checkpoint is saved"});
        ps_coordinator_end(c, c->outcome);
    }
}

void ps_shutdown_finish(struct ps_coordinator *c)
{
    struct ps_ending outcome = {PS_JOB_DONE};
    if (c->has_score && !isfinite(ps_metrics_loss(&c->score))) {
        outcome.kind = PS_ROLE_FAILED;
        ps_error_append(&outcome.error,
                        "the final validation loss is not finite: training has diverged "
                        "(lower --lr, or set --clip), or --valid holds a NaN");
    }
    ps_coordinator_end(c, outcome);
}

void ps_shutdown_watch_for_absence(struct ps_coordinator *c)
{
    bool has_work = !ps_position_is_final(&c->position, c->job) || c->is_scoring;
    bool lacks_workers = c->phase == PS_TRAINING && has_work && c->ready_worker_count == 0;
    if (c->phase == PS_TRAINING && !lacks_workers)
        c->waiting_since_ms = NAN;
    else if (isnan(c->waiting_since_ms))
        c->waiting_since_ms = c->now_ms;
    /* Our own store is no missing peer just because --wait is shorter than its start. */
    bool has_own_store = c->role_counts[PS_ROLE_FIRST_SERVER] > 0;
    double limit_ms = has_own_store ? c->wait_ms : fmax(c->wait_ms, ps_job_patience_ms(c->job));
    if (!(c->now_ms - c->waiting_since_ms > limit_ms) ||
        (c->phase != PS_GATHERING && !lacks_workers))
        return;

    struct ps_ending outcome = {PS_ROLE_FAILED};
    size_t server_count = c->role_counts[PS_ROLE_SERVER] + c->role_counts[PS_ROLE_FIRST_SERVER];
    if (lacks_workers)
        ps_error_set_timeout(&outcome.error, c->wait_ms, "there is no worker");
    else if (server_count < c->job->options.servers)
        ps_error_set_timeout(&outcome.error, c->wait_ms, "%zu of %ju servers are here",
                             server_count, (uintmax_t)c->job->options.servers);
    else
        ps_error_set_timeout(&outcome.error, c->wait_ms,
                             *c->last_fault.text ? "the servers cannot be set up"
                                                 : "there is no side-car");
    if (*c->last_fault.text)
        ps_error_append(&outcome.error, "; the last fault was %s", c->last_fault.text);
    ps_shutdown_begin_stop(c, outcome);
}

const struct ps_ending *ps_coordinator_ending(const struct ps_coordinator *c)
{
    return &c->ending;
}

void ps_coordinator_summarise(struct ps_coordinator *c, struct ps_summary *summary)
{
    *summary = (struct ps_summary){c->position, c->saved_version, c->staleness};
    summary->is_called_off = c->is_called_off && c->outcome.kind == PS_JOB_DONE;
    summary->has_stopped_early = c->position.version < c->job->pace.version_count &&
                                 ps_position_is_final(&c->position, c->job);
    if (c->ending.kind != PS_RUNNING && c->has_score) {
        summary->has_score = true;
        summary->scored_version = c->scored_version;
        summary->score = c->score;
        c->score = (struct ps_metrics){0};
        c->has_score = false;
    }
    if (c->first_step_records == 0)
        return;
    summary->seconds = (c->last_step_at_ms - c->first_lease_at_ms) / 1e3;
    double steady_seconds = (c->last_step_at_ms - c->first_step_at_ms) / 1e3;
    if (steady_seconds > 0)
        summary->records_per_second = (double)c->later_records / steady_seconds;
    else if (summary->seconds > 0)
        summary->records_per_second = (double)c->first_step_records / summary->seconds;
}
