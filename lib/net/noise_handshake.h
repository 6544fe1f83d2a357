/* The handshake Noise_NNpsk0_25519_ChaChaPoly_SHA256, on libsodium's primitives. It proves that
 * both ends hold the pre-shared key, and gives each connection fresh keys:
 *
 *     -> psk, e
 *     <- e, ee
 *
 * The initiator writes and then reads; the responder reads and then writes. */
#pragma once

#include "net/cipher.h"
#include "net/shared_key.h"

/* A message is this much longer than its payload. */
enum { PS_NOISE_OVERHEAD = 48 };

struct ps_noise {
    struct ps_cipher cipher;
    uint8_t hash[32], chaining_key[32];
    uint8_t secret[32], remote[32];
    bool is_initiator;
};

/* secret is the ephemeral private key, which must be fresh. */
void ps_noise_start(struct ps_noise *noise, bool is_initiator, struct ps_span prologue,
                    const struct ps_shared_key *key, const uint8_t secret[32]);

PS_MUST_CHECK bool ps_noise_write(struct ps_noise *noise, uint8_t *message, struct ps_span payload);

/* Leaves the payload in place, 32 bytes into the message. */
PS_MUST_CHECK bool ps_noise_read(struct ps_noise *noise, uint8_t *message, size_t payload_size);

/* Starts both directions, and wipes the handshake's secrets. */
void ps_noise_split(struct ps_noise *noise, enum ps_cipher_kind kind, struct ps_cipher *sending,
                    struct ps_cipher *receiving);
