#include "metrics/auc.h"

#include "tensor/exact_sum.h"

#include <math.h>

enum { INSERTION_MAX = 48 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys go over the wire as they lie");

struct keys {
    uint8_t *bytes;
    size_t count, size;
};

static size_t key_size(const struct ps_auc *r)
{
    return r->is_wide ? sizeof(double) : sizeof(float);
}

static struct keys keys_of(const struct ps_auc *r, bool is_true)
{
    return (struct keys){r->keys[is_true].data, r->keys[is_true].size / key_size(r), key_size(r)};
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

static inline void store(struct keys keys, size_t i, uint64_t key)
{
    if (keys.size == sizeof key)
        memcpy(keys.bytes + i * sizeof key, &key, sizeof key);
    else
        memcpy(keys.bytes + i * sizeof(uint32_t), &key, sizeof(uint32_t));
}

void ps_auc_add(struct ps_auc *r, double score, bool is_true)
{
    score += 0.0; /* -0 ties with 0 */
    float narrow = (float)score;
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * key_size(r) - 1);
    memcpy(&bits, r->is_wide ? (const void *)&score : &narrow, key_size(r));
    bits = bits & sign ? ~bits : bits | sign;
    r->has_nan |= isnan(score) != 0;
    ps_put_short(&r->keys[is_true], &bits, key_size(r));
}

void ps_auc_merge(struct ps_auc *r, const struct ps_auc *other)
{
    r->has_nan |= other->has_nan;
    for (size_t side = 0; side < 2; side++)
        ps_put_bytes(&r->keys[side], other->keys[side].data, other->keys[side].size);
}

int ps_auc_check(const struct ps_auc *r, struct ps_error *err)
{
    return ps_buffer_check(&r->keys[0], err) < 0 ? -1 : ps_buffer_check(&r->keys[1], err);
}

void ps_auc_free(struct ps_auc *r)
{
    ps_buffer_free(&r->keys[0]);
    ps_buffer_free(&r->keys[1]);
}

uint64_t ps_auc_positive_count(const struct ps_auc *r)
{
    return keys_of(r, true).count;
}

static void sort_by_insertion(struct keys keys)
{
    for (size_t i = 1; i < keys.count; i++) {
        uint64_t key = load(keys, i);
        size_t place = i;
        for (; place > 0 && load(keys, place - 1) > key; place--)
            store(keys, place, load(keys, place - 1));
        store(keys, place, key);
    }
}

/* The keys agree above the byte at that shift. Each swap puts one into its bucket, and swaps in a
 * row do not wait for each other. */
static void sort(struct keys keys, size_t shift)
{
    if (keys.count <= INSERTION_MAX) {
        sort_by_insertion(keys);
        return;
    }
    size_t next[256], ends[256] = {0};
    for (size_t i = 0; i < keys.count; i++)
        ends[load(keys, i) >> shift & 255]++;
    for (size_t b = 0; b < 256; b++) {
        next[b] = b ? ends[b - 1] : 0;
        ends[b] += next[b];
    }
    for (size_t left = keys.count; left > 0;) {
        for (size_t b = 0; b < 256; b++) {
            for (size_t i = next[b]; i < ends[b]; i++, left--) {
                uint64_t key = load(keys, i);
                size_t place = next[key >> shift & 255]++;
                store(keys, i, load(keys, place));
                store(keys, place, key);
            }
        }
    }
    for (size_t b = 0, first = 0; shift > 0 && b < 256; first = ends[b++])
        if (ends[b] - first > 1)
            sort((struct keys){keys.bytes + first * keys.size, ends[b] - first, keys.size},
                 shift - 8);
}

double ps_auc_area(const struct ps_auc *r)
{
    struct keys lows = keys_of(r, false), highs = keys_of(r, true);
    if (r->has_nan || lows.count == 0 || highs.count == 0)
        return NAN;
    sort(lows, 8 * lows.size - 8);
    sort(highs, 8 * highs.size - 8);
    struct ps_exact_sum halves = {0};
    for (size_t i = 0, below = 0, up_to = 0; i < highs.count; i++) {
        uint64_t key = load(highs, i);
        while (below < lows.count && load(lows, below) < key)
            below++;
        while (up_to < lows.count && load(lows, up_to) <= key)
            up_to++;
        ps_exact_sum_add(&halves, (double)(below + up_to));
    }
    return ps_exact_sum_value(&halves) / (2 * (double)lows.count * (double)highs.count);
}

void ps_auc_put(struct ps_buffer *buffer, const struct ps_auc *r)
{
    ps_put_u8(buffer, r->is_wide);
    ps_put_u8(buffer, r->has_nan);
    for (size_t side = 0; side < 2; side++)
        ps_put_span(buffer, ps_buffer_span(&r->keys[side]));
}

void ps_auc_get(struct ps_cursor *cursor, struct ps_auc *r)
{
    r->is_wide = ps_get_u8(cursor);
    r->has_nan = ps_get_u8(cursor);
    for (size_t side = 0; side < 2; side++) {
        struct ps_span keys = ps_get_span(cursor);
        ps_put_bytes(&r->keys[side], keys.data, keys.size);
        ps_cursor_require(cursor, keys.size % key_size(r) == 0 && !r->keys[side].failed);
    }
}
