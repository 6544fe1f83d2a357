/* Where these use the key, it is to make the traffic that a stranger would have overheard. */
#include "intruder.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void expect_refusal(struct peer *peer, struct ps_span greeting)
{
    uint8_t answer[PREAMBLE_SIZE + 1];
    expect(put(peer->descriptor, greeting) && get(peer->descriptor, answer, sizeof answer));
    expect(memcmp(answer, "pskit\n\3\0\0", sizeof answer) == 0);
    expect(hang_up(peer->descriptor) == 0);
    peer_free(peer);
}

static void replay_conversation(const struct target *target, uint8_t service,
                                struct welcome welcome)
{
    struct ps_message request;
    struct peer peer = peer_settle_in(target, service, welcome, &request);
    uint8_t answer[ANSWER_SIZE];
    int descriptor = dial(target->port, 1);
    expect(put(descriptor, (struct ps_span){peer.sent.data, GREETING_SIZE}));
    expect(get(descriptor, answer, sizeof answer));
    put(descriptor,
        (struct ps_span){peer.sent.data + GREETING_SIZE, peer.sent.size - GREETING_SIZE});
    expect(hang_up(descriptor) == 0);
    hang_up(peer.descriptor);
    peer_free(&peer);
}

/* A wrong key, a replay, and a greeting with any one bit flipped: among those are the version, the
 * ciphers on offer and the wish to do without encryption. */
void knock(const struct target *target)
{
    static const uint8_t guess[PS_SHARED_KEY_SIZE] = {1};
    const struct ps_shared_key wrong_key = {guess};
    struct welcome welcome = learn_job(target);
    for (uint8_t service = 0; service < (uint8_t)SERVICE_COUNT; service++) {
        struct peer peer = peer_new(target, &wrong_key, service);
        expect_refusal(&peer, ps_channel_pending(peer.channel));
        replay_conversation(target, service, welcome);
    }
    for (size_t bit = 0; bit < 8 * (size_t)GREETING_SIZE; bit++) {
        struct peer peer = peer_new(target, &target->key, PS_SERVICE_STORE);
        uint8_t greeting[GREETING_SIZE];
        expect(ps_channel_pending(peer.channel).size == sizeof greeting);
        memcpy(greeting, ps_channel_pending(peer.channel).data, sizeof greeting);
        greeting[bit / 8] ^= (uint8_t)(1U << bit % 8);
        expect_refusal(&peer, (struct ps_span){greeting, sizeof greeting});
    }
}

enum harm { NONE, REPLAYED, REORDERED, CUT, ALTERED };

/* Sends two more requests that way, and expects no reply unless they are whole. Returns the size of
 * one. */
static size_t try_harm(const struct target *target, uint8_t service, struct welcome welcome,
                       enum harm harm, size_t at)
{
    struct ps_message request;
    struct peer peer = peer_settle_in(target, service, welcome, &request);
    size_t size = peer_seal(&peer, request);
    uint8_t bytes[512];
    expect(peer_seal(&peer, request) <= sizeof bytes);
    const uint8_t *sealed = ps_channel_pending(peer.channel).data;
    memcpy(bytes, sealed, 2 * size);
    if (harm == REPLAYED || harm == REORDERED) {
        memcpy(bytes, harm == REPLAYED ? peer.sent.data + peer.sent.size - size : sealed + size,
               size);
        memcpy(bytes + size, sealed, size);
    }
    if (harm == ALTERED)
        bytes[at] ^= (uint8_t)(1U << at % 8);
    put(peer.descriptor, (struct ps_span){bytes, harm == CUT ? at : 2 * size});
    expect((hang_up(peer.descriptor) > 0) == (harm == NONE));
    peer_free(&peer);
    return size;
}

/* The argument is the seal to ask for. */
void tamper(const struct target *target)
{
    struct target sealed = *target;
    sealed.key.seal = strcmp(target->argument, "auth") == 0 ? PS_SEAL_AUTH : PS_SEAL_ENCRYPT;
    struct welcome welcome = learn_job(target);
    for (uint8_t service = 0; service < (uint8_t)SERVICE_COUNT; service++) {
        size_t size = try_harm(&sealed, service, welcome, NONE, 0);
        try_harm(&sealed, service, welcome, REPLAYED, 0);
        try_harm(&sealed, service, welcome, REORDERED, 0);
        for (size_t at = 0; at < size; at++) {
            try_harm(&sealed, service, welcome, ALTERED, at);
            if (at % 8 == 1 || at == size - 1)
                try_harm(&sealed, service, welcome, CUT, at);
        }
    }
}

enum { CROWD_COUNT = 1000, ROUND_MS = 50, ROUND_VISITS = 40, ROUND_COUNT = 6000 };

enum habit { IDLE, TRICKLES_GREETING, TRICKLES_FRAME, HABIT_COUNT };

struct loiterer {
    int descriptor;
    size_t sent_size;
    uint8_t script[GREETING_SIZE + 64]; /* a replay, then the start of the largest frame there is */
};

static void arrive(struct loiterer *l, enum habit habit, const struct target *target)
{
    l->descriptor = dial(target->port, (uint8_t)strtoul(target->argument, NULL, 10));
    l->sent_size = habit == TRICKLES_FRAME ? GREETING_SIZE + 8 : 0;
    put(l->descriptor, (struct ps_span){l->script, l->sent_size});
}

static void visit(struct loiterer *l, enum habit habit, const struct target *target)
{
    struct pollfd watched = {l->descriptor, POLLRDHUP};
    if (poll(&watched, 1, 0) > 0) {
        close(l->descriptor);
        arrive(l, habit, target);
    } else if (habit != IDLE && l->sent_size < sizeof l->script) {
        put(l->descriptor, (struct ps_span){l->script + l->sent_size++, 1});
    }
}

/* Holds 1,000 connections from 127.0.0.ARGUMENT, and comes back where it is thrown out. */
void crowd(const struct target *target)
{
    static struct loiterer all[CROWD_COUNT];
    for (uint8_t service = 0; service < (uint8_t)SERVICE_COUNT; service++) {
        struct peer peer = peer_new(target, &target->key, service);
        for (size_t i = 0; i < CROWD_COUNT; i++) {
            if (i / HABIT_COUNT % SERVICE_COUNT != service)
                continue;
            memcpy(all[i].script, ps_channel_pending(peer.channel).data, GREETING_SIZE);
            ps_store_integer(all[i].script + GREETING_SIZE, PS_HEAD_SIZE_MAX, 4);
            ps_store_integer(all[i].script + GREETING_SIZE + 4, PS_BODY_SIZE_MAX, 4);
        }
        close(peer.descriptor);
        peer_free(&peer);
    }
    for (size_t i = 0; i < CROWD_COUNT; i++)
        arrive(&all[i], (enum habit)(i % HABIT_COUNT), target);
    puts("ready");
    for (size_t turn = 0; turn < (size_t)ROUND_COUNT * ROUND_VISITS; turn++) {
        size_t i = turn % CROWD_COUNT;
        visit(&all[i], (enum habit)(i % HABIT_COUNT), target);
        if (turn % ROUND_VISITS == 0)
            poll(NULL, 0, ROUND_MS);
    }
}
