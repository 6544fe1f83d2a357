/* The intruder's connections, which block. They only go to a port of 127.0.0.1, and whatever is not
 * as expected ends the program with status 1. */
#pragma once

#include "net/secure_channel.h"
#include "proto/message.h"
#include "tensor/param_layout.h"

#define expect(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

enum { PREAMBLE_SIZE = 8, GREETING_SIZE = 60, ANSWER_SIZE = 61, SERVICE_COUNT = 3 };

/* Nothing here outlasts this. */
enum { LIFE_S = 1800 };

struct target {
    uint16_t port;
    struct ps_shared_key key;
    const char *argument; /* of the verb */
};

/* The source is 127.0.0.HOST. */
int dial(uint16_t port, uint8_t host);
bool put(int descriptor, struct ps_span bytes);
bool get(int descriptor, uint8_t *bytes, size_t size);

/* Ends our side, and closes once the server has. Returns how many more bytes it sent. */
size_t hang_up(int descriptor);

/* Tells the test that it may go on, and keeps every connection until it is killed. */
_Noreturn void hold(void);

struct peer {
    int descriptor;
    struct ps_channel *channel;
    struct ps_buffer sent;     /* all that peer_flush has */
    struct ps_message message; /* the last that was heard */
};

/* Its greeting is pending. */
struct peer peer_new(const struct target *target, const struct ps_shared_key *key, uint8_t service);
/* It has proven the key. */
struct peer peer_open(const struct target *target, uint8_t service);
void peer_free(struct peer *peer);

/* Adds a sealed frame to what is pending, and returns the size of all that. */
size_t peer_seal(struct peer *peer, struct ps_message message);
void peer_flush(struct peer *peer);

/* Returns the type of the reply, or 0 if the server closes. */
int peer_ask(struct peer *peer, struct ps_message message);

/* What a worker is told when it joins. */
struct welcome {
    uint64_t generation;
    struct ps_slice slice; /* server 0's */
};

struct welcome learn_job(const struct target *target);

/* A peer to which that service answers `request` with one reply, however often it comes. */
struct peer peer_settle_in(const struct target *target, uint8_t service, struct welcome welcome,
                           struct ps_message *request);
