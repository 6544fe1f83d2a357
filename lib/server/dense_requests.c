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
    return reply(s, peer, (struct ps_message){PS_REFUSE, .text = ps_text_span(why)});
}

static bool holds(const struct ps_server *s, uint64_t offset, uint64_t count)
{
    return count <= PS_MESSAGE_FLOATS_MAX && offset >= s->slice.first && offset <= s->slice.end &&
           count <= s->slice.end - offset;
}

static bool must_wait(const struct ps_server *s, const struct ps_message *pull)
{
    if (pull->code == PS_READ_AT_LEISURE && s->now_ms - s->busy_at_ms < LULL_MS &&
        s->leisure_credit < LEISURE_COST)
        return true;
    return !s->has_started || (pull->code == PS_READ_VERSION && pull->version > s->version);
}

static enum ps_answer answer_pull(struct ps_server *s, ps_peer peer, const struct ps_message *m)
{
    bool is_pinned = m->code >= PS_READ_PINNED;
    if (m->code == PS_READ_AT_LEISURE)
        s->leisure_credit = 0;
    if (m->type != PS_PULL)
        return reply(s, peer, ps_server_read_rows(s, m));
    const float *plane = is_pinned ? ps_store_pinned(s->store, m->version, m->plane)
                                   : ps_store_plane(s->store, m->plane);
    if (!plane || (m->code == PS_READ_VERSION && m->version != s->version))
        return refuse(s, peer, "that version is gone");
    const float *values = plane + (m->offset - s->slice.first);
    if (!is_pinned)
        ps_server_update_to(s, m->offset + m->count);
    if (m->code == PS_READ_LATEST && m->plane == 0 && m->scale > 0 &&
        ps_optimizer_has_momentum(&s->job.options.optimizer)) {
        ps_store_foresee(s->store, (struct ps_slice){m->offset, m->offset + m->count},
                         ps_job_rate(&s->job, s->version), s->version, m->scale, s->foreseen);
        values = s->foreseen;
    }
    return reply(
        s, peer,
        (struct ps_message){PS_VALUES, .version = is_pinned ? m->version : s->version,
                            .body = ps_floats_pack(values, m->count, m->precision, s->narrowed),
                            .is_lasting = values != s->foreseen && m->precision == PS_FP32});
}

static enum ps_answer pull(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                           struct ps_error *err)
{
    struct ps_server_client *client = &s->clients[peer];
    if (!(m->type == PS_PULL ? holds(s, m->offset, m->count) : ps_server_can_read_rows(s, m)) ||
        m->code > PS_READ_AT_LEISURE || client->parked_count == PS_PARKED_MAX)
        return PS_NONSENSE;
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
    s->is_leisure_parked |= m->code == PS_READ_AT_LEISURE;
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
        s->is_leisure_parked |=
            client->parked_count > 0 && client->parked[count].code == PS_READ_AT_LEISURE;
        if (count > 0)
            memmove(client->parked, client->parked + count,
                    client->parked_count * sizeof *client->parked);
    }
}

static enum ps_answer load(struct ps_server *s, ps_peer peer, const struct ps_message *m)
{
    float *plane = ps_store_plane(s->store, m->plane);
    if (s->has_started || !plane || m->body.size % sizeof *plane ||
        !holds(s, m->offset, m->body.size / sizeof *plane))
        return PS_NONSENSE;
    memcpy(plane + (m->offset - s->slice.first), m->body.data, m->body.size);
    return reply(s, peer, (struct ps_message){PS_ACK});
}

/* The client's draft for this attempt, begun now if it is the first that we hear of it. */
static struct ps_draft *draft_of(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                                 struct ps_error *err)
{
    struct ps_draft **draft = &s->clients[peer].draft;
    if (!*draft || (*draft)->attempt != m->attempt || (*draft)->batch != m->batch) {
        ps_staging_drop(s->staging, *draft);
        *draft = ps_staging_begin(s->staging, m->batch, m->attempt, err);
    }
    return *draft;
}

/* A draft fills from its end. Returns where the message's floats belong, unless they do not fit. */
static float *room_for(const struct ps_server *s, struct ps_draft *draft,
                       const struct ps_message *m)
{
    size_t size = ps_precision_size(m->precision), count = m->body.size / size;
    if (m->body.size % size || !holds(s, m->offset, count))
        return NULL;
    /* A refused gradient is done again under the same attempt. */
    bool follows = m->offset + count == s->slice.end - draft->filled_count;
    return follows || m->offset + count == s->slice.end
               ? draft->values + (m->offset - s->slice.first)
               : NULL;
}

void *ps_server_place(const struct ps_server *s, ps_peer peer, const struct ps_message *m)
{
    struct ps_draft *draft = peer < s->client_capacity ? s->clients[peer].draft : NULL;
    return draft && (m->type == PS_PUSH || m->type == PS_PUSH_END) && m->precision == PS_FP32 &&
                   draft->attempt == m->attempt && draft->batch == m->batch
               ? room_for(s, draft, m)
               : NULL;
}

/* Server 0 alone rules on staleness, and the worker passes its verdict on. So a batch that any
 * server has applied is on server 0, which then refuses no second try of it.
 *
 * A batch that is done is acknowledged and dropped, so doing one again is always safe. */
static enum ps_answer end_push(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                               struct ps_error *err)
{
    const struct ps_job_options *o = &s->job.options;
    struct ps_draft *draft = s->clients[peer].draft;
    enum ps_claim claim = ps_staging_judge(s->staging, m->batch);
    if (m->plane == 0) /* a refused try may have had rows here */
        ps_staging_clear_piles(s->staging, draft);
    if (m->offset != s->slice.first || m->plane != draft->parcel_count ||
        claim == PS_CLAIM_TOO_EARLY)
        return PS_NONSENSE;
    s->clients[peer].draft = NULL;
    uint64_t staleness = s->number == 0 ? s->version - PS_MIN(m->version, s->version) : m->count;
    struct ps_message verdict = {PS_ACK, .count = o->mode == PS_ASYNC ? staleness : 0};
    if (claim == PS_CLAIM_NEW && s->number == 0 && verdict.count > o->max_staleness)
        verdict = (struct ps_message){PS_REFUSE, .text = ps_text_span("the gradient is too stale")};
    double factor = o->scale_by_staleness ? 1 / (double)PS_MAX(staleness, 1) : 1;
    bool is_taken = claim == PS_CLAIM_NEW && verdict.type == PS_ACK;
    if (!is_taken)
        ps_staging_drop(s->staging, draft);
    else if (o->mode == PS_SYNC)
        ps_staging_keep(s->staging, draft);
    else if (ps_server_apply_batch(s, m->batch, draft, factor, err) < 0)
        return PS_SERVER_FAILED;
    verdict.is_followed = m->wanted > 0;
    reply(s, peer, verdict);
    const struct ps_message request = {PS_PULL,
                                       .code = PS_READ_LATEST,
                                       .offset = s->slice.first,
                                       .count = m->wanted,
                                       .precision = m->precision,
                                       .scale = m->scale};
    enum ps_answer outcome = m->wanted > 0 ? pull(s, peer, &request, err) : PS_ANSWERED;
    if (!is_taken || o->mode == PS_SYNC || s->table_count == 0)
        return outcome;
    ps_port_settle(&s->port); /* the worker need not wait for the rows */
    return ps_server_update_tables(s, 1, 1, factor, err) < 0 ? PS_SERVER_FAILED : outcome;
}

static enum ps_answer push(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                           struct ps_error *err)
{
    /* The last update's draft is free afterwards, so that one worker needs no second. */
    ps_server_finish_update(s);
    struct ps_draft *draft = draft_of(s, peer, m, err);
    if (!draft)
        return PS_SERVER_FAILED;
    if (m->type == PS_PUSH_ROWS) {
        enum ps_answer outcome = ps_server_take_rows(s, draft, m, err);
        return outcome == PS_ANSWERED
                   ? reply(s, peer, (struct ps_message){PS_ACK, .is_followed = true})
                   : outcome;
    }
    float *room = room_for(s, draft, m);
    if (!room)
        return PS_NONSENSE;
    ps_floats_unpack(room, m->body, m->precision);
    draft->filled_count = s->slice.end - m->offset;
    return m->type == PS_PUSH_END ? end_push(s, peer, m, err)
                                  : reply(s, peer, (struct ps_message){PS_ACK});
}

static enum ps_answer answer(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                             struct ps_error *err)
{
    s->received_size += m->body.size;
    if (m->type == PS_JOIN || m->type == PS_CONTROL)
        return refuse(s, peer,
                      "that is not server 0; --connect takes the server that was given the job");
    if (!s->store || m->generation != s->generation)
        return PS_NONSENSE; /* closing makes it join again */
    if (m->type == PS_PULL || m->type == PS_LOOKUP || m->type == PS_TABLE || m->type == PS_DUMP)
        return pull(s, peer, m, err);
    if (s->clients[peer].parked_count > 0)
        return PS_NONSENSE;
    if (m->type == PS_LOAD)
        return load(s, peer, m);
    if (m->type == PS_LOAD_ROWS) {
        enum ps_answer outcome = ps_server_load_rows(s, m, err);
        return outcome == PS_ANSWERED ? reply(s, peer, (struct ps_message){PS_ACK}) : outcome;
    }
    return (m->type == PS_PUSH || m->type == PS_PUSH_ROWS || m->type == PS_PUSH_END) &&
                   s->has_started
               ? push(s, peer, m, err)
               : PS_NONSENSE;
}

static void earn_leisure(struct ps_server *s, const struct ps_input *input)
{
    s->now_ms = input->now_ms;
    if (input->kind == PS_INPUT_TICK) {
        s->leisure_credit = LEISURE_COST;
    } else if (input->kind == PS_INPUT_MESSAGE && input->message.code != PS_READ_AT_LEISURE) {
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
        input->kind == PS_INPUT_MESSAGE ? answer(s, peer, &input->message, err) : PS_NONSENSE;
    if (outcome == PS_NONSENSE) {
        if (input->kind != PS_INPUT_CLOSED)
            ps_port_close(&s->port, peer);
        forget(s, &s->clients[peer]);
    }
    return outcome == PS_SERVER_FAILED ? -1 : 0;
}
