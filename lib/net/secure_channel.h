/* The secure channel of one connection: a preamble, the Noise handshake, and then encrypted frames.
 * It does no I/O, so tests and fuzzers can feed it any bytes. It belongs to one thread at a time.
 *
 * A frame has a small head and perhaps a large body, each sealed (encrypted and authenticated) on
 * its own. The head authenticates the body's size, so a peer without the key cannot make us
 * allocate. pskit-protocol(7) gives the bytes. */
#pragma once

#include "net/cipher.h"
#include "net/shared_key.h"

enum { PS_PROTOCOL_VERSION = 3, PS_HEAD_SIZE_MAX = 4096 };
#define PS_BODY_SIZE_MAX ((size_t)256 << 20)

struct ps_frame {
    struct ps_span head, body;

    /* Hints for ps_loop_send. */
    bool has_more;       /* another frame follows at once, so this one need not be flushed */
    bool is_body_stable; /* the body stays valid until ps_loop_flush */
};

/* A callback for zero-copy receives: given a frame's authenticated head, it returns the memory to
 * decrypt the body into, or NULL to decrypt in place. */
struct ps_body_placer {
    void *(*place)(void *context, uint32_t peer, struct ps_span head, size_t body_size);
    void *context;
    uint32_t peer;
};

struct ps_channel_config {
    const struct ps_shared_key *key; /* borrowed */
    bool is_initiator;
    uint8_t service;  /* the service that the initiator asks for; opaque to the channel */
    unsigned ciphers; /* a bit mask, like that of ps_ciphers_supported */
    uint16_t version;
};

enum ps_channel_event {
    PS_CHANNEL_FAILED = -1, /* permanent; a refusal may be waiting to be sent */
    PS_CHANNEL_WANT_READ,
    PS_CHANNEL_OPENED, /* frames may be sent; a responder may still be facing a replay */
    PS_CHANNEL_FRAME,
};

struct ps_channel;

PS_MUST_CHECK struct ps_channel *ps_channel_new(struct ps_channel_config config,
                                                struct ps_error *err);
void ps_channel_free(struct ps_channel *channel);

/* After PS_CHANNEL_WANT_READ: receive into this buffer, and report the size that arrived. */
uint8_t *ps_channel_input_buffer(struct ps_channel *channel, size_t *size);
void ps_channel_received(struct ps_channel *channel, size_t size);

void ps_channel_set_body_placer(struct ps_channel *channel, struct ps_body_placer placer);

/* Processes the received bytes. A frame is valid until the next call. */
enum ps_channel_event ps_channel_next(struct ps_channel *channel, struct ps_frame *frame,
                                      struct ps_error *err);

PS_MUST_CHECK int ps_channel_send(struct ps_channel *channel, struct ps_frame frame,
                                  struct ps_error *err);

/* The bytes that wait to be written to the socket; report the size that was written. */
struct ps_span ps_channel_pending(const struct ps_channel *channel);
void ps_channel_sent(struct ps_channel *channel, size_t size);

/* What the handshake has negotiated, once the channel has opened. */
uint8_t ps_channel_service(const struct ps_channel *channel);
enum ps_cipher_kind ps_channel_cipher(const struct ps_channel *channel);
enum ps_seal ps_channel_seal(const struct ps_channel *channel);
