#include "server/state.h"

#include <stdlib.h>
#include <string.h>

/* Under full load a save gets one piece for each 32 of the workers', and one a tick. */
enum { LEISURE_COST = 32, LULL_MS = 3 };

static void forget(struct ps_server *s, struct ps_server_client *client)
{
    if (s->staging)
        ps_staging_drop(s->staging, client->draft);
    for (size_t i = 0; i < client->parked_count; i++)
        free((void *)client->parked[i].body.data);
    free(client->parked);
    *client = (struct ps_server_client){0};
}

void ps_server_close_clients(struct ps_server *s)
{
    for (ps_peer peer = 0; peer < s->client_capacity; peer++) {
        if (s->clients[peer].is_connected)
            ps_port_close(&s->port, peer);
        forget(s, &s->clients[peer]);
    }
}

static enum ps_answer reply(struct ps_server *s, ps_peer peer, struct ps_message message)
{
    s->sent_size += message.body.size;
    ps_port_send(&s->port, peer, message);
    return PS_ANSWERED;
}

static enum ps_answer refuse(struct ps_server *s, ps_peer peer, const char *why)
{
    return reply(s, peer, ps_refusal(why));
}

static bool holds(const struct ps_server *s, uint64_t offset, uint64_t count)
{
    return count <= PS_MESSAGE_FLOATS_MAX && offset >= s->slice.first && offset <= s->slice.end &&
           count <= s->slice.end - offset;
}

static bool is_read(const struct ps_message *m)
{
    return m->type == PS_MSG_PULL || m->type == PS_MSG_LOOKUP || m->type == PS_MSG_TABLE_STATE ||
           m->type == PS_MSG_DUMP_ROWS;
}

struct ps_read ps_server_read_of(const struct ps_message *m)
{
    if (m->type == PS_MSG_TABLE_STATE)
        return (struct ps_read){PS_READ_PINNED, m->table_state.version};
    if (m->type == PS_MSG_DUMP_ROWS)
        return (struct ps_read){PS_READ_BACKGROUND, m->dump_rows.version};
    return m->type == PS_MSG_LOOKUP ? m->lookup.read : m->pull.read;
}

static bool is_background(const struct ps_message *m)
{
    return is_read(m) && ps_server_read_of(m).mode == PS_READ_BACKGROUND;
}

static bool must_wait(const struct ps_server *s, const struct ps_message *m)
{
    struct ps_read read = ps_server_read_of(m);
    if (read.mode == PS_READ_BACKGROUND && s->now_ms - s->busy_at_ms < LULL_MS &&
        s->leisure_credit < LEISURE_COST)
        return true;
    return !s->has_started || (read.mode == PS_READ_VERSION && read.version > s->version);
}

static struct ps_message read_dense(struct ps_server *s, const struct ps_msg_pull *pull)
{
    struct ps_read read = pull->read;
    bool is_pinned = read.mode >= PS_READ_PINNED;
    const float *block = is_pinned
                             ? ps_param_store_read_snapshot(s->store, read.version, pull->block)
                             : ps_param_store_vector(s->store, pull->block);
    if (!block || (read.mode == PS_READ_VERSION && read.version != s->version))
        return ps_refusal("that version is gone");
    const float *values = block + (pull->offset - s->slice.first);
    struct ps_slice range = {pull->offset, pull->offset + pull->count};
    if (!is_pinned)
        ps_server_update_to(s, range.end);
    if (read.mode == PS_READ_LATEST && pull->block == 0 && pull->look_ahead > 0 &&
        ps_optimizer_has_momentum(&s->job.options.optimizer)) {
        ps_param_store_look_ahead(s->store, range, ps_job_learning_rate(&s->job, s->version),
                                  s->version, pull->look_ahead, s->foreseen);
        values = s->foreseen;
    }
    return (struct ps_message){
        PS_MSG_VALUES, .values.version = is_pinned ? read.version : s->version,
        .body = ps_floats_pack(values, pull->count, pull->precision, s->narrowed),
        .is_body_stable = values != s->foreseen && pull->precision == PS_FP32};
}

static enum ps_answer answer_pull(struct ps_server *s, ps_peer peer, const struct ps_message *m)
{
    if (is_background(m))
        s->leisure_credit = 0;
    return reply(s, peer,
                 m->type == PS_MSG_PULL ? read_dense(s, &m->pull) : ps_server_read_rows(s, m));
}

static enum ps_answer pull(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                           struct ps_error *err)
{
    struct ps_server_client *client = &s->clients[peer];
    bool is_valid = m->type == PS_MSG_PULL ? holds(s, m->pull.offset, m->pull.count)
                                           : ps_server_can_read_rows(s, m);
    if (!is_valid || client->parked_count == PS_PARKED_MAX)
        return PS_MALFORMED;
    if (!must_wait(s, m) && client->parked_count == 0)
        return answer_pull(s, peer, m);
    if (!client->parked && !(client->parked = ps_allocate(PS_PARKED_MAX, sizeof *m, err)))
        return PS_SERVER_FAILED;
    uint8_t *body = m->body.size ? ps_allocate(m->body.size, 1, err) : NULL;
    if (m->body.size && !body)
        return PS_SERVER_FAILED;
    client->parked[client->parked_count] = *m;
    client->parked[client->parked_count++].body.data =
        body ? memcpy(body, m->body.data, m->body.size) : NULL;
    s->is_leisure_parked |= is_background(m);
    return PS_ANSWERED;
}

void ps_server_unpark(struct ps_server *s)
{
    s->is_leisure_parked = false;
    for (ps_peer peer = 0; peer < s->client_capacity; peer++) {
        struct ps_server_client *client = &s->clients[peer];
        size_t count = 0;
        for (; count < client->parked_count && !must_wait(s, &client->parked[count]); count++) {
            answer_pull(s, peer, &client->parked[count]);
            free((void *)client->parked[count].body.data);
        }
        client->parked_count -= count;
        s->is_leisure_parked |= client->parked_count > 0 && is_background(&client->parked[count]);
        if (count > 0)
            memmove(client->parked, client->parked + count,
                    client->parked_count * sizeof *client->parked);
    }
}

static enum ps_answer load(struct ps_server *s, ps_peer peer, const struct ps_message *m)
{
    float *plane = ps_param_store_vector(s->store, m->load.block);
    if (s->has_started || !plane || m->body.size % sizeof *plane ||
        !holds(s, m->load.offset, m->body.size / sizeof *plane))
        return PS_MALFORMED;
    memcpy(plane + (m->load.offset - s->slice.first), m->body.data, m->body.size);
    return reply(s, peer, (struct ps_message){PS_MSG_ACK});
}

/* The client's draft for this attempt, begun now if it is the first that we hear of it. */
static struct ps_staged_gradient *draft_of(struct ps_server *s, ps_peer peer, uint64_t batch,
                                           uint64_t attempt, struct ps_error *err)
{
    /* The last update's draft is free afterwards, so that one worker needs no second. */
    ps_server_finish_update(s);
    struct ps_staged_gradient **draft = &s->clients[peer].draft;
    if (!*draft || (*draft)->attempt != attempt || (*draft)->batch != batch) {
        ps_staging_drop(s->staging, *draft);
        *draft = ps_staging_begin(s->staging, batch, attempt, err);
    }
    return *draft;
}

/* NULL unless the message carries a piece of a dense gradient. */
static const struct ps_msg_push *push_of(const struct ps_message *m)
{
    if (m->type == PS_MSG_PUSH_END)
        return &m->push_end.push;
    return m->type == PS_MSG_PUSH ? &m->push : NULL;
}

/* A draft fills from its end. Returns where the message's floats belong, unless they do not fit. */
static float *room_for(const struct ps_server *s, struct ps_staged_gradient *draft,
                       const struct ps_msg_push *push, size_t body_size)
{
    size_t size = ps_precision_size(push->precision), count = body_size / size;
    if (body_size % size || !holds(s, push->offset, count))
        return NULL;
    /* A refused gradient is done again under the same attempt. */
    bool follows = push->offset + count == s->slice.end - draft->filled_count;
    return follows || push->offset + count == s->slice.end
               ? draft->values + (push->offset - s->slice.first)
               : NULL;
}

void *ps_server_place(const struct ps_server *s, ps_peer peer, const struct ps_message *m)
{
    struct ps_staged_gradient *draft = peer < s->client_capacity ? s->clients[peer].draft : NULL;
    const struct ps_msg_push *push = push_of(m);
    if (!draft || !push || push->precision != PS_FP32 || draft->attempt != push->attempt ||
        draft->batch != push->batch)
        return NULL;
    return room_for(s, draft, push, m->body.size);
}

/* Server 0 alone rules on staleness, and the worker passes its verdict on. So a batch that any
 * server has applied is on server 0, which then refuses no second try of it.
 *
 * A batch that is done is acknowledged and dropped, so doing one again is always safe. */
static enum ps_answer end_push(struct ps_server *s, ps_peer peer, const struct ps_msg_push_end *end,
                               struct ps_error *err)
{
    const struct ps_job_options *o = &s->job.options;
    struct ps_staged_gradient *draft = s->clients[peer].draft;
    enum ps_claim claim = ps_staging_judge(s->staging, end->push.batch);
    if (end->push_rows_count == 0) /* a refused try may have had rows here */
        ps_staging_clear_piles(s->staging, draft);
    if (end->push.offset != s->slice.first || end->push_rows_count != draft->parcel_count ||
        claim == PS_CLAIM_TOO_EARLY)
        return PS_MALFORMED;
    s->clients[peer].draft = NULL;
    uint64_t staleness =
        s->number == 0 ? s->version - PS_MIN(end->pulled_version, s->version) : end->staleness;
    struct ps_message verdict = {PS_MSG_ACK, .ack.staleness = o->mode == PS_ASYNC ? staleness : 0};
    if (claim == PS_CLAIM_NEW && s->number == 0 && verdict.ack.staleness > o->max_staleness)
        verdict = ps_refusal("the gradient is too stale");
    double factor = o->scale_by_staleness ? 1 / (double)PS_MAX(staleness, 1) : 1;
    bool is_taken = claim == PS_CLAIM_NEW && verdict.type == PS_MSG_ACK;
    if (!is_taken)
        ps_staging_drop(s->staging, draft);
    else if (o->mode == PS_SYNC)
        ps_staging_keep(s->staging, draft);
    else if (ps_server_apply_batch(s, end->push.batch, draft, factor, err) < 0)
        return PS_SERVER_FAILED;
    verdict.has_more = end->pull_count > 0;
    reply(s, peer, verdict);
    const struct ps_message request = {PS_MSG_PULL, .pull = {.read.mode = PS_READ_LATEST,
                                                             .offset = s->slice.first,
                                                             .count = end->pull_count,
                                                             .precision = end->push.precision,
                                                             .look_ahead = end->look_ahead}};
    enum ps_answer outcome = end->pull_count > 0 ? pull(s, peer, &request, err) : PS_ANSWERED;
    if (!is_taken || o->mode == PS_SYNC || s->table_count == 0)
        return outcome;
    ps_port_flush(&s->port); /* the worker need not wait for the rows */
    return ps_server_update_tables(s, 1, 1, factor, err) < 0 ? PS_SERVER_FAILED : outcome;
}

static enum ps_answer push(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                           struct ps_error *err)
{
    const struct ps_msg_push *piece = push_of(m);
    struct ps_staged_gradient *draft = draft_of(s, peer, piece->batch, piece->attempt, err);
    if (!draft)
        return PS_SERVER_FAILED;
    float *room = room_for(s, draft, piece, m->body.size);
    if (!room)
        return PS_MALFORMED;
    ps_floats_unpack(room, m->body, piece->precision);
    draft->filled_count = s->slice.end - piece->offset;
    if (m->type == PS_MSG_PUSH_END)
        return end_push(s, peer, &m->push_end, err);
    return reply(s, peer, (struct ps_message){PS_MSG_ACK});
}

static enum ps_answer push_rows(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                                struct ps_error *err)
{
    struct ps_staged_gradient *draft =
        draft_of(s, peer, m->push_rows.batch, m->push_rows.attempt, err);
    if (!draft)
        return PS_SERVER_FAILED;
    enum ps_answer outcome = ps_server_take_rows(s, draft, m, err);
    if (outcome != PS_ANSWERED)
        return outcome;
    return reply(s, peer, (struct ps_message){PS_MSG_ACK, .has_more = true});
}

static enum ps_answer answer(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                             struct ps_error *err)
{
    s->received_size += m->body.size;
    if (m->type == PS_MSG_JOIN || m->type == PS_MSG_CONTROL)
        return refuse(s, peer,
                      "that is not server 0; --connect takes the server that was given the job");
    if (!s->store || m->generation != s->generation)
        return PS_MALFORMED; /* closing makes it join again */
    if (is_read(m))
        return pull(s, peer, m, err);
    if (s->clients[peer].parked_count > 0)
        return PS_MALFORMED;
    if (m->type == PS_MSG_LOAD)
        return load(s, peer, m);
    if (m->type == PS_MSG_LOAD_ROWS) {
        enum ps_answer outcome = ps_server_load_rows(s, m, err);
        return outcome == PS_ANSWERED ? reply(s, peer, (struct ps_message){PS_MSG_ACK}) : outcome;
    }
    if (m->type == PS_MSG_PUSH_ROWS && s->has_started)
        return push_rows(s, peer, m, err);
    return push_of(m) && s->has_started ? push(s, peer, m, err) : PS_MALFORMED;
}

static void earn_leisure(struct ps_server *s, const struct ps_input *input)
{
    s->now_ms = input->now_ms;
    if (input->kind == PS_INPUT_TICK) {
        s->leisure_credit = LEISURE_COST;
    } else if (input->kind == PS_INPUT_MESSAGE && !is_background(&input->message)) {
        s->busy_at_ms = input->now_ms;
        s->leisure_credit += s->leisure_credit < LEISURE_COST;
    }
    if (s->is_leisure_parked && s->leisure_credit == LEISURE_COST)
        ps_server_unpark(s);
}

int ps_server_serve(struct ps_server *s, const struct ps_input *input, struct ps_error *err)
{
    earn_leisure(s, input);
    if (input->kind == PS_INPUT_TICK) {
        if (input->now_ms - s->busy_at_ms >= LULL_MS)
            ps_server_finish_update(s);
        return 0;
    }
    ps_peer peer = input->peer;
    if (ps_grow(&s->clients, &s->client_capacity, (size_t)peer + 1, sizeof *s->clients, err) < 0)
        return -1;
    s->clients[peer].is_connected = true;
    enum ps_answer outcome =
        input->kind == PS_INPUT_MESSAGE ? answer(s, peer, &input->message, err) : PS_MALFORMED;
    if (outcome == PS_MALFORMED) {
        if (input->kind != PS_INPUT_CLOSED)
            ps_port_close(&s->port, peer);
        forget(s, &s->clients[peer]);
    }
    return outcome == PS_SERVER_FAILED ? -1 : 0;
}
