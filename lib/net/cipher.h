/* Authenticated encryption (AEAD) for one direction of a connection, on libsodium: a key, a nonce
 * that counts the messages, and periodic rekeying. A cipher belongs to one thread at a time.
 *
 * From its first long message on, AES-256-GCM is computed by net/fast_gcm.h if that is available.
 * The bytes are the same, and a process that sends only short messages never loads that module. */
#pragma once

#include "net/fast_gcm.h"

#include <sodium.h>

/* From the slowest to the fastest. The numbers go over the wire. */
enum ps_cipher_kind { PS_CHACHA20_POLY1305, PS_AES_256_GCM, PS_AEGIS_128L, PS_CIPHER_COUNT };

enum { PS_TAG_SIZE_MAX = 32, PS_FAST_GCM_SIZE_MIN = 16 << 10 };

struct ps_cipher {
    union {
        crypto_aead_aes256gcm_state sodium;
        struct ps_fast_gcm_key fast;
    } expanded;
    const struct ps_fast_gcm *fast_gcm; /* NULL while libsodium computes the cipher */
    enum ps_cipher_kind kind;
    uint8_t key[32];
    uint64_t nonce;
    uint64_t size_until_rekey;
};

/* Bit k is set if this libsodium runs kind k fast on this processor. */
unsigned ps_ciphers_supported(void);

/* The supported ciphers, without any that is faster than the one that $PS_CIPHER names. */
PS_MUST_CHECK int ps_ciphers_allowed(unsigned *kinds, struct ps_error *err);

size_t ps_cipher_tag_size(enum ps_cipher_kind kind);

void ps_cipher_start(struct ps_cipher *cipher, enum ps_cipher_kind kind, const uint8_t key[32]);

/* Encrypts plain.size bytes, and appends a tag. `associated` is authenticated but not written. */
void ps_cipher_seal(struct ps_cipher *cipher, uint8_t *out, struct ps_span plain,
                    struct ps_span associated);

/* Decrypts sealed.size bytes, and verifies the tag behind them. `out` may be sealed.data. After
 * a failure, `out` holds nothing of the message. */
PS_MUST_CHECK bool ps_cipher_open(struct ps_cipher *cipher, uint8_t *out, struct ps_span sealed,
                                  struct ps_span associated);

/* Like seal and open, for bytes that are authenticated but not encrypted. */
void ps_cipher_authenticate(struct ps_cipher *cipher, uint8_t *out, struct ps_span plain);
PS_MUST_CHECK bool ps_cipher_verify(struct ps_cipher *cipher, uint8_t *out, struct ps_span tagged);
