#include "job/transfer.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { IN_FLIGHT_MAX = 8 };

struct ps_leg {
    ps_peer peer;
    bool is_dialled, is_busy, owes_end;
    struct ps_address address;
    struct ps_slice share;
    size_t asked, answered, end; /* floats: how far the requests and the replies have come */
    size_t in_flight_count;
};

int ps_transfer_open(struct ps_transfer *t, const struct ps_port *port,
                     const struct ps_cluster *cluster, const char *first_address,
                     size_t float_count, double patience_ms, struct ps_error *err)
{
    *t = (struct ps_transfer){port, cluster->generation, .patience_ms = patience_ms,
                              .heard_at_ms = NAN};
    if (!(t->legs = ps_allocate(cluster->server_count, sizeof *t->legs, err)))
        return -1;
    t->leg_count = t->busy_count = cluster->server_count;
    for (size_t i = 0; i < t->leg_count; i++) {
        struct ps_leg *leg = &t->legs[i];
        leg->address = ps_address_complete(cluster->addresses[i].text, first_address);
        leg->share = ps_slice_of(float_count, i, t->leg_count);
        if (port->dial(port->context, leg->address.text, PS_SERVICE_STORE, &leg->peer, err) < 0) {
            ps_error_prefix(err, "server %zu at %s", i, leg->address.text);
            ps_transfer_close(t);
            return -1;
        }
        leg->is_dialled = leg->is_busy = true;
    }
    return 0;
}

void ps_transfer_close(struct ps_transfer *t)
{
    for (size_t i = 0; i < t->leg_count; i++)
        if (t->legs[i].is_dialled)
            ps_port_close(t->port, t->legs[i].peer);
    free(t->legs);
    t->legs = NULL;
    t->leg_count = t->busy_count = 0;
}

static size_t piece_count(const struct ps_leg *leg, size_t first)
{
    return PS_MIN(leg->end - first, PS_MESSAGE_FLOATS_MAX);
}

static void ask(struct ps_transfer *t, struct ps_leg *leg)
{
    for (; !t->is_refused && leg->in_flight_count < IN_FLIGHT_MAX; leg->in_flight_count++) {
        struct ps_message message = t->request;
        if (leg->asked < leg->end) {
            message.offset = leg->asked;
            message.count = piece_count(leg, leg->asked);
            if (t->from)
                message.body =
                    (struct ps_span){(const uint8_t *)(t->from + (leg->asked - t->first)),
                                     message.count * sizeof(float)};
            leg->asked += message.count;
        } else if (leg->owes_end) {
            message.type = PS_PUSH_END;
            message.count = t->staleness;
            leg->owes_end = false;
        } else {
            break;
        }
        ps_port_send(t->port, leg->peer, message);
    }
}

static void begin(struct ps_transfer *t, struct ps_message request, struct ps_slice range)
{
    t->request = request;
    t->request.generation = t->generation;
    t->first = range.first;
    t->is_refused = false;
    t->heard_at_ms = NAN;
    for (struct ps_leg *leg = t->legs; leg < t->legs + t->leg_count; leg++) {
        leg->asked = leg->answered = PS_MAX(range.first, leg->share.first);
        leg->end = PS_MAX(leg->asked, PS_MIN(range.end, leg->share.end));
        leg->owes_end = leg >= t->legs + t->end_first && leg < t->legs + t->end_end;
        ask(t, leg);
        leg->is_busy = leg->in_flight_count > 0;
        t->busy_count += leg->is_busy;
    }
}

void ps_transfer_pull(struct ps_transfer *t, struct ps_message request, struct ps_slice range,
                      float *into)
{
    t->into = into;
    t->from = NULL;
    t->end_first = t->end_end = 0;
    t->version = UINT64_MAX;
    begin(t, request, range);
}

void ps_transfer_push(struct ps_transfer *t, struct ps_message request, struct ps_slice range,
                      const float *from, size_t end_count)
{
    t->into = NULL;
    t->from = from;
    t->end_first = t->staleness = 0;
    t->end_end = end_count;
    begin(t, request, range);
}

void ps_transfer_end_push(struct ps_transfer *t)
{
    t->end_first = t->end_end;
    t->end_end = t->leg_count;
    begin(t, t->request, (struct ps_slice){0, 0});
}

static int take_reply(struct ps_transfer *t, struct ps_leg *leg, const struct ps_message *reply,
                      struct ps_error *err)
{
    size_t count = piece_count(leg, leg->answered);
    bool is_expected = t->into
                           ? reply->type == PS_VALUES && reply->body.size == count * sizeof(float)
                           : reply->type == PS_ACK;
    if (leg->in_flight_count == 0 || (!is_expected && reply->type != PS_REFUSE))
        return ps_fail_passing(err, "it sent a %s out of turn", ps_message_name(reply->type));
    if (reply->type == PS_REFUSE) {
        t->is_refused = true;
        t->refusal.kind = PS_ERROR_PASSING;
        ps_text_scrub(t->refusal.text, sizeof t->refusal.text, reply->text);
    } else if (t->into) {
        memcpy(t->into + (leg->answered - t->first), reply->body.data, reply->body.size);
    }
    if (leg == t->legs && reply->type == PS_VALUES)
        t->version = PS_MIN(t->version, reply->version);
    if (leg == t->legs && reply->type == PS_ACK)
        t->staleness = reply->count;
    leg->answered += count;
    leg->in_flight_count--;
    ask(t, leg);
    return 0;
}

static enum ps_transfer_news break_off(struct ps_transfer *t, const struct ps_leg *leg,
                                       struct ps_error *err)
{
    ps_error_prefix(err, "server %zu at %s", (size_t)(leg - t->legs), leg->address.text);
    ps_transfer_close(t);
    return PS_TRANSFER_BROKEN;
}

static enum ps_transfer_news tick(struct ps_transfer *t, double now_ms, struct ps_error *err)
{
    if (isnan(t->heard_at_ms))
        t->heard_at_ms = now_ms;
    for (size_t i = 0; now_ms - t->heard_at_ms > t->patience_ms && i < t->leg_count; i++) {
        if (t->legs[i].is_busy) {
            ps_error_set(err, PS_ERROR_PASSING, "it has been silent for %.0f s",
                         t->patience_ms / 1e3);
            return break_off(t, &t->legs[i], err);
        }
    }
    return PS_TRANSFER_PENDING;
}

enum ps_transfer_news ps_transfer_step(struct ps_transfer *t, const struct ps_input *input,
                                       struct ps_error *err)
{
    if (input->kind == PS_INPUT_TICK)
        return tick(t, input->now_ms, err);
    size_t number = 0;
    while (number < t->leg_count && t->legs[number].peer != input->peer)
        number++;
    if (number == t->leg_count)
        return PS_TRANSFER_PENDING;
    struct ps_leg *leg = &t->legs[number];
    if (input->kind == PS_INPUT_CLOSED) {
        leg->is_dialled = false;
        *err = *input->cause;
        return break_off(t, leg, err);
    }
    if (input->kind == PS_INPUT_MESSAGE && take_reply(t, leg, &input->message, err) < 0)
        return break_off(t, leg, err);
    t->heard_at_ms = input->now_ms;
    leg->is_busy = leg->in_flight_count > 0;
    if (leg->is_busy || --t->busy_count > 0)
        return PS_TRANSFER_PENDING;
    if (t->is_refused)
        *err = t->refusal;
    return t->is_refused ? PS_TRANSFER_REFUSED : PS_TRANSFER_DONE;
}
