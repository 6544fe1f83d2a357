#include "client/coordinator_client.h"

#include "base/text.h"

#include <math.h>
#include <signal.h>

enum { BACKOFF_MAX_MS = 500, FIRST_PING_MS = 250, FIRST_TIMEOUT_MS = 10000, TIMEOUT_MIN_MS = 3000 };

void ps_coordinator_client_start(struct ps_coordinator_client *c,
                                 const struct ps_transport *transport,
                                 struct ps_coordinator_client_config config)
{
    *c = (struct ps_coordinator_client){.transport = transport,
                                        .config = config,
                                        .ping_ms = FIRST_PING_MS,
                                        .timeout_ms = FIRST_TIMEOUT_MS,
                                        .lost_at_ms = NAN,
                                        .retry_at_ms = -INFINITY};
    ps_error_set(&c->cause, PS_ERROR_PASSING, "server 0 at %s: it did not answer", config.address);
}

void ps_coordinator_client_set_job(struct ps_coordinator_client *c, const struct ps_job *job)
{
    c->ping_ms = fmin(job->options.lease_ms / 4, 1000);
    c->timeout_ms = ps_job_peer_timeout_ms(job);
    c->backoff_ms = 0;
    c->pinged_at_ms = -INFINITY; /* so that the coordinator soon has the statistics */
    c->is_failing = false;
    *c->logged_cause.text = '\0';
    c->lost_at_ms = NAN;
}

void ps_coordinator_client_send(const struct ps_coordinator_client *c, struct ps_message message)
{
    if (c->state == PS_COORDINATOR_CLIENT_UP)
        ps_transport_send(c->transport, c->peer, message);
}

static void disconnect(struct ps_coordinator_client *c, double now_ms, const struct ps_error *cause)
{
    if (c->state != PS_COORDINATOR_CLIENT_DOWN)
        ps_transport_close(c->transport, c->peer);
    c->state = PS_COORDINATOR_CLIENT_DOWN;
    if (c->stop_signal && c->ending.kind == PS_RUNNING)
        c->ending = (struct ps_outcome){PS_ROLE_STOPPED, c->stop_signal};
    else if (cause->kind == PS_ERROR_PASSING && strcmp(cause->text, c->logged_cause.text) != 0)
        ps_log_printf(c->config.log, PS_LOG_NOTE, "%s; trying again", cause->text);
    c->cause = c->logged_cause = *cause;
    c->retry_at_ms = now_ms + c->backoff_ms;
    c->backoff_ms = fmin(c->backoff_ms + PS_TICK_MS, BACKOFF_MAX_MS);
    if (isnan(c->lost_at_ms))
        c->lost_at_ms = now_ms;
    if (cause->kind != PS_ERROR_PASSING && c->ending.kind == PS_RUNNING)
        c->ending = (struct ps_outcome){PS_ROLE_FAILED, .error = *cause};
}

/* The coordinator is the one to close. A server that goes away may be the first sign of the job's
 * end, and the END must not be missed. */
void ps_coordinator_client_leave(struct ps_coordinator_client *c, double now_ms,
                                 const struct ps_error *cause)
{
    ps_coordinator_client_send(
        c, (struct ps_message){PS_MSG_LEAVE, .leave.reason = ps_text_span(cause->text)});
    if (c->state != PS_COORDINATOR_CLIENT_UP || cause->kind != PS_ERROR_PASSING) {
        disconnect(c, now_ms, cause);
        return;
    }
    c->state = PS_COORDINATOR_CLIENT_LEAVING;
    c->is_failing = true;
    c->lost_at_ms = fmin(c->lost_at_ms, now_ms);
    c->cause = *cause;
}

static enum ps_coordinator_client_event lose(struct ps_coordinator_client *c, double now_ms,
                                             struct ps_error cause)
{
    ps_error_prefix(&cause, "server 0 at %s", c->config.address);
    disconnect(c, now_ms, &cause);
    return PS_COORDINATOR_CLIENT_LOST;
}

static enum ps_coordinator_client_event tick_while_up(struct ps_coordinator_client *c,
                                                      double now_ms)
{
    double limit_ms = fmin(c->timeout_ms, fmax(c->config.wait_ms, TIMEOUT_MIN_MS));
    if (now_ms - c->heard_at_ms > limit_ms) {
        struct ps_error cause;
        ps_error_set(&cause, PS_ERROR_PASSING, "heartbeat timeout: it has been silent for %.0f s",
                     limit_ms / 1e3);
        c->lost_at_ms = fmin(c->lost_at_ms, c->heard_at_ms);
        return lose(c, now_ms, cause);
    }
    if (now_ms - c->pinged_at_ms >= c->ping_ms) {
        uint64_t stats[PS_HEARTBEAT_STAT_COUNT] = {0};
        struct ps_span body = {(const uint8_t *)stats, c->measure ? sizeof stats : 0};
        if (c->measure)
            c->measure(c->owner, stats);
        c->pinged_at_ms = now_ms;
        ps_coordinator_client_send(c, (struct ps_message){PS_MSG_PING, .body = body});
    }
    return PS_COORDINATOR_CLIENT_OTHER;
}

static enum ps_coordinator_client_event tick(struct ps_coordinator_client *c, double now_ms)
{
    if (c->state == PS_COORDINATOR_CLIENT_UP || c->state == PS_COORDINATOR_CLIENT_LEAVING)
        return tick_while_up(c, now_ms);
    if (c->is_held || isnan(c->lost_at_ms))
        c->lost_at_ms = now_ms;
    struct ps_error cause;
    if (now_ms - c->lost_at_ms > c->config.wait_ms) {
        ps_error_set_timeout(&cause, c->config.wait_ms, "%s", c->cause.text);
        disconnect(c, now_ms, &cause);
    } else if (c->state == PS_COORDINATOR_CLIENT_DOWN && !c->is_held && now_ms >= c->retry_at_ms) {
        if (c->transport->dial(c->transport->context, c->config.address, PS_SERVICE_COORDINATOR,
                               &c->peer, &cause) < 0)
            return lose(c, now_ms, cause);
        c->state = PS_COORDINATOR_CLIENT_OPENING;
    }
    return PS_COORDINATOR_CLIENT_OTHER;
}

static enum ps_coordinator_client_event take_message(struct ps_coordinator_client *c,
                                                     const struct ps_message *m, double now_ms)
{
    if (m->type == PS_MSG_REFUSE) {
        struct ps_error cause = {PS_ERROR_FAILED};
        ps_text_sanitize(cause.text, sizeof cause.text, m->refuse.reason);
        return lose(c, now_ms, cause);
    }
    if (m->type == PS_MSG_END) {
        struct ps_error *err = &c->ending.error;
        c->ending.kind = m->end.outcome == PS_END_DONE ? PS_JOB_DONE : PS_JOB_FAILED;
        err->kind = m->end.outcome == PS_END_GAVE_UP ? PS_ERROR_TIMEOUT : PS_ERROR_FAILED;
        ps_text_sanitize(err->text, sizeof err->text, m->end.reason);
        ps_error_prefix(err, "the job failed");
    } else if (m->type == PS_MSG_PONG) {
        c->lost_at_ms = c->is_failing ? c->lost_at_ms : NAN;
    } else if (c->state == PS_COORDINATOR_CLIENT_UP) {
        return PS_COORDINATOR_CLIENT_MESSAGE;
    }
    return PS_COORDINATOR_CLIENT_QUIET;
}

enum ps_coordinator_client_event ps_coordinator_client_step(struct ps_coordinator_client *c,
                                                            const struct ps_input *input)
{
    if (input->kind == PS_INPUT_TICK)
        return tick(c, input->now_ms);
    if (c->state == PS_COORDINATOR_CLIENT_DOWN || input->peer != c->peer)
        return PS_COORDINATOR_CLIENT_OTHER;
    if (input->kind == PS_INPUT_CLOSED) {
        bool was_leaving = c->state == PS_COORDINATOR_CLIENT_LEAVING;
        c->state = PS_COORDINATOR_CLIENT_DOWN;
        if (!was_leaving)
            return lose(c, input->now_ms, *input->cause);
        disconnect(c, input->now_ms, &c->cause);
        return PS_COORDINATOR_CLIENT_LOST;
    }
    c->heard_at_ms = input->now_ms;
    if (input->kind == PS_INPUT_MESSAGE)
        return take_message(c, &input->message, input->now_ms);
    c->state = PS_COORDINATOR_CLIENT_UP;
    c->pinged_at_ms = input->now_ms;
    struct ps_msg_join join = {.role = c->config.role,
                               .has_bf16 = c->config.has_bf16,
                               .wants_final_pull = c->config.wants_final_pull,
                               .name = ps_text_span(c->config.name)};
    ps_coordinator_client_send(
        c, (struct ps_message){PS_MSG_JOIN, .join = join, .body = ps_text_span(c->config.detail)});
    return PS_COORDINATOR_CLIENT_QUIET;
}

void ps_coordinator_client_retire(struct ps_coordinator_client *c, int signal_number)
{
    bool is_forced = c->stop_signal && signal_number == SIGINT;
    if ((is_forced || c->state != PS_COORDINATOR_CLIENT_UP) && c->ending.kind == PS_RUNNING)
        c->ending = (struct ps_outcome){PS_ROLE_STOPPED, signal_number};
    c->stop_signal = signal_number;
    ps_coordinator_client_send(c, (struct ps_message){PS_MSG_RETIRE});
}
