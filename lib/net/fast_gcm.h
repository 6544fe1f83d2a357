/* AES-256-GCM from Intel's ipsec-mb library, which has kernels for vector AES instructions and is
 * then several times as fast as libsodium. The library is only for x86-64 and is large, so it is in
 * a module, which a build may lack. Any thread may call it. */
#pragma once

#include "base/bytes.h"

enum { PS_GCM_TAG_SIZE = 16 };

/* An expanded key. It is as secret as the key, and has room for the library's later versions. */
struct ps_fast_gcm_key {
    _Alignas(64) uint8_t bytes[2048];
};

/* Encrypts or decrypts in.size bytes, and computes their tag; it verifies nothing. `out` may be
 * in.data. */
typedef void ps_fast_gcm_function(const struct ps_fast_gcm_key *key, const uint8_t nonce[12],
                                  uint8_t *out, struct ps_span in, struct ps_span associated,
                                  uint8_t tag[PS_GCM_TAG_SIZE]);

struct ps_fast_gcm {
    /* Call it once, first. False if the library cannot run here, or fails its self-test. */
    bool (*start)(void);
    void (*expand)(struct ps_fast_gcm_key *expanded, const uint8_t key[32]);
    ps_fast_gcm_function *encrypt, *decrypt;
};

/* The module's one symbol. */
extern const struct ps_fast_gcm ps_ipsec_mb;

/* Loads and starts the module at the first call, which takes milliseconds. NULL if that fails. */
const struct ps_fast_gcm *ps_fast_gcm_get(void);
