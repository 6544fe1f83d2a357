#include "coordinator/state.h"

#include <math.h>

/* A job that is over this soon after its start, or after it lost a worker, waits for the workers
 * that it expects, so that they are told and do not wait for it. */
enum { LATECOMER_MS = 3000 };

void ps_shutdown_end(struct ps_coordinator *c, struct ps_outcome outcome)
{
    if (c->phase == PS_COORDINATOR_ENDED)
        return;
    c->phase = PS_COORDINATOR_ENDED;
    c->shutdown.outcome = outcome;
}

void ps_shutdown_fail(struct ps_coordinator *c, const struct ps_error *failure)
{
    ps_shutdown_end(c, (struct ps_outcome){PS_ROLE_FAILED, .error = *failure});
}

/* This is apart from ps_shutdown_end because the caller of that may still hold a member. */
void ps_shutdown_tell_members(struct ps_coordinator *c)
{
    struct ps_shutdown *s = &c->shutdown;
    bool is_done = s->outcome.kind == PS_JOB_DONE;
    struct ps_message end = ps_end_message(is_done ? NULL : &s->outcome.error);
    for (size_t i = 0; i < c->membership.capacity; i++) {
        struct ps_cluster_member *member = c->membership.members[i];
        if (!member)
            continue;
        if (s->outcome.kind != PS_ROLE_STOPPED)
            ps_transport_send(&c->callbacks.transport, member->peer, end);
        if (member->role == PS_ROLE_WORKER)
            s->told_worker_count++;
        ps_membership_dismiss(c, member);
    }
    if (!is_done || s->told_worker_count >= c->job->options.workers ||
        c->now_ms - c->membership.changed_at_ms > LATECOMER_MS)
        s->ending = s->outcome;
}

void ps_shutdown_begin(struct ps_coordinator *c, struct ps_outcome outcome)
{
    if (c->shutdown.is_stopping || c->phase == PS_COORDINATOR_ENDED)
        return;
    c->shutdown.is_stopping = true;
    c->shutdown.outcome = outcome;
    c->shutdown.stopped_at_ms = c->now_ms;
}

void ps_coordinator_stop(struct ps_coordinator *c, int signal_number)
{
    ps_shutdown_begin(c, (struct ps_outcome){PS_ROLE_STOPPED, signal_number});
    ps_coordinator_advance(c);
}

void ps_coordinator_request_stop(struct ps_coordinator *c)
{
    if (!c->shutdown.is_stopping && c->phase != PS_COORDINATOR_ENDED)
        c->shutdown.is_stop_requested = true;
    ps_shutdown_begin(c, (struct ps_outcome){PS_JOB_DONE});
    ps_coordinator_advance(c);
}

void ps_coordinator_save_and_fail(struct ps_coordinator *c, const struct ps_error *failure)
{
    ps_shutdown_begin(c, (struct ps_outcome){PS_ROLE_FAILED, .error = *failure});
    ps_coordinator_advance(c);
}

void ps_coordinator_fail(struct ps_coordinator *c, const struct ps_error *failure)
{
    ps_shutdown_fail(c, failure);
    ps_coordinator_advance(c);
}

void ps_shutdown_advance(struct ps_coordinator *c)
{
    ps_steps_pause(c);
    if (c->steps.limit == c->position.version) {
        if (ps_pins_advance(c) && !c->snapshots.is_saving)
            ps_shutdown_end(c, c->shutdown.outcome);
        return;
    }
    bool is_stuck = c->membership.ready_worker_count == 0 ||
                    ps_steps_have_stalled(c, c->shutdown.stopped_at_ms);
    if (is_stuck && !c->snapshots.is_saving) {
        ps_coordinator_warn(
            c, "no worker finished the batches under way, so no last checkpoint is saved");
        ps_shutdown_end(c, c->shutdown.outcome);
    }
}

void ps_shutdown_finish(struct ps_coordinator *c)
{
    static const struct ps_error diverged = {
        PS_ERROR_FAILED, "the final validation loss is not finite: training has diverged (lower "
                         "--lr, or set --clip), or --valid holds a NaN"};
    if (c->validation.has_result && !isfinite(ps_metrics_loss(&c->validation.result)))
        ps_shutdown_fail(c, &diverged);
    else
        ps_shutdown_end(c, (struct ps_outcome){PS_JOB_DONE});
}

static void describe_absence(const struct ps_coordinator *c, struct ps_error *err)
{
    const size_t *counts = c->membership.role_counts;
    size_t server_count = counts[PS_ROLE_SERVER] + counts[PS_ROLE_CHIEF];
    if (c->phase == PS_COORDINATOR_TRAINING)
        ps_error_set_timeout(err, c->wait_ms, "there is no worker");
    else if (server_count < c->job->options.servers)
        ps_error_set_timeout(err, c->wait_ms, "%zu of %ju servers are here", server_count,
                             (uintmax_t)c->job->options.servers);
    else if (*c->last_fault.text)
        ps_error_set_timeout(err, c->wait_ms, "the servers cannot be set up");
    else
        ps_error_set_timeout(err, c->wait_ms, "there is no sidecar evaluator");
    if (*c->last_fault.text)
        ps_error_append(err, "; the last fault was %s", c->last_fault.text);
}

void ps_shutdown_tick(struct ps_coordinator *c)
{
    struct ps_shutdown *s = &c->shutdown;
    bool is_training = c->phase == PS_COORDINATOR_TRAINING;
    bool has_work = !ps_coordinator_is_at_last_step(c) || c->validation.is_running;
    if (is_training && (!has_work || c->membership.ready_worker_count > 0)) {
        s->waiting_since_ms = NAN;
        return;
    }
    s->waiting_since_ms = fmin(s->waiting_since_ms, c->now_ms);
    /* Our own store is no missing peer just because --wait is shorter than its start. */
    bool has_own_store = c->membership.role_counts[PS_ROLE_CHIEF] > 0;
    double timeout_ms =
        has_own_store ? c->wait_ms : fmax(c->wait_ms, ps_job_peer_timeout_ms(c->job));
    if (c->now_ms - s->waiting_since_ms > timeout_ms &&
        (is_training || c->phase == PS_COORDINATOR_GATHERING)) {
        struct ps_outcome outcome = {PS_ROLE_FAILED};
        describe_absence(c, &outcome.error);
        ps_shutdown_begin(c, outcome);
    }
}

const struct ps_outcome *ps_coordinator_outcome(const struct ps_coordinator *c)
{
    return &c->shutdown.ending;
}

void ps_coordinator_summarise(struct ps_coordinator *c, struct ps_job_summary *summary)
{
    struct ps_validation *v = &c->validation;
    *summary = (struct ps_job_summary){
        .position = c->position,
        .saved_version = c->snapshots.saved_version,
        .staleness = c->leases.staleness,
        .has_stopped_early = c->position.version < c->job->step_plan.version_count &&
                             ps_coordinator_is_at_last_step(c),
        .is_stop_requested =
            c->shutdown.is_stop_requested && c->shutdown.outcome.kind == PS_JOB_DONE};
    ps_job_stats_summarise(&c->stats, summary);
    if (c->shutdown.ending.kind != PS_RUNNING && v->has_result) {
        summary->has_validation = true;
        summary->validation_version = v->result_version;
        summary->validation = v->result;
        v->result = (struct ps_metrics){0};
        v->has_result = false;
    }
}
