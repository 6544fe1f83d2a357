/* Serves the clients' pulls, pushes and loads. A read that must wait, for its version or for
 * training to leave the server idle, is parked. */
#include "server/state.h"

#include <stdlib.h>

/* Under full load a checkpoint gets one piece for each 32 of training's requests, and one at each
 * tick. A large request counts once more for each CREDIT_SIZE bytes. */
enum { BACKGROUND_COST = 32, CREDIT_SIZE = 64 << 10, IDLE_MS = 3 };

static void forget(struct ps_server *s, struct ps_server_client *client)
{
    ps_gradient_staging_drop(&s->staging, client->staged);
    for (size_t i = 0; i < client->parked_count; i++)
        free((void *)client->parked[i].body.data);
    *client = (struct ps_server_client){0};
}

void ps_server_close_clients(struct ps_server *s)
{
    for (ps_peer peer = 0; peer < s->client_capacity; peer++) {
        if (s->clients[peer].is_connected)
            ps_transport_close(&s->transport, peer);
        forget(s, &s->clients[peer]);
    }
}

static enum ps_request_status reply(struct ps_server *s, ps_peer peer, struct ps_message message)
{
    s->sent_size += message.body.size;
    ps_transport_send(&s->transport, peer, message);
    return PS_REQUEST_OK;
}

static bool owns_range(const struct ps_server *s, uint64_t offset, uint64_t count)
{
    return count <= PS_MESSAGE_FLOATS_MAX && offset >= s->slice.first && offset <= s->slice.end &&
           count <= s->slice.end - offset;
}

static bool is_read(const struct ps_message *m)
{
    return m->type == PS_MSG_PULL || m->type == PS_MSG_LOOKUP || m->type == PS_MSG_TABLE_STATE ||
           m->type == PS_MSG_DUMP_ROWS;
}

static struct ps_read read_of(const struct ps_message *m)
{
    if (m->type == PS_MSG_TABLE_STATE)
        return (struct ps_read){PS_READ_PINNED, m->table_state.version};
    if (m->type == PS_MSG_DUMP_ROWS)
        return (struct ps_read){PS_READ_BACKGROUND, m->dump_rows.version};
    return m->type == PS_MSG_LOOKUP ? m->lookup.read : m->pull.read;
}

static bool must_wait(const struct ps_server *s, const struct ps_message *m)
{
    struct ps_read read = read_of(m);
    if (read.mode == PS_READ_BACKGROUND && s->now_ms - s->busy_at_ms < IDLE_MS &&
        s->background_credit < BACKGROUND_COST)
        return true;
    return !s->has_started || (read.mode == PS_READ_VERSION && read.version > s->version);
}

static struct ps_message read_dense(struct ps_server *s, const struct ps_msg_pull *pull)
{
    struct ps_read read = pull->read;
    bool is_pinned = read.mode >= PS_READ_PINNED;
    const float *vector = is_pinned
                              ? ps_param_store_read_snapshot(s->store, read.version, pull->vector)
                              : ps_param_store_vector(s->store, pull->vector);
    if (!vector)
        return ps_refusal("that step is gone");
    const float *values = vector + (pull->offset - s->slice.first);
    struct ps_slice range = {pull->offset, pull->offset + pull->count};
    if (!is_pinned)
        ps_server_update_to(s, range.end);
    if (read.mode == PS_READ_LATEST && pull->vector == 0 && pull->look_ahead > 0 &&
        ps_optimizer_has_momentum(&s->job.options.optimizer)) {
        ps_param_store_look_ahead(s->store, range, ps_job_learning_rate(&s->job, s->version),
                                  s->version, pull->look_ahead, s->float_buffer);
        values = s->float_buffer;
    }
    return (struct ps_message){
        PS_MSG_VALUES, .body = ps_floats_pack(values, pull->count, pull->precision, s->bf16_buffer),
        .is_body_stable = values != s->float_buffer && pull->precision == PS_FP32};
}

static enum ps_request_status answer_pull(struct ps_server *s, ps_peer peer,
                                          const struct ps_message *m, struct ps_error *err)
{
    struct ps_read read = read_of(m);
    bool is_pinned = read.mode >= PS_READ_PINNED;
    if (read.mode == PS_READ_BACKGROUND)
        s->background_credit = 0;
    if (read.mode == PS_READ_VERSION && read.version != s->version)
        return reply(s, peer, ps_refusal("that step is gone"));
    uint64_t table_version = is_pinned ? read.version : PS_CURRENT_VERSION;
    struct ps_message response;
    if (m->type == PS_MSG_PULL)
        response = read_dense(s, &m->pull);
    else if (ps_server_read_rows(s, m, table_version, &response, err) < 0)
        return PS_REQUEST_FAILED;
    if (response.type == PS_MSG_VALUES)
        response.values.version = is_pinned ? read.version : s->version;
    return reply(s, peer, response);
}

static enum ps_request_status pull(struct ps_server *s, ps_peer peer, const struct ps_message *m,
                                   struct ps_error *err)
{
    struct ps_server_client *client = &s->clients[peer];
    bool is_valid = m->type == PS_MSG_PULL ? owns_range(s, m->pull.offset, m->pull.count)
                                           : ps_server_can_read_rows(s, m);
    if (!is_valid || client->parked_count == PS_PARKED_MAX)
        return PS_REQUEST_MALFORMED;
    if (!must_wait(s, m) && client->parked_count == 0)
        return answer_pull(s, peer, m, err);
    uint8_t *body = ps_allocate(m->body.size, 1, err);
    if (!body)
        return PS_REQUEST_FAILED;
    if (m->body.size > 0)
        memcpy(body, m->body.data, m->body.size);
    client->parked[client->parked_count] = *m;
    client->parked[client->parked_count++].body.data = body;
    s->is_background_parked |= read_of(m).mode == PS_READ_BACKGROUND;
    return PS_REQUEST_OK;
}

int ps_server_unpark(struct ps_server *s, struct ps_error *err)
{
    bool has_failed = false;
    s->is_background_parked = false;
    for (ps_peer peer = 0; peer < s->client_capacity; peer++) {
        struct ps_server_client *client = &s->clients[peer];
        size_t count = 0;
        for (; count < client->parked_count && !must_wait(s, &client->parked[count]); count++) {
            has_failed = has_failed ||
                         answer_pull(s, peer, &client->parked[count], err) == PS_REQUEST_FAILED;
            free((void *)client->parked[count].body.data);
        }
        client->parked_count -= count;
        memmove(client->parked, client->parked + count,
                client->parked_count * sizeof *client->parked);
        s->is_background_parked |=
            client->parked_count > 0 && read_of(client->parked).mode == PS_READ_BACKGROUND;
    }
    return has_failed ? -1 : 0;
}

static enum ps_request_status load(struct ps_server *s, const struct ps_message *m)
{
    float *vector = ps_param_store_vector(s->store, m->load.vector);
    size_t count = m->body.size / sizeof *vector;
    if (!vector || m->body.size % sizeof *vector || !owns_range(s, m->load.offset, count))
        return PS_REQUEST_MALFORMED;
    memcpy(vector + (m->load.offset - s->slice.first), m->body.data, m->body.size);
    return PS_REQUEST_OK;
}

/* The client's staged gradient for this attempt, which the attempt's first message begins. */
static struct ps_staged_gradient *staged_of(struct ps_server *s, ps_peer peer, uint64_t batch,
                                            uint64_t attempt, struct ps_error *err)
{
    /* The last update's buffer is free afterwards, so that one worker needs no second. */
    if (ps_server_finish_update(s, err) < 0)
        return NULL;
    struct ps_staged_gradient **staged = &s->clients[peer].staged;
    if (!*staged || (*staged)->attempt != attempt || (*staged)->batch != batch) {
        ps_gradient_staging_drop(&s->staging, *staged);
        *staged = ps_gradient_staging_begin(&s->staging, batch, attempt, err);
    }
    return *staged;
}

/* NULL unless the message carries a piece of a dense gradient. */
static const struct ps_msg_push *push_of(const struct ps_message *m)
{
    if (m->type == PS_MSG_PUSH_END)
        return &m->push_end.push;
    return m->type == PS_MSG_PUSH ? &m->push : NULL;
}

/* A gradient arrives from its end. Returns where the piece belongs, or NULL if it does not fit. */
static float *destination_of(const struct ps_server *s, struct ps_staged_gradient *staged,
                             const struct ps_msg_push *push, size_t body_size)
{
    size_t size = ps_precision_size(push->precision), count = body_size / size;
    if (body_size % size || !owns_range(s, push->offset, count))
        return NULL;
    /* A refused gradient is computed again under the same attempt, and so starts over. */
    bool follows = push->offset + count == s->slice.end - staged->filled_count;
    bool starts = push->offset + count == s->slice.end;
    return starts || follows ? staged->dense->values + (push->offset - s->slice.first) : NULL;
}

void *ps_server_body_target(const struct ps_server *s, ps_peer peer, const struct ps_message *m)
{
    struct ps_staged_gradient *staged = peer < s->client_capacity ? s->clients[peer].staged : NULL;
    const struct ps_msg_push *push = push_of(m);
    if (!staged || !push || push->precision != PS_FP32 || staged->attempt != push->attempt ||
        staged->batch != push->batch)
        return NULL;
    return destination_of(s, staged, push, m->body.size);
}

/* Server 0 alone decides on staleness, and the worker passes the decision on. So a batch that any
 * server has applied is on server 0, which then refuses no retry of that batch.
 *
 * A duplicate is acknowledged and dropped, so computing a batch again is always safe. */
static enum ps_request_status end_push(struct ps_server *s, ps_peer peer,
                                       const struct ps_msg_push_end *end, struct ps_error *err)
{
    const struct ps_job_options *o = &s->job.options;
    struct ps_staged_gradient *staged = s->clients[peer].staged;
    enum ps_push_state state = ps_gradient_staging_classify(&s->staging, end->push.batch);
    if (end->push_rows_count == 0) /* a refused try may have had rows here */
        ps_gradient_staging_clear_rows(&s->staging, staged);
    bool is_whole = end->is_deferred ? o->mode == PS_SYNC && end->push.offset == s->slice.end
                                     : end->push.offset == s->slice.first;
    if (!is_whole || end->push_rows_count != staged->push_rows_count || state == PS_PUSH_TOO_EARLY)
        return PS_REQUEST_MALFORMED;
    s->clients[peer].staged = NULL;
    uint64_t staleness =
        s->number == 0 ? s->version - PS_MIN(end->pulled_version, s->version) : end->staleness;
    struct ps_message response = {PS_MSG_ACK, .ack.staleness = o->mode == PS_ASYNC ? staleness : 0};
    if (state == PS_PUSH_NEW && s->number == 0 && response.ack.staleness > o->max_staleness)
        response = ps_refusal("the gradient is too stale");
    double factor = o->scale_by_staleness ? 1 / (double)PS_MAX(staleness, 1) : 1;
    bool is_taken = state == PS_PUSH_NEW && response.type == PS_MSG_ACK;
    if (!is_taken)
        ps_gradient_staging_drop(&s->staging, staged);
    else if (o->mode == PS_SYNC)
        ps_gradient_staging_keep(&s->staging, staged, !end->is_deferred);
    else if (ps_server_apply_batch(s, end->push.batch, staged, factor, err) < 0)
        return PS_REQUEST_FAILED;
    response.has_more = end->pull_count > 0;
    reply(s, peer, response);
    const struct ps_message request = {PS_MSG_PULL, .pull = {.read.mode = PS_READ_LATEST,
                                                             .offset = s->slice.first,
                                                             .count = end->pull_count,
                                                             .precision = end->push.precision,
                                                             .look_ahead = end->look_ahead}};
    return end->pull_count > 0 ? pull(s, peer, &request, err) : PS_REQUEST_OK;
}

static enum ps_request_status take_write(struct ps_server *s, ps_peer peer,
                                         const struct ps_message *m, struct ps_error *err)
{
    if (m->type == PS_MSG_LOAD && !s->has_started)
        return load(s, m);
    if (m->type == PS_MSG_LOAD_ROWS && !s->has_started)
        return ps_server_load_rows(s, m, err);
    const struct ps_msg_push *piece = push_of(m);
    if (!s->has_started || (!piece && m->type != PS_MSG_PUSH_ROWS))
        return PS_REQUEST_MALFORMED;
    struct ps_staged_gradient *staged =
        piece ? staged_of(s, peer, piece->batch, piece->attempt, err)
              : staged_of(s, peer, m->push_rows.batch, m->push_rows.attempt, err);
    if (!staged)
        return PS_REQUEST_FAILED;
    if (!piece)
        return ps_server_take_rows(s, staged, m, err);
    float *destination = destination_of(s, staged, piece, m->body.size);
    if (!destination)
        return PS_REQUEST_MALFORMED;
    ps_floats_unpack(destination, m->body, piece->precision);
    staged->filled_count = s->slice.end - piece->offset;
    return PS_REQUEST_OK;
}

static enum ps_request_status take_request(struct ps_server *s, ps_peer peer,
                                           const struct ps_message *m, struct ps_error *err)
{
    s->received_size += m->body.size;
    const char *hint = "that is not server 0; --connect takes the server that was given the job";
    if (m->type == PS_MSG_JOIN || m->type == PS_MSG_CONTROL)
        return reply(s, peer, ps_refusal(hint));
    if (!s->store || m->generation != s->generation)
        return PS_REQUEST_MALFORMED; /* closing makes the client join again */
    if (is_read(m))
        return pull(s, peer, m, err);
    if (s->clients[peer].parked_count > 0)
        return PS_REQUEST_MALFORMED;
    enum ps_request_status status = take_write(s, peer, m, err);
    if (status != PS_REQUEST_OK)
        return status;
    if (m->type == PS_MSG_PUSH_END)
        return end_push(s, peer, &m->push_end, err);
    return reply(s, peer, (struct ps_message){PS_MSG_ACK, .has_more = m->type == PS_MSG_PUSH_ROWS});
}

/* Reads of a snapshot, for a checkpoint or an evaluation, do not make the server busy. */
static void note_activity(struct ps_server *s, const struct ps_input *input)
{
    const struct ps_message *m = &input->message;
    s->now_ms = input->now_ms;
    if (input->kind == PS_INPUT_TICK) {
        s->background_credit = BACKGROUND_COST;
    } else if (input->kind == PS_INPUT_MESSAGE &&
               (!is_read(m) || read_of(m).mode < PS_READ_PINNED)) {
        s->busy_at_ms = input->now_ms;
        size_t credit = s->background_credit + 1 + m->body.size / CREDIT_SIZE;
        s->background_credit = (unsigned)PS_MIN(credit, BACKGROUND_COST);
    }
}

int ps_server_serve(struct ps_server *s, const struct ps_input *input, struct ps_error *err)
{
    note_activity(s, input);
    bool is_background_due = s->is_background_parked && s->background_credit == BACKGROUND_COST;
    if (is_background_due && ps_server_unpark(s, err) < 0)
        return -1;
    if (input->kind == PS_INPUT_TICK)
        return input->now_ms - s->busy_at_ms >= IDLE_MS ? ps_server_finish_update(s, err) : 0;
    ps_peer peer = input->peer;
    if (ps_grow(&s->clients, &s->client_capacity, (size_t)peer + 1, sizeof *s->clients, err) < 0)
        return -1;
    s->clients[peer].is_connected = true;
    enum ps_request_status outcome = PS_REQUEST_MALFORMED;
    if (input->kind == PS_INPUT_MESSAGE)
        outcome = take_request(s, peer, &input->message, err);
    if (outcome == PS_REQUEST_MALFORMED) {
        if (input->kind != PS_INPUT_CLOSED)
            ps_transport_close(&s->transport, peer);
        forget(s, &s->clients[peer]);
    }
    return outcome == PS_REQUEST_FAILED ? -1 : 0;
}
