#include "metrics/auc.h"

#include "metrics/radix_sort.h"
#include "tensor/exact_sum.h"

#include <math.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys go over the wire as they lie");

struct keys {
    uint8_t *bytes;
    size_t count, size;
};

static size_t key_size(const struct ps_auc *auc)
{
    return auc->is_wide ? sizeof(double) : sizeof(float);
}

static struct keys keys_of(const struct ps_auc *auc, bool is_positive)
{
    return (struct keys){auc->keys[is_positive].data, auc->keys[is_positive].size / key_size(auc),
                         key_size(auc)};
}

static inline uint64_t load(struct keys keys, size_t i)
{
    uint64_t wide;
    uint32_t narrow;
    if (keys.size == sizeof wide) {
        memcpy(&wide, keys.bytes + i * sizeof wide, sizeof wide);
        return wide;
    }
    memcpy(&narrow, keys.bytes + i * sizeof narrow, sizeof narrow);
    return narrow;
}

void ps_auc_add(struct ps_auc *auc, double score, bool is_positive)
{
    score += 0.0; /* -0 ties with 0 */
    float narrow = (float)score;
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * key_size(auc) - 1);
    memcpy(&bits, auc->is_wide ? (const void *)&score : &narrow, key_size(auc));
    bits = bits & sign ? ~bits : bits | sign;
    auc->has_nan |= isnan(score) != 0;
    ps_put_bytes_fast(&auc->keys[is_positive], &bits, key_size(auc));
}

void ps_auc_merge(struct ps_auc *auc, const struct ps_auc *other)
{
    auc->has_nan |= other->has_nan;
    for (size_t side = 0; side < 2; side++)
        ps_put_bytes(&auc->keys[side], other->keys[side].data, other->keys[side].size);
}

void ps_auc_free(struct ps_auc *auc)
{
    ps_buffer_free(&auc->keys[0]);
    ps_buffer_free(&auc->keys[1]);
}

uint64_t ps_auc_positive_count(const struct ps_auc *auc)
{
    return keys_of(auc, true).count;
}

double ps_auc_area(const struct ps_auc *auc)
{
    struct keys negatives = keys_of(auc, false), positives = keys_of(auc, true);
    if (auc->has_nan || negatives.count == 0 || positives.count == 0)
        return NAN;
    ps_radix_sort(negatives.bytes, negatives.count, negatives.size);
    ps_radix_sort(positives.bytes, positives.count, positives.size);
    struct ps_exact_sum halves = {0};
    for (size_t i = 0, below = 0, up_to = 0; i < positives.count; i++) {
        uint64_t key = load(positives, i);
        while (below < negatives.count && load(negatives, below) < key)
            below++;
        while (up_to < negatives.count && load(negatives, up_to) <= key)
            up_to++;
        ps_exact_sum_add(&halves, (double)(below + up_to));
    }
    return ps_exact_sum_value(&halves) / (2 * (double)negatives.count * (double)positives.count);
}

void ps_auc_put(struct ps_buffer *buffer, const struct ps_auc *auc)
{
    ps_put_u8(buffer, auc->is_wide);
    ps_put_u8(buffer, auc->has_nan);
    for (size_t side = 0; side < 2; side++)
        ps_put_span(buffer, ps_buffer_span(&auc->keys[side]));
}

void ps_auc_get(struct ps_cursor *cursor, struct ps_auc *auc)
{
    auc->is_wide = ps_get_u8(cursor);
    auc->has_nan = ps_get_u8(cursor);
    for (size_t side = 0; side < 2; side++) {
        struct ps_span keys = ps_get_span(cursor);
        ps_put_bytes(&auc->keys[side], keys.data, keys.size);
        ps_cursor_require(cursor, keys.size % key_size(auc) == 0 && !auc->keys[side].failed);
    }
}
