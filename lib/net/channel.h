/* One connection's bytes, with no I/O: the preamble, the handshake, and then sealed frames.
 *
 * A frame has a small head and perhaps a large body, sealed apart. The head vouches for the body's
 * size, so nothing is allocated on the word of a peer without the key. pskit-protocol(7) gives the
 * bytes. */
#pragma once

#include "net/cipher.h"
#include "net/key.h"

enum { PS_PROTOCOL_VERSION = 3, PS_HEAD_SIZE_MAX = 4096 };
#define PS_BODY_SIZE_MAX ((size_t)256 << 20)

struct ps_frame {
    struct ps_span head, body;

    /* Hints for ps_loop_send. */
    bool is_followed; /* another comes at once */
    bool is_lasting;  /* the body holds until ps_loop_settle */
};

/* Gives the place that the body of a frame should be opened to, or NULL. The head is authentic. */
struct ps_body_placer {
    void *(*place)(void *context, uint32_t peer, struct ps_span head, size_t body_size);
    void *context;
    uint32_t peer;
};

struct ps_channel_config {
    const struct ps_key *key; /* borrowed */
    bool is_initiator;
    uint8_t service;  /* whom the initiator wants; it means nothing to the channel */
    unsigned ciphers; /* a set like that of ps_ciphers_at_hand */
    uint16_t version;
};

enum ps_channel_event {
    PS_CHANNEL_FAILED = -1, /* for good; a refusal may be waiting to be sent */
    PS_CHANNEL_HUNGRY,
    PS_CHANNEL_OPENED, /* frames may be sent. A responder learns nothing by this: it may be a replay
                        */
    PS_CHANNEL_FRAME,
};

struct ps_channel;

PS_MUST_CHECK struct ps_channel *ps_channel_new(struct ps_channel_config config,
                                                struct ps_error *err);
void ps_channel_free(struct ps_channel *channel);

/* Where to put incoming bytes while the channel is hungry; then say how many there were. */
uint8_t *ps_channel_room(struct ps_channel *channel, size_t *size);
void ps_channel_received(struct ps_channel *channel, size_t size);

void ps_channel_set_body_placer(struct ps_channel *channel, struct ps_body_placer placer);

/* A frame holds until the next call. */
enum ps_channel_event ps_channel_next(struct ps_channel *channel, struct ps_frame *frame,
                                      struct ps_error *err);

PS_MUST_CHECK int ps_channel_send(struct ps_channel *channel, struct ps_frame frame,
                                  struct ps_error *err);

/* The bytes that wait to go out; then say how many went. */
struct ps_span ps_channel_pending(const struct ps_channel *channel);
void ps_channel_sent(struct ps_channel *channel, size_t size);

/* Once it has opened. */
uint8_t ps_channel_service(const struct ps_channel *channel);
enum ps_cipher_kind ps_channel_cipher(const struct ps_channel *channel);
enum ps_seal ps_channel_seal(const struct ps_channel *channel);
