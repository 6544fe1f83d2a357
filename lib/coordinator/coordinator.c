#include "coordinator/state.h"

#include "base/text.h"
#include "server/gradient_staging.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* When server 0 cannot reach a server that is still there, it tries again after a pause. */
enum { RETRY_MS = 500, FAILED_SAVES_MAX = 10 };

struct ps_coordinator *ps_coordinator_new(struct ps_coordinator_callbacks callbacks,
                                          const struct ps_job *job, uint64_t first_generation,
                                          double wait_ms, struct ps_error *err)
{
    struct ps_coordinator *c = ps_allocate(1, sizeof *c, err);
    if (!c)
        return NULL;
    *c = (struct ps_coordinator){.callbacks = callbacks,
                                 .job = job,
                                 .wait_ms = wait_ms,
                                 .position.loss_average = NAN,
                                 .membership.changed_at_ms = NAN,
                                 .membership.cluster.generation = first_generation,
                                 .steps.supplied_version = job->options.stream ? 0 : UINT64_MAX,
                                 .sidecar.absent_since_ms = NAN,
                                 .shutdown.waiting_since_ms = NAN,
                                 .stats.first_lease_at_ms = NAN};
    const struct ps_step_plan *plan = &job->step_plan;
    struct ps_membership *m = &c->membership;
    size_t lease_count = PS_MAX(plan->lane_count, job->options.workers);
    size_t capacity = PS_MIN(256 + 16 * lease_count * plan->task_batches, PS_BATCHES_AHEAD_MAX);
    TAILQ_INIT(&c->leases.idle);
    ps_job_put(&m->job_bytes, job);
    m->addresses = ps_arena_allocate(&c->arena, job->options.servers, sizeof *m->addresses, err);
    c->steps.attempts = ps_arena_allocate(&c->arena, plan->step_batches, sizeof(uint64_t), err);
    if (m->addresses && c->steps.attempts && ps_buffer_check(&m->job_bytes, err) == 0 &&
        ps_task_queue_open(&c->leases.training, capacity, &c->arena, err) == 0 &&
        ps_task_queue_open(&c->leases.validation, capacity, &c->arena, err) == 0)
        return c;
    ps_coordinator_free(c);
    return NULL;
}

void ps_coordinator_free(struct ps_coordinator *c)
{
    if (!c)
        return;
    for (size_t i = 0; i < c->membership.capacity; i++)
        free(c->membership.members[i]);
    free(c->membership.members);
    ps_buffer_free(&c->membership.job_bytes);
    ps_buffer_free(&c->membership.welcome);
    ps_metrics_clear(&c->validation.sums);
    ps_metrics_clear(&c->validation.result);
    ps_arena_free(&c->arena);
    free(c);
}

void ps_coordinator_report(struct ps_coordinator *c, struct ps_job_event event)
{
    if (event.kind == PS_EVENT_FAULT)
        ps_error_set(&c->last_fault, PS_ERROR_FAILED, "%s: %s", event.who, event.text);
    if (event.kind != PS_EVENT_EVALUATION && event.kind != PS_EVENT_CHECKPOINT)
        event.version = c->position.version;
    c->callbacks.report(c->callbacks.context, &event);
}

void ps_coordinator_warn(struct ps_coordinator *c, const char *format, ...)
{
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_WARNING, .text = text});
}

bool ps_coordinator_checkpointer_done(struct ps_coordinator *c, const struct ps_error *failure)
{
    c->is_checkpointer_busy = false;
    bool is_current = c->phase == PS_COORDINATOR_RESTORING || c->phase == PS_COORDINATOR_TRAINING;
    if (c->phase == PS_COORDINATOR_TRAINING)
        c->failed_save_count = failure ? c->failed_save_count + 1 : 0;
    if (!failure)
        return is_current;
    if (failure->kind != PS_ERROR_PASSING || c->failed_save_count == FAILED_SAVES_MAX) {
        ps_shutdown_fail(c, failure);
    } else if (is_current) {
        ps_coordinator_report(
            c, (struct ps_job_event){PS_EVENT_FAULT, .who = "server 0", .text = failure->text});
        c->assign_at_ms = c->now_ms + RETRY_MS;
        ps_membership_end_generation(c);
    }
    return false;
}

void ps_coordinator_restored(struct ps_coordinator *c, const struct ps_training_state *position,
                             const struct ps_error *failure)
{
    if (ps_coordinator_checkpointer_done(c, failure)) {
        c->phase = PS_COORDINATOR_TRAINING;
        c->position = *position;
        c->shutdown.waiting_since_ms = NAN;
        c->stats.throughput = (struct ps_throughput){.at_ms = NAN};
        c->snapshots = (struct ps_pins){.saving_version = position->version,
                                        .saved_version = position->version,
                                        .saved_at_ms = c->now_ms};
        ps_steps_start(c);
        ps_sidecar_start(c);
        ps_validation_start(c);
        ps_membership_tell_servers(
            c, (struct ps_message){PS_MSG_START, .start.version = position->version});
        ps_coordinator_report(c, (struct ps_job_event){PS_EVENT_RUNNING});
        ps_membership_welcome_all(c);
    }
    ps_coordinator_advance(c);
}

static void advance_training(struct ps_coordinator *c)
{
    if (c->membership.answers_owed > 0)
        return;
    ps_pins_use_pins(c);
    ps_steps_advance(c);
    if (c->membership.answers_owed > 0 || c->phase != PS_COORDINATOR_TRAINING)
        return;
    if (c->shutdown.is_stopping) {
        ps_shutdown_advance(c);
        return;
    }
    if (c->snapshots.wanted)
        ps_steps_pause(c);
    if (c->position.version < c->steps.limit || !ps_pins_advance(c))
        return;
    bool is_pinned = c->snapshots.is_saving || c->validation.is_running || c->sidecar.count > 0;
    if (!ps_coordinator_is_at_last_step(c))
        ps_steps_resume(c);
    else if (!is_pinned && ps_membership_offer_final_pull(c))
        ps_shutdown_finish(c);
}

void ps_coordinator_advance(struct ps_coordinator *c)
{
    bool may_assign =
        !c->is_checkpointer_busy && !c->shutdown.is_stopping && c->now_ms >= c->assign_at_ms;
    if (c->phase == PS_COORDINATOR_GATHERING && may_assign && ps_membership_assign(c))
        c->phase = PS_COORDINATOR_ASSIGNING;
    if (c->phase == PS_COORDINATOR_ASSIGNING && c->membership.answers_owed == 0) {
        c->phase = PS_COORDINATOR_RESTORING;
        c->is_checkpointer_busy = true;
        c->callbacks.restore(c->callbacks.context, &c->membership.cluster);
    }
    if (c->phase == PS_COORDINATOR_TRAINING)
        advance_training(c);
    if (c->phase == PS_COORDINATOR_TRAINING)
        ps_leases_dispatch(c);
    else if (c->shutdown.is_stopping)
        ps_shutdown_end(c, c->shutdown.outcome);
    if (c->phase == PS_COORDINATOR_ENDED)
        ps_shutdown_tell_members(c);
}

static bool take_server_message(struct ps_coordinator *c, struct ps_cluster_member *server,
                                const struct ps_message *m)
{
    if (!server->is_admitted)
        return true; /* the message is of a generation that has ended */
    if (m->type == PS_MSG_TABLE_FULL) {
        struct ps_outcome outcome = {PS_ROLE_FAILED};
        ps_text_sanitize(outcome.error.text, sizeof outcome.error.text, m->table_full.reason);
        ps_shutdown_begin(c, outcome);
        return true;
    }
    if (m->generation != c->membership.cluster.generation)
        return true;
    enum ps_message_type expected = c->steps.is_measuring ? PS_MSG_MEASURED : PS_MSG_PINNED;
    if (c->phase == PS_COORDINATOR_ASSIGNING)
        expected = PS_MSG_READY;
    if (!server->owes_answer || m->type != expected)
        return false;
    if (m->type == PS_MSG_MEASURED) {
        struct ps_cursor cursor = {.rest = m->body};
        struct ps_exact_sum squares;
        ps_exact_sum_get(&cursor, &squares);
        if (!ps_cursor_finished(&cursor))
            return false;
        ps_exact_sum_merge(&c->steps.squares, &squares);
    }
    server->owes_answer = false;
    c->membership.answers_owed--;
    return true;
}

/* Returns false if the message is unexpected from that member now. */
static bool take_message(struct ps_coordinator *c, struct ps_cluster_member *member,
                         const struct ps_message *m)
{
    bool is_server = ps_role_is_server(member->role);
    member->work.lease.heard_at_ms = c->now_ms;
    if (m->type == PS_MSG_PING) {
        ps_transport_send(&c->callbacks.transport, member->peer, (struct ps_message){PS_MSG_PONG});
        return ps_member_stats_take_ping(&member->stats, c, is_server, m->body);
    }
    if (m->type == PS_MSG_RETIRE)
        ps_membership_retire(c, member);
    else if (is_server)
        return take_server_message(c, member, m);
    else if (m->type == PS_MSG_FINAL_PULL_DONE && member->was_sent_final_pull)
        member->wants_final_pull = false;
    else if (m->type == PS_MSG_READY && member->is_admitted && !member->is_ready)
        ps_membership_ready(c, member);
    else
        return ps_leases_take_message(c, member, m);
    return true;
}

static void take_peer_input(struct ps_coordinator *c, const struct ps_input *input)
{
    const struct ps_message *m = &input->message;
    struct ps_cluster_member *member =
        input->peer < c->membership.capacity ? c->membership.members[input->peer] : NULL;
    if (input->kind == PS_INPUT_CLOSED) {
        if (member)
            ps_membership_lose(c, member, PS_DEPARTURE_DIED, input->cause->text);
    } else if (!member) {
        ps_membership_join(c, input);
    } else if (m->type == PS_MSG_LEAVE || !take_message(c, member, m)) {
        char reason[1024] = "it sent an unexpected message";
        if (m->type == PS_MSG_LEAVE)
            ps_text_sanitize(reason, sizeof reason, m->leave.reason);
        ps_transport_close(&c->callbacks.transport, member->peer);
        ps_membership_lose(c, member, PS_DEPARTURE_CUT_OFF, reason);
    }
}

void ps_coordinator_step(struct ps_coordinator *c, const struct ps_input *input)
{
    ps_coordinator_note_time(c, input->now_ms);
    if (isnan(c->membership.changed_at_ms))
        c->membership.changed_at_ms = c->now_ms;
    if (input->kind != PS_INPUT_TICK) {
        take_peer_input(c, input);
    } else if (c->phase != PS_COORDINATOR_ENDED) {
        ps_job_stats_tick(c);
        ps_membership_tick(c);
        ps_shutdown_tick(c);
        if (c->phase == PS_COORDINATOR_TRAINING) {
            ps_pins_tick(c);
            ps_sidecar_tick(c);
        }
    }
    ps_coordinator_advance(c);
}
