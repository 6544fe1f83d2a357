#include "net/noise_handshake.h"

enum { SIZE = 32, TAG_SIZE = 16 }; /* of a hash, a key and a point alike */

static struct ps_span span_of(const uint8_t bytes[SIZE])
{
    return (struct ps_span){bytes, SIZE};
}

static void hash_more(uint8_t out[SIZE], const uint8_t hash[SIZE], struct ps_span data)
{
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, hash, SIZE);
    crypto_hash_sha256_update(&state, data.data, data.size);
    crypto_hash_sha256_final(&state, out);
}

static void mix_hash(struct ps_noise *noise, struct ps_span data)
{
    hash_more(noise->hash, noise->hash, data);
}

/* HKDF under the chaining key. */
static void derive(const struct ps_noise *noise, struct ps_span material, uint8_t outputs[][SIZE],
                   uint8_t count)
{
    uint8_t key[SIZE];
    crypto_auth_hmacsha256(key, material.data, material.size, noise->chaining_key);
    for (uint8_t number = 1; number <= count; number++) {
        crypto_auth_hmacsha256_state state;
        crypto_auth_hmacsha256_init(&state, key, SIZE);
        if (number > 1)
            crypto_auth_hmacsha256_update(&state, outputs[number - 2], SIZE);
        crypto_auth_hmacsha256_update(&state, &number, 1);
        crypto_auth_hmacsha256_final(&state, outputs[number - 1]);
    }
    sodium_memzero(key, sizeof key);
}

/* Noise's MixKey, or with hashes_too its MixKeyAndHash. */
static void mix_key(struct ps_noise *noise, const uint8_t material[SIZE], bool hashes_too)
{
    uint8_t outputs[3][SIZE];
    derive(noise, span_of(material), outputs, hashes_too ? 3 : 2);
    memcpy(noise->chaining_key, outputs[0], SIZE);
    if (hashes_too)
        mix_hash(noise, span_of(outputs[1]));
    ps_cipher_start(&noise->cipher, PS_CHACHA20_POLY1305, outputs[hashes_too ? 2 : 1]);
    sodium_memzero(outputs, sizeof outputs);
}

void ps_noise_start(struct ps_noise *noise, bool is_initiator, struct ps_span prologue,
                    const struct ps_shared_key *key, const uint8_t secret[32])
{
    *noise = (struct ps_noise){.is_initiator = is_initiator};
    struct ps_span name = ps_text_span("Noise_NNpsk0_25519_ChaChaPoly_SHA256");
    crypto_hash_sha256(noise->hash, name.data, name.size); /* it is longer than a hash */
    memcpy(noise->chaining_key, noise->hash, SIZE);
    memcpy(noise->secret, secret, SIZE);
    mix_hash(noise, prologue);
    mix_key(noise, key->bytes, true);
}

/* The token e, and in the second message ee. */
static bool mix_ephemeral(struct ps_noise *noise, const uint8_t point[SIZE], bool is_second)
{
    mix_hash(noise, span_of(point));
    mix_key(noise, point, false);
    if (!is_second)
        return true;
    uint8_t shared[SIZE];
    if (crypto_scalarmult(shared, noise->secret, noise->remote) != 0)
        return false;
    mix_key(noise, shared, false);
    sodium_memzero(shared, sizeof shared);
    return true;
}

bool ps_noise_write(struct ps_noise *noise, uint8_t *message, struct ps_span payload)
{
    if (crypto_scalarmult_base(message, noise->secret) != 0 ||
        !mix_ephemeral(noise, message, !noise->is_initiator))
        return false;
    ps_cipher_seal(&noise->cipher, message + SIZE, payload, span_of(noise->hash));
    mix_hash(noise, (struct ps_span){message + SIZE, payload.size + TAG_SIZE});
    return true;
}

bool ps_noise_read(struct ps_noise *noise, uint8_t *message, size_t payload_size)
{
    memcpy(noise->remote, message, SIZE);
    if (!mix_ephemeral(noise, noise->remote, noise->is_initiator))
        return false;
    uint8_t next_hash[SIZE];
    hash_more(next_hash, noise->hash, (struct ps_span){message + SIZE, payload_size + TAG_SIZE});
    if (!ps_cipher_open(&noise->cipher, message + SIZE,
                        (struct ps_span){message + SIZE, payload_size}, span_of(noise->hash)))
        return false;
    memcpy(noise->hash, next_hash, SIZE);
    return true;
}

void ps_noise_split(struct ps_noise *noise, enum ps_cipher_kind kind, struct ps_cipher *sending,
                    struct ps_cipher *receiving)
{
    uint8_t keys[2][SIZE];
    derive(noise, ps_text_span(""), keys, 2);
    ps_cipher_start(sending, kind, keys[!noise->is_initiator]);
    ps_cipher_start(receiving, kind, keys[noise->is_initiator]);
    sodium_memzero(keys, sizeof keys);
    sodium_memzero(noise, sizeof *noise);
}
