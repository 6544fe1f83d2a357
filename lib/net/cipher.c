#include "net/cipher.h"

#include <stdlib.h>
#include <strings.h>

/* Well below what is safe under one AES-GCM key. */
#define REKEY_SIZE ((uint64_t)1 << 35)

unsigned ps_ciphers_supported(void)
{
    unsigned kinds = 1U << PS_CHACHA20_POLY1305;
    if (crypto_aead_aes256gcm_is_available()) {
        kinds |= 1U << PS_AES_256_GCM;
#ifdef crypto_aead_aegis128l_KEYBYTES
        kinds |= 1U << PS_AEGIS_128L;
#endif
    }
    return kinds;
}

int ps_ciphers_allowed(unsigned *kinds, struct ps_error *err)
{
    static const char *const names[PS_CIPHER_COUNT] = {"ChaCha20-Poly1305", "AES-256-GCM",
                                                       "AEGIS-128L"};
    const char *name = getenv("PS_CIPHER");
    *kinds = ps_ciphers_supported();
    for (unsigned kind = 0; name && kind < PS_CIPHER_COUNT; kind++) {
        if (strcasecmp(name, names[kind]) == 0) {
            *kinds &= (2U << kind) - 1;
            return 0;
        }
    }
    if (name && *name)
        return ps_fail(err, "PS_CIPHER must be %s, %s or %s", names[2], names[1], names[0]);
    return 0;
}

size_t ps_cipher_tag_size(enum ps_cipher_kind kind)
{
    return kind == PS_AEGIS_128L ? 32 : 16;
}

void ps_cipher_start(struct ps_cipher *cipher, enum ps_cipher_kind kind, const uint8_t key[32])
{
    *cipher = (struct ps_cipher){.kind = kind, .size_until_rekey = REKEY_SIZE};
    memcpy(cipher->key, key, sizeof cipher->key);
    if (kind == PS_AES_256_GCM)
        crypto_aead_aes256gcm_beforenm(&cipher->expanded.sodium, key);
}

static void choose_library(struct ps_cipher *c, size_t message_size)
{
    if (c->kind != PS_AES_256_GCM || c->fast_gcm || message_size < PS_FAST_GCM_SIZE_MIN)
        return;
    c->fast_gcm = ps_fast_gcm_get();
    if (c->fast_gcm)
        c->fast_gcm->expand(&c->expanded.fast, c->key);
}

/* Noise's nonce for ChaChaPoly: four zero bytes, then the count. AEGIS reads four more zeros. */
struct nonce {
    uint8_t bytes[16];
};

static struct nonce nonce_of(uint64_t count)
{
    struct nonce nonce = {{0}};
    ps_store_integer(nonce.bytes + 4, count, 8);
    return nonce;
}

static void encrypt(struct ps_cipher *c, uint64_t count, uint8_t *out, struct ps_span plain,
                    struct ps_span associated)
{
    struct nonce nonce = nonce_of(count);
    choose_library(c, plain.size + associated.size);
    if (c->fast_gcm)
        c->fast_gcm->encrypt(&c->expanded.fast, nonce.bytes, out, plain, associated,
                             out + plain.size);
    else if (c->kind == PS_AES_256_GCM)
        crypto_aead_aes256gcm_encrypt_afternm(out, NULL, plain.data, plain.size, associated.data,
                                              associated.size, NULL, nonce.bytes,
                                              &c->expanded.sodium);
#ifdef crypto_aead_aegis128l_KEYBYTES
    else if (c->kind == PS_AEGIS_128L)
        crypto_aead_aegis128l_encrypt(out, NULL, plain.data, plain.size, associated.data,
                                      associated.size, NULL, nonce.bytes, c->key);
#endif
    else
        crypto_aead_chacha20poly1305_ietf_encrypt(out, NULL, plain.data, plain.size,
                                                  associated.data, associated.size, NULL,
                                                  nonce.bytes, c->key);
}

/* Like libsodium, it leaves no forged plaintext behind. */
static int decrypt_fast(const struct ps_cipher *c, struct nonce nonce, uint8_t *out,
                        struct ps_span sealed, struct ps_span associated)
{
    uint8_t tag[PS_GCM_TAG_SIZE];
    c->fast_gcm->decrypt(&c->expanded.fast, nonce.bytes, out, sealed, associated, tag);
    int result = crypto_verify_16(tag, sealed.data + sealed.size);
    sodium_memzero(tag, sizeof tag);
    if (result != 0)
        sodium_memzero(out, sealed.size);
    return result;
}

static int decrypt(struct ps_cipher *c, uint8_t *out, struct ps_span sealed,
                   struct ps_span associated)
{
    struct nonce nonce = nonce_of(c->nonce);
    const uint8_t *bytes = sealed.data;
    size_t size = sealed.size + ps_cipher_tag_size(c->kind);
    choose_library(c, sealed.size + associated.size);
    if (c->fast_gcm)
        return decrypt_fast(c, nonce, out, sealed, associated);
    if (c->kind == PS_AES_256_GCM)
        return crypto_aead_aes256gcm_decrypt_afternm(out, NULL, NULL, bytes, size, associated.data,
                                                     associated.size, nonce.bytes,
                                                     &c->expanded.sodium);
#ifdef crypto_aead_aegis128l_KEYBYTES
    if (c->kind == PS_AEGIS_128L)
        return crypto_aead_aegis128l_decrypt(out, NULL, NULL, bytes, size, associated.data,
                                             associated.size, nonce.bytes, c->key);
#endif
    return crypto_aead_chacha20poly1305_ietf_decrypt(out, NULL, NULL, bytes, size, associated.data,
                                                     associated.size, nonce.bytes, c->key);
}

/* Both ends count the same bytes, so they take Noise's REKEY step at the same moment. */
static void advance(struct ps_cipher *cipher, size_t size)
{
    uint64_t nonce = cipher->nonce + 1, cost = size + 64;
    if (cost < cipher->size_until_rekey) {
        cipher->size_until_rekey -= cost;
    } else {
        uint8_t zeros[32] = {0}, next[32 + PS_TAG_SIZE_MAX];
        encrypt(cipher, UINT64_MAX, next, (struct ps_span){zeros, sizeof zeros}, ps_text_span(""));
        ps_cipher_start(cipher, cipher->kind, next);
        sodium_memzero(next, sizeof next);
    }
    cipher->nonce = nonce;
}

void ps_cipher_seal(struct ps_cipher *cipher, uint8_t *out, struct ps_span plain,
                    struct ps_span associated)
{
    encrypt(cipher, cipher->nonce, out, plain, associated);
    advance(cipher, plain.size);
}

bool ps_cipher_open(struct ps_cipher *cipher, uint8_t *out, struct ps_span sealed,
                    struct ps_span associated)
{
    if (decrypt(cipher, out, sealed, associated) != 0)
        return false;
    advance(cipher, sealed.size);
    return true;
}

void ps_cipher_authenticate(struct ps_cipher *cipher, uint8_t *out, struct ps_span plain)
{
    /* In this order the wait for memory is hidden behind the arithmetic. */
    encrypt(cipher, cipher->nonce, out + plain.size, ps_text_span(""), plain);
    memcpy(out, plain.data, plain.size);
    advance(cipher, plain.size);
}

bool ps_cipher_verify(struct ps_cipher *cipher, uint8_t *out, struct ps_span tagged)
{
    uint8_t nothing[1];
    if (decrypt(cipher, nothing, (struct ps_span){tagged.data + tagged.size, 0}, tagged) != 0)
        return false;
    if (out != tagged.data)
        memcpy(out, tagged.data, tagged.size);
    advance(cipher, tagged.size);
    return true;
}
