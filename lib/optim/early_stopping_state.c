#include "optim/early_stopping_state.h"

/* The members in their stored order. Each is a u64 or an f64. */
#define AT(member) offsetof(struct ps_early_stopping, member)
static const size_t offsets[] = {
    AT(evaluated_version), AT(best.subject),      AT(best.version),    AT(best.value),
    AT(monitored.subject), AT(monitored.version), AT(monitored.value), AT(stale_count),
    AT(plateau_count),     AT(reduction_count),   AT(rate_scale)};

void ps_early_stopping_encode(struct ps_buffer *buffer, const struct ps_early_stopping *s)
{
    for (size_t i = 0; s->evaluated_version > 0 && i < PS_COUNT_OF(offsets); i++) {
        uint64_t bits;
        memcpy(&bits, (const char *)s + offsets[i], sizeof bits);
        ps_put_u64(buffer, bits);
    }
}

bool ps_early_stopping_decode(struct ps_early_stopping *s, struct ps_span bytes)
{
    struct ps_cursor cursor = {.rest = bytes};
    for (size_t i = 0; i < PS_COUNT_OF(offsets); i++) {
        uint64_t bits = ps_get_u64(&cursor);
        memcpy((char *)s + offsets[i], &bits, sizeof bits);
    }
    return bytes.size == 0 ||
           (ps_cursor_finished(&cursor) && s->rate_scale >= 0 && s->rate_scale <= 1);
}
