/* The module behind net/fast_gcm.h. It uses only what the library has had since version 1.0. */
#include "net/fast_gcm.h"

#include <intel-ipsec-mb.h>

_Static_assert(sizeof(struct gcm_key_data) <= sizeof(struct ps_fast_gcm_key), "the key must fit");

/* It only tells which kernels suit the processor; these calls keep no state in it. */
static IMB_MGR *manager;

static bool start(void)
{
    manager = alloc_mb_mgr(0);
    if (!manager)
        return false;
    IMB_ARCH architecture = IMB_ARCH_NONE;
    init_mb_mgr_auto(manager, &architecture);
    return architecture >= IMB_ARCH_SSE && imb_get_errno(manager) == 0;
}

static void expand(struct ps_fast_gcm_key *expanded, const uint8_t key[32])
{
    IMB_AES256_GCM_PRE(manager, key, (struct gcm_key_data *)expanded);
}

static void encrypt(const struct ps_fast_gcm_key *key, const uint8_t nonce[12], uint8_t *out,
                    struct ps_span in, struct ps_span associated, uint8_t tag[PS_GCM_TAG_SIZE])
{
    struct gcm_context_data context;
    IMB_AES256_GCM_ENC(manager, (const struct gcm_key_data *)key, &context, out, in.data, in.size,
                       nonce, associated.data, associated.size, tag, PS_GCM_TAG_SIZE);
    explicit_bzero(&context, sizeof context);
}

static void decrypt(const struct ps_fast_gcm_key *key, const uint8_t nonce[12], uint8_t *out,
                    struct ps_span in, struct ps_span associated, uint8_t tag[PS_GCM_TAG_SIZE])
{
    struct gcm_context_data context;
    IMB_AES256_GCM_DEC(manager, (const struct gcm_key_data *)key, &context, out, in.data, in.size,
                       nonce, associated.data, associated.size, tag, PS_GCM_TAG_SIZE);
    explicit_bzero(&context, sizeof context);
}

const struct ps_fast_gcm ps_ipsec_mb = {
    .start = start, .expand = expand, .encrypt = encrypt, .decrypt = decrypt};
