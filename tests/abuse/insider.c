#include "intruder.h"

#include "base/random.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

static void expect_no_reply(const struct target *target, uint8_t service, struct ps_message request)
{
    struct peer peer = peer_open(target, service);
    expect(peer_ask(&peer, request) == 0);
    hang_up(peer.descriptor);
    peer_free(&peer);
}

/* A worker of another job with the same key, which had this address before. */
void mistake(const struct target *target)
{
    static const enum ps_message_type types[] = {PS_MSG_PULL, PS_MSG_PUSH, PS_MSG_PUSH_END,
                                                 PS_MSG_LOAD, PS_MSG_LOOKUP};
    struct welcome welcome = learn_job(target);
    float *gradient = calloc(welcome.slice.end, sizeof *gradient);
    expect(gradient);
    for (size_t i = 0; i < PS_COUNT_OF(types); i++) {
        size_t size = types[i] == PS_MSG_PULL ? 0 : welcome.slice.end * sizeof *gradient;
        if (types[i] == PS_MSG_LOOKUP)
            size = sizeof(uint64_t);
        expect_no_reply(target, PS_SERVICE_STORE,
                        (struct ps_message){types[i], welcome.generation + 1,
                                            .body = {(const uint8_t *)gradient, size}});
    }
    expect_no_reply(target, PS_SERVICE_DATA,
                    (struct ps_message){PS_MSG_FETCH_CHUNK, .fetch_chunk.catalog_digest = 1});
    free(gradient);
}

struct dice {
    uint64_t seed, count;
    struct welcome welcome;
};

static uint64_t roll(struct dice *d, uint64_t side_count)
{
    return ps_random_draw(d->seed, d->count++) % side_count;
}

static uint64_t roll_number(struct dice *d)
{
    const uint64_t edges[] = {1,
                              2,
                              3,
                              d->welcome.slice.end - 2,
                              d->welcome.slice.end,
                              PS_MESSAGE_FLOATS_MAX + 1,
                              UINT32_MAX,
                              (uint64_t)1 << 63,
                              UINT64_MAX};
    return roll(d, 2) ? 0 : edges[roll(d, PS_COUNT_OF(edges))];
}

static enum ps_message_type roll_type(struct dice *d, uint8_t service)
{
    if (service == PS_SERVICE_STORE && roll(d, 4))
        return PS_MSG_PULL + (unsigned)roll(d, PS_MSG_LOAD_ROWS - PS_MSG_PULL + 1);
    enum ps_message_type type = 0;
    while (!ps_message_name(type))
        type = (enum ps_message_type)roll(d, PS_MESSAGE_TYPE_END);
    return type;
}

static bool decode(struct ps_message *m, const struct ps_buffer *head)
{
    return ps_message_get(m, ps_buffer_span(head), (struct ps_span){0});
}

/* Only a number may start with any byte, so trying one finds the fields of every type. */
static void roll_fields(struct dice *d, struct ps_message *m, struct ps_buffer *head)
{
    static const double floats[] = {1, -1, 1e300, INFINITY, NAN};
    for (size_t at = 1 + sizeof m->generation; at < head->size;) {
        head->data[at] = UINT8_MAX;
        if (decode(m, head)) {
            ps_store_integer(head->data + at, roll_number(d), sizeof(uint64_t));
            if (roll(d, 8) == 0)
                memcpy(head->data + at, &floats[roll(d, PS_COUNT_OF(floats))], sizeof(double));
            at += sizeof(uint64_t);
            continue;
        }
        head->data[at] = (uint8_t)roll(d, 4);
        if (!decode(m, head))
            head->data[at] = 0;
        at++;
    }
    expect(decode(m, head));
}

static struct ps_message roll_message(struct dice *d, uint8_t service, const uint8_t *noise)
{
    static const size_t sizes[] = {0, 0, 0, 1, 8, 8, 28, 4096};
    struct ps_message m = {roll_type(d, service), d->welcome.generation};
    struct ps_buffer head = {0};
    ps_message_put(&head, &m);
    roll_fields(d, &m, &head);
    ps_buffer_free(&head);
    struct ps_span text = {noise, roll(d, 100)};
    if (m.type == PS_MSG_JOIN)
        m.join.name = text;
    else if (m.type == PS_MSG_REPORT)
        m.report.reason = text;
    else if (m.type == PS_MSG_END)
        m.end.reason = text;
    else if (m.type == PS_MSG_LEAVE || m.type == PS_MSG_TABLE_FULL || m.type == PS_MSG_REFUSE)
        m.leave.reason = text;
    else if (m.type == PS_MSG_PUSH_END) /* under a real attempt it would be a lie, not nonsense */
        m.push_end.push.attempt |= (uint64_t)1 << 62;
    m.body = (struct ps_span){noise, sizes[roll(d, PS_COUNT_OF(sizes))]};
    return m;
}

/* Messages of every type with absurd fields, and then a head that is no message. The argument is
 * the seed. */
void babble(const struct target *target)
{
    struct dice d = {strtoull(target->argument, NULL, 10), .welcome = learn_job(target)};
    struct ps_error err;
    uint8_t noise[PS_HEAD_SIZE_MAX];
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)roll(&d, 256);
    for (size_t i = 0; i < 500; i++) {
        static const uint8_t services[] = {0, 1, 1, 1, 2, UINT8_MAX};
        uint8_t service = services[i % PS_COUNT_OF(services)];
        struct ps_message request;
        struct peer peer = service < SERVICE_COUNT && roll(&d, 2)
                               ? peer_settle_in(target, service, d.welcome, &request)
                               : peer_open(target, service);
        for (size_t k = 0; k < 4; k++) {
            request = roll_message(&d, service, noise);
            /* Those with the key may take server 0's place, and stop the job. */
            bool is_first_server =
                request.type == PS_MSG_JOIN && request.join.role == PS_ROLE_CHIEF;
            if (!is_first_server && request.type != PS_MSG_CONTROL)
                peer_seal(&peer, request);
        }
        struct ps_frame garbage = {{noise + i, 1 + roll(&d, 200)}, {noise, roll(&d, 200)}};
        expect(ps_channel_send(peer.channel, garbage, &err) == 0);
        peer_flush(&peer);
        hang_up(peer.descriptor);
        peer_free(&peer);
    }
}

/* Asks the store for 1 GiB of weights, and reads none. */
void ignore(const struct target *target)
{
    struct welcome welcome = learn_job(target);
    struct peer peer = peer_open(target, PS_SERVICE_STORE);
    struct ps_message pull = {PS_MSG_PULL, welcome.generation,
                              .pull.count = PS_MIN(welcome.slice.end, PS_MESSAGE_FLOATS_MAX)};
    expect(peer_ask(&peer, pull) == PS_MSG_VALUES);
    for (size_t size = 0; size < (size_t)1 << 30; size += pull.pull.count * sizeof(float))
        peer_seal(&peer, pull);
    struct ps_span rest = ps_channel_pending(peer.channel);
    while (rest.size > 0 && poll(&(struct pollfd){peer.descriptor, POLLOUT}, 1, 500) > 0) {
        ssize_t size = send(peer.descriptor, rest.data, rest.size, MSG_DONTWAIT | MSG_NOSIGNAL);
        expect(size > 0);
        rest = (struct ps_span){rest.data + size, rest.size - (size_t)size};
    }
    hold();
}
