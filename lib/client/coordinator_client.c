#include "client/coordinator_client.h"

#include "base/text.h"

#include <math.h>
#include <signal.h>
#include <string.h>

enum { PAUSE_MAX_MS = 500, FIRST_PING_MS = 250, FIRST_PATIENCE_MS = 10000, PATIENCE_MIN_MS = 3000 };

void ps_coordinator_client_start(struct ps_coordinator_client *t, const struct ps_port *port,
                                 struct ps_coordinator_client_config config)
{
    *t = (struct ps_coordinator_client){port,
                                        config,
                                        .ping_ms = FIRST_PING_MS,
                                        .timeout_ms = FIRST_PATIENCE_MS,
                                        .lost_at_ms = NAN,
                                        .retry_at_ms = -INFINITY};
    ps_error_set(&t->cause, PS_ERROR_PASSING, "server 0 at %s: it did not answer", config.address);
}

void ps_coordinator_client_set_job(struct ps_coordinator_client *t, const struct ps_job *job)
{
    t->ping_ms = fmin(job->options.lease_ms / 4, 1000);
    t->timeout_ms = ps_job_peer_timeout_ms(job);
    t->pause_ms = 0;
    t->pinged_at_ms = -INFINITY; /* so that its vitals are soon known */
    t->is_failing = false;
    *t->logged_cause.text = '\0';
    t->lost_at_ms = NAN;
}

void ps_coordinator_client_send(const struct ps_coordinator_client *t, struct ps_message message)
{
    if (t->state == PS_COORDINATOR_CLIENT_UP)
        ps_port_send(t->port, t->peer, message);
}

static void drop(struct ps_coordinator_client *t, double now_ms, const struct ps_error *cause)
{
    if (t->state != PS_COORDINATOR_CLIENT_DOWN)
        ps_port_close(t->port, t->peer);
    t->state = PS_COORDINATOR_CLIENT_DOWN;
    if (t->stop_signal && t->ending.kind == PS_RUNNING)
        t->ending = (struct ps_outcome){PS_ROLE_STOPPED, t->stop_signal};
    else if (cause->kind == PS_ERROR_PASSING && strcmp(cause->text, t->logged_cause.text) != 0)
        ps_log_printf(t->config.log, PS_LOG_NOTE, "%s; trying again", cause->text);
    t->cause = t->logged_cause = *cause;
    t->retry_at_ms = now_ms + t->pause_ms;
    t->pause_ms = fmin(t->pause_ms + PS_TICK_MS, PAUSE_MAX_MS);
    if (isnan(t->lost_at_ms))
        t->lost_at_ms = now_ms;
    if (cause->kind != PS_ERROR_PASSING && t->ending.kind == PS_RUNNING)
        t->ending = (struct ps_outcome){PS_ROLE_FAILED, .error = *cause};
}

/* The coordinator is the one to close. A server that goes away may be the first sign of the job's
 * end, and word of that must not be missed. */
void ps_coordinator_client_leave(struct ps_coordinator_client *t, double now_ms,
                                 const struct ps_error *cause)
{
    ps_coordinator_client_send(
        t, (struct ps_message){PS_MSG_LEAVE, .leave.reason = ps_text_span(cause->text)});
    if (t->state != PS_COORDINATOR_CLIENT_UP || cause->kind != PS_ERROR_PASSING) {
        drop(t, now_ms, cause);
        return;
    }
    t->state = PS_COORDINATOR_CLIENT_LEAVING;
    t->is_failing = true;
    t->lost_at_ms = fmin(t->lost_at_ms, now_ms);
    t->cause = *cause;
}

static enum ps_coordinator_client_event lose(struct ps_coordinator_client *t, double now_ms,
                                             struct ps_error cause)
{
    ps_error_prefix(&cause, "server 0 at %s", t->config.address);
    drop(t, now_ms, &cause);
    return PS_COORDINATOR_CLIENT_LOST;
}

static void ping(struct ps_coordinator_client *t, double now_ms)
{
    uint64_t stats[PS_HEARTBEAT_STAT_COUNT] = {0};
    uint8_t body[sizeof stats];
    if (t->measure)
        t->measure(t->owner, stats);
    for (size_t i = 0; i < PS_HEARTBEAT_STAT_COUNT; i++)
        ps_store_integer(body + i * sizeof *stats, stats[i], sizeof *stats);
    t->pinged_at_ms = now_ms;
    ps_coordinator_client_send(
        t, (struct ps_message){PS_MSG_PING, .body = {body, t->measure ? sizeof body : 0}});
}

static enum ps_coordinator_client_event tick_while_up(struct ps_coordinator_client *t,
                                                      double now_ms)
{
    double limit_ms = fmin(t->timeout_ms, fmax(t->config.wait_ms, PATIENCE_MIN_MS));
    if (now_ms - t->heard_at_ms > limit_ms) {
        struct ps_error cause;
        ps_error_set(&cause, PS_ERROR_PASSING, "it has been silent for %.0f s", limit_ms / 1e3);
        t->lost_at_ms = fmin(t->lost_at_ms, t->heard_at_ms);
        return lose(t, now_ms, cause);
    }
    if (now_ms - t->pinged_at_ms >= t->ping_ms)
        ping(t, now_ms);
    return PS_COORDINATOR_CLIENT_OTHER;
}

static enum ps_coordinator_client_event tick(struct ps_coordinator_client *t, double now_ms)
{
    if (t->state == PS_COORDINATOR_CLIENT_UP || t->state == PS_COORDINATOR_CLIENT_LEAVING)
        return tick_while_up(t, now_ms);
    if (t->is_held || isnan(t->lost_at_ms))
        t->lost_at_ms = now_ms;
    struct ps_error cause;
    if (now_ms - t->lost_at_ms > t->config.wait_ms) {
        ps_error_set_timeout(&cause, t->config.wait_ms, "%s", t->cause.text);
        drop(t, now_ms, &cause);
    } else if (t->state == PS_COORDINATOR_CLIENT_DOWN && !t->is_held && now_ms >= t->retry_at_ms) {
        if (t->port->dial(t->port->context, t->config.address, PS_SERVICE_COORDINATOR, &t->peer,
                          &cause) < 0)
            return lose(t, now_ms, cause);
        t->state = PS_COORDINATOR_CLIENT_OPENING;
    }
    return PS_COORDINATOR_CLIENT_OTHER;
}

static enum ps_coordinator_client_event hear(struct ps_coordinator_client *t,
                                             const struct ps_message *message)
{
    if (message->type == PS_MSG_PONG) {
        t->lost_at_ms = t->is_failing ? t->lost_at_ms : NAN;
        return PS_COORDINATOR_CLIENT_QUIET;
    }
    if (message->type != PS_MSG_END)
        return t->state == PS_COORDINATOR_CLIENT_UP ? PS_COORDINATOR_CLIENT_MESSAGE
                                                    : PS_COORDINATOR_CLIENT_QUIET;
    t->ending.kind = message->end.outcome == PS_END_DONE ? PS_JOB_DONE : PS_JOB_FAILED;
    t->ending.error.kind =
        message->end.outcome == PS_END_GAVE_UP ? PS_ERROR_TIMEOUT : PS_ERROR_FAILED;
    ps_text_sanitize(t->ending.error.text, sizeof t->ending.error.text, message->end.reason);
    ps_error_prefix(&t->ending.error, "the job failed");
    return PS_COORDINATOR_CLIENT_QUIET;
}

enum ps_coordinator_client_event ps_coordinator_client_step(struct ps_coordinator_client *t,
                                                            const struct ps_input *input)
{
    if (input->kind == PS_INPUT_TICK)
        return tick(t, input->now_ms);
    if (t->state == PS_COORDINATOR_CLIENT_DOWN || input->peer != t->peer)
        return PS_COORDINATOR_CLIENT_OTHER;
    if (input->kind == PS_INPUT_CLOSED) {
        bool was_leaving = t->state == PS_COORDINATOR_CLIENT_LEAVING;
        t->state = PS_COORDINATOR_CLIENT_DOWN;
        if (!was_leaving)
            return lose(t, input->now_ms, *input->cause);
        drop(t, input->now_ms, &t->cause);
        return PS_COORDINATOR_CLIENT_LOST;
    }
    t->heard_at_ms = input->now_ms;
    if (input->kind == PS_INPUT_MESSAGE) {
        if (input->message.type != PS_MSG_REFUSE)
            return hear(t, &input->message);
        struct ps_error cause = {PS_ERROR_FAILED};
        ps_text_sanitize(cause.text, sizeof cause.text, input->message.refuse.reason);
        return lose(t, input->now_ms, cause);
    }
    t->state = PS_COORDINATOR_CLIENT_UP;
    t->pinged_at_ms = input->now_ms;
    struct ps_msg_join join = {.role = t->config.role,
                               .has_bf16 = t->config.has_bf16,
                               .wants_final_pull = t->config.wants_final_pull,
                               .name = ps_text_span(t->config.name)};
    ps_coordinator_client_send(
        t, (struct ps_message){PS_MSG_JOIN, .join = join, .body = ps_text_span(t->config.detail)});
    return PS_COORDINATOR_CLIENT_QUIET;
}

void ps_coordinator_client_retire(struct ps_coordinator_client *t, int signal_number)
{
    if (((t->stop_signal && signal_number == SIGINT) || t->state != PS_COORDINATOR_CLIENT_UP) &&
        t->ending.kind == PS_RUNNING)
        t->ending = (struct ps_outcome){PS_ROLE_STOPPED, signal_number};
    t->stop_signal = signal_number;
    ps_coordinator_client_send(t, (struct ps_message){PS_MSG_RETIRE});
}
