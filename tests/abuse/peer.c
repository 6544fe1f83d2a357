#include "peer.h"

#include "job/job.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct ps_error err;

void give_up(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s (%s)\n", file, line, condition, err.text);
    _exit(1);
}

int dial(uint16_t port, uint8_t host)
{
    const struct sockaddr_in from = {AF_INET, 0, {htonl(INADDR_LOOPBACK - 1 + host)}},
                             to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    expect(descriptor >= 0);
    setsockopt(descriptor, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){120}, sizeof(struct timeval));
    expect(bind(descriptor, (const struct sockaddr *)&from, sizeof from) == 0);
    expect(connect(descriptor, (const struct sockaddr *)&to, sizeof to) == 0);
    return descriptor;
}

bool put(int descriptor, struct ps_span bytes)
{
    return send(descriptor, bytes.data, bytes.size, MSG_NOSIGNAL) == (ssize_t)bytes.size;
}

bool get(int descriptor, uint8_t *bytes, size_t size)
{
    return recv(descriptor, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static size_t receive(int descriptor, uint8_t *room, size_t room_size)
{
    ssize_t size = recv(descriptor, room, room_size, 0);
    expect(size >= 0 || errno == ECONNRESET);
    return (size_t)PS_MAX(size, 0);
}

size_t hang_up(int descriptor)
{
    uint8_t bytes[4096];
    size_t total = 0;
    shutdown(descriptor, SHUT_WR);
    for (size_t size; (size = receive(descriptor, bytes, sizeof bytes)) > 0;)
        total += size;
    close(descriptor);
    return total;
}

void hold(void)
{
    puts("ready");
    for (;;)
        pause();
}

struct peer peer_new(const struct target *target, const struct ps_shared_key *key, uint8_t service)
{
    struct ps_channel_config config = {key, true, service, ps_ciphers_supported(),
                                       PS_PROTOCOL_VERSION};
    struct peer peer = {dial(target->port, 1), ps_channel_new(config, &err)};
    expect(peer.channel);
    return peer;
}

static enum ps_channel_event hear(struct peer *peer, struct ps_frame *frame)
{
    enum ps_channel_event event = ps_channel_next(peer->channel, frame, &err);
    while (event == PS_CHANNEL_WANT_READ) {
        size_t size;
        uint8_t *room = ps_channel_input_buffer(peer->channel, &size);
        size = receive(peer->descriptor, room, size);
        if (size == 0)
            break;
        ps_channel_received(peer->channel, size);
        event = ps_channel_next(peer->channel, frame, &err);
    }
    expect(event != PS_CHANNEL_FAILED);
    return event;
}

struct peer peer_open(const struct target *target, uint8_t service)
{
    struct peer peer = peer_new(target, &target->key, service);
    struct ps_frame empty = {ps_text_span(""), ps_text_span("")};
    peer_flush(&peer);
    expect(hear(&peer, &empty) == PS_CHANNEL_OPENED);
    expect(ps_channel_send(peer.channel, empty, &err) == 0);
    peer_flush(&peer);
    return peer;
}

void peer_free(struct peer *peer)
{
    ps_channel_free(peer->channel);
    ps_buffer_free(&peer->sent);
}

size_t peer_seal(struct peer *peer, struct ps_message message)
{
    struct ps_buffer head = {0};
    ps_message_put(&head, &message);
    struct ps_frame frame = {ps_buffer_span(&head), message.body};
    expect(ps_channel_send(peer->channel, frame, &err) == 0);
    ps_buffer_free(&head);
    return ps_channel_pending(peer->channel).size;
}

void peer_flush(struct peer *peer)
{
    struct ps_span pending = ps_channel_pending(peer->channel);
    put(peer->descriptor, pending);
    ps_put_bytes(&peer->sent, pending.data, pending.size);
    ps_channel_sent(peer->channel, pending.size);
}

int peer_ask(struct peer *peer, struct ps_message message)
{
    struct ps_frame frame;
    peer_seal(peer, message);
    peer_flush(peer);
    if (hear(peer, &frame) != PS_CHANNEL_FRAME)
        return 0;
    expect(ps_message_get(&peer->message, frame.head, frame.body));
    return (int)peer->message.type;
}

static struct peer join(const struct target *target)
{
    struct peer peer = peer_open(target, PS_SERVICE_COORDINATOR);
    expect(peer_ask(&peer, (struct ps_message){PS_MSG_JOIN, .join.name = ps_text_span(
                                                                "intruder")}) == PS_MSG_WELCOME);
    return peer;
}

struct welcome learn_job(const struct target *target)
{
    struct peer peer = join(target);
    struct ps_cursor body = {.rest = peer.message.body};
    struct ps_job job = {0};
    uint32_t server_count = ps_get_u32(&body);
    for (uint32_t i = 0; i < server_count; i++)
        ps_get_span(&body);
    expect(ps_job_get(&job, body.rest, &err) == 0);
    struct welcome welcome = {peer.message.generation,
                              ps_slice_of_server(job.layout.count, 0, server_count)};
    ps_arena_free(&job.arena);
    hang_up(peer.descriptor);
    peer_free(&peer);
    return welcome;
}

struct peer peer_settle_in(const struct target *target, uint8_t service, struct welcome welcome,
                           struct ps_message *request)
{
    static const float gradient[] = {1e9F, 1e9F};
    const struct ps_span body = {(const uint8_t *)gradient, sizeof gradient};
    const struct ps_message requests[SERVICE_COUNT] = {
        {PS_MSG_PING},
        {PS_MSG_PUSH, welcome.generation, .push.attempt = UINT64_MAX,
         .push.offset = welcome.slice.end - PS_COUNT_OF(gradient), .body = body},
        {PS_MSG_DECLARE, .body = body}};
    struct peer peer =
        service == PS_SERVICE_COORDINATOR ? join(target) : peer_open(target, service);
    *request = requests[service];
    static const int replies[SERVICE_COUNT] = {PS_MSG_PONG, PS_MSG_ACK, PS_MSG_DECLARE_ACK};
    expect(peer_ask(&peer, *request) == replies[service]);
    return peer;
}
