#include "coordinator/state.h"

#include "base/text.h"
#include "server/gradient_staging.h"

#include <math.h>
#include <stdlib.h>

/* When server 0 cannot reach a server that is still there, it tries again after a pause. */
enum { RETRY_MS = 500, FAILED_SAVES_MAX = 10 };

bool ps_position_is_final(const struct ps_position *position, const struct ps_job *job)
{
    return position->version == job->pace.version_count ||
           ps_early_stopping_has_stopped(&position->steering, &job->options);
}

struct ps_coordinator *ps_coordinator_new(struct ps_coordinator_host host, const struct ps_job *job,
                                          uint64_t first_generation, double wait_ms,
                                          struct ps_error *err)
{
    struct ps_coordinator *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return NULL;
    c->host = host;
    c->job = job;
    c->wait_ms = wait_ms;
    c->supplied_version = job->options.stream ? 0 : UINT64_MAX;
    c->cluster.generation = first_generation;
    c->unsettled_at_ms = c->waiting_since_ms = c->side_lost_at_ms = c->first_lease_at_ms = NAN;
    c->position.loss_average = NAN;
    TAILQ_INIT(&c->idle);
    ps_job_put(&c->job_bytes, job);
    size_t capacity =
        256 + 16 * PS_MAX(job->pace.slot_count, job->options.workers) * job->pace.task_batches;
    capacity = PS_MIN(capacity, PS_BATCHES_AHEAD_MAX);
    if (ps_buffer_check(&c->job_bytes, err) == 0 &&
        (c->addresses = ps_allocate(job->options.servers, sizeof *c->addresses, err)) &&
        (c->attempts = ps_allocate(job->pace.step_batches, sizeof *c->attempts, err)) &&
        ps_task_queue_open(&c->ledgers[PS_LEASE_TRAIN], capacity, err) == 0 &&
        ps_task_queue_open(&c->ledgers[PS_LEASE_SCORE], capacity, err) == 0)
        return c;
    ps_coordinator_free(c);
    return NULL;
}

void ps_coordinator_free(struct ps_coordinator *c)
{
    if (!c)
        return;
    for (size_t i = 0; i < c->member_capacity; i++)
        free(c->members[i]);
    ps_task_queue_close(&c->ledgers[PS_LEASE_TRAIN]);
    ps_task_queue_close(&c->ledgers[PS_LEASE_SCORE]);
    ps_buffer_free(&c->job_bytes);
    ps_buffer_free(&c->welcome);
    ps_buffer_free(&c->scratch);
    ps_metrics_clear(&c->scoring);
    ps_metrics_clear(&c->score);
    free(c->members);
    free(c->addresses);
    free(c->attempts);
    free(c);
}

void ps_coordinator_report(struct ps_coordinator *c, struct ps_event event)
{
    if (event.kind == PS_EVENT_FAULT)
        ps_error_set(&c->last_fault, PS_ERROR_FAILED, "%s: %s", event.who, event.text);
    if (event.kind != PS_EVENT_SCORE && event.kind != PS_EVENT_CHECKPOINT)
        event.version = c->position.version;
    c->host.report(c->host.context, &event);
}

void ps_coordinator_regather(struct ps_coordinator *c)
{
    if (c->phase == PS_ENDED)
        return;
    c->phase = PS_GATHERING;
    c->answers_owed = 0;
    for (size_t i = 0; i < c->member_capacity; i++) {
        struct ps_member *member = c->members[i];
        if (member && member->role >= PS_ROLE_SERVER)
            member->is_placed = member->owes_answer = false;
        else if (member && member->is_placed)
            ps_membership_dismiss(c, member);
    }
}

bool ps_coordinator_host_done(struct ps_coordinator *c, const struct ps_error *failure)
{
    c->is_host_busy = false;
    bool is_current = c->phase == PS_RESTORING || c->phase == PS_TRAINING;
    if (c->phase == PS_TRAINING)
        c->failed_save_count = failure ? c->failed_save_count + 1 : 0;
    if (failure &&
        (failure->kind != PS_ERROR_PASSING || c->failed_save_count == FAILED_SAVES_MAX)) {
        ps_coordinator_end(c, (struct ps_ending){PS_ROLE_FAILED, .error = *failure});
    } else if (failure && is_current) {
        ps_coordinator_report(
            c, (struct ps_event){PS_EVENT_FAULT, .who = "server 0", .text = failure->text});
        c->assign_at_ms = c->now_ms + RETRY_MS;
        ps_coordinator_regather(c);
    }
    return !failure && is_current;
}

void ps_coordinator_restored(struct ps_coordinator *c, const struct ps_position *position,
                             const struct ps_error *failure)
{
    if (ps_coordinator_host_done(c, failure)) {
        c->phase = PS_TRAINING;
        c->waiting_since_ms = c->last_call_at_ms = NAN;
        c->position = *position;
        c->limit = position->version;
        c->is_measuring = false;
        c->output = (struct ps_output_rate){NAN};
        c->step_skipped_batches = c->step_skipped_records = 0;
        c->step_metrics = c->epoch_metrics = (struct ps_metrics){0};
        ps_task_queue_reset(&c->ledgers[PS_LEASE_TRAIN],
                            ps_step_plan_first_batch(&c->job->pace, position->version));
        ps_snapshots_start(c);
        ps_membership_tell_servers(
            c, (struct ps_message){PS_MSG_START, .start.version = position->version});
        ps_coordinator_report(c, (struct ps_event){PS_EVENT_RUNNING});
        ps_membership_welcome_all(c);
    }
    ps_coordinator_advance(c);
}

void ps_coordinator_supply(struct ps_coordinator *c, uint64_t version)
{
    c->supplied_version = version;
    ps_coordinator_advance(c);
}

void ps_coordinator_ask_checkpoint(struct ps_coordinator *c)
{
    c->wants |= PS_WANT_SAVE;
    ps_coordinator_advance(c);
}

static void advance_training(struct ps_coordinator *c)
{
    if (c->answers_owed > 0)
        return;
    ps_snapshots_use_pins(c);
    ps_steps_advance(c);
    if (c->answers_owed > 0 || c->phase != PS_TRAINING)
        return;
    if (c->is_stopping) {
        ps_shutdown_advance_stop(c);
        return;
    }
    if (c->wants)
        ps_steps_pause(c);
    if (c->position.version < c->limit || !ps_snapshots_advance(c))
        return;
    if (!ps_position_is_final(&c->position, c->job))
        ps_steps_resume(c);
    else if (ps_snapshots_are_done(c) && ps_membership_make_last_call(c))
        ps_shutdown_finish(c);
}

void ps_coordinator_advance(struct ps_coordinator *c)
{
    if (c->phase == PS_GATHERING && !c->is_host_busy && !c->is_stopping &&
        c->now_ms >= c->assign_at_ms && ps_membership_assign(c))
        c->phase = PS_ASSIGNING;
    if (c->phase == PS_ASSIGNING && c->answers_owed == 0) {
        c->phase = PS_RESTORING;
        c->is_host_busy = true;
        c->host.restore(c->host.context, &c->cluster);
    }
    if (c->phase == PS_TRAINING)
        advance_training(c);
    if (c->phase == PS_TRAINING)
        ps_leases_dispatch(c);
    else if (c->is_stopping)
        ps_coordinator_end(c, c->outcome);
    if (c->phase == PS_ENDED)
        ps_shutdown_take_leave(c);
}

static bool take_answer(struct ps_coordinator *c, struct ps_member *server,
                        const struct ps_message *m)
{
    if (m->generation != c->cluster.generation || !server->is_placed)
        return true; /* to a question that no longer matters */
    enum ps_message_type wanted = c->phase == PS_ASSIGNING ? PS_MSG_READY
                                  : c->is_measuring        ? PS_MSG_MEASURED
                                                           : PS_MSG_PINNED;
    if (!server->owes_answer || m->type != wanted)
        return false;
    if (m->type == PS_MSG_MEASURED) {
        struct ps_cursor cursor = {.rest = m->body};
        struct ps_exact_sum squares;
        ps_exact_sum_get(&cursor, &squares);
        if (!ps_cursor_finished(&cursor))
            return false;
        ps_exact_sum_merge(&c->squares, &squares);
    }
    server->owes_answer = false;
    c->answers_owed--;
    return true;
}

/* Returns false if the message makes no sense from that member now. */
static bool take_message(struct ps_coordinator *c, struct ps_member *member,
                         const struct ps_message *m)
{
    member->heard_at_ms = c->now_ms;
    if (m->type == PS_MSG_PING) {
        ps_port_send(&c->host.port, member->peer, (struct ps_message){PS_MSG_PONG});
        return ps_status_take_ping(c, member, m->body);
    }
    if (m->type == PS_MSG_RETIRE) {
        ps_membership_retire(c, member);
        return true;
    }
    if (m->type == PS_MSG_TABLE_FULL && member->role >= PS_ROLE_SERVER) {
        struct ps_ending outcome = {PS_ROLE_FAILED};
        ps_text_scrub(outcome.error.text, sizeof outcome.error.text, m->table_full.reason);
        if (member->is_placed)
            ps_shutdown_begin_stop(c, outcome);
        return true;
    }
    if (member->role >= PS_ROLE_SERVER)
        return take_answer(c, member, m);
    if (m->type == PS_MSG_FINAL_PULL_DONE && member->is_called) {
        member->wants_last = false;
        return true;
    }
    if (m->type == PS_MSG_STARVING && member->lease == PS_LEASE_TRAIN) {
        ps_leases_note_starving(c, member, true);
        return true;
    }
    if (m->type == PS_MSG_READY && member->is_placed && !member->is_ready) {
        ps_membership_ready(c, member);
        return true;
    }
    if (m->type == PS_MSG_PROGRESS && member->lease != PS_LEASE_NONE) {
        member->progressed_at_ms = c->now_ms;
        return m->progress.attempt == member->attempt;
    }
    return m->type == PS_MSG_REPORT && ps_leases_report(c, member, m);
}

static void take_peer_input(struct ps_coordinator *c, const struct ps_input *input)
{
    struct ps_member *member = input->peer < c->member_capacity ? c->members[input->peer] : NULL;
    if (input->kind == PS_INPUT_CLOSED) {
        if (member)
            ps_membership_lose(c, member, PS_VANISHED, input->cause->text);
    } else if (!member) {
        ps_membership_join(c, input);
    } else if (input->message.type == PS_MSG_LEAVE || !take_message(c, member, &input->message)) {
        char why[1024] = "it sent an unexpected message";
        if (input->message.type == PS_MSG_LEAVE)
            ps_text_scrub(why, sizeof why, input->message.leave.reason);
        ps_port_close(&c->host.port, member->peer);
        ps_membership_lose(c, member, PS_CUT_OFF, why);
    }
}

void ps_coordinator_step(struct ps_coordinator *c, const struct ps_input *input)
{
    ps_coordinator_note_time(c, input->now_ms);
    if (isnan(c->unsettled_at_ms))
        c->unsettled_at_ms = c->now_ms;
    if (input->kind != PS_INPUT_TICK) {
        take_peer_input(c, input);
    } else if (c->phase != PS_ENDED) {
        ps_status_tick(c);
        ps_membership_tick(c);
        ps_shutdown_watch_for_absence(c);
        if (c->phase == PS_TRAINING)
            ps_snapshots_note_time(c);
    }
    ps_coordinator_advance(c);
}
