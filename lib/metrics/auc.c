#include "metrics/auc.h"

#include "metrics/radix_sort.h"
#include "tensor/exact_sum.h"

#include <math.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys go over the wire as they lie");

struct keys {
    uint8_t *bytes;
    size_t count, size;
};

static struct keys keys_of(const struct ps_auc *auc, bool is_positive)
{
    return (struct keys){auc->keys[is_positive].data, auc->keys[is_positive].size / auc->key,
                         auc->key};
}

static struct keys sorted_keys_of(const struct ps_auc *auc, bool is_positive)
{
    struct keys keys = keys_of(auc, is_positive);
    ps_radix_sort(keys.bytes, keys.count, keys.size);
    return keys;
}

static inline uint64_t score_at(struct keys keys, size_t i)
{
    uint64_t wide;
    uint32_t narrow;
    if (keys.size == sizeof narrow) {
        memcpy(&narrow, keys.bytes + i * sizeof narrow, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, keys.bytes + i * keys.size, sizeof wide);
    return wide;
}

static inline uint64_t group_at(struct keys keys, size_t i)
{
    uint64_t group;
    memcpy(&group, keys.bytes + i * keys.size + sizeof(double), sizeof group);
    return group;
}

void ps_auc_add(struct ps_auc *auc, double score, bool is_positive, uint64_t group)
{
    score += 0.0; /* -0 ties with 0 */
    float narrow = (float)score;
    uint64_t bits = 0, sign = (uint64_t)1 << (auc->key == PS_AUC_FLOAT ? 31 : 63);
    if (auc->key == PS_AUC_FLOAT)
        memcpy(&bits, &narrow, sizeof narrow);
    else
        memcpy(&bits, &score, sizeof score);
    const uint64_t key[2] = {bits & sign ? ~bits : bits | sign, group};
    auc->has_nan |= isnan(score) != 0;
    ps_put_bytes_fast(&auc->keys[is_positive], key, auc->key);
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

/* Both are sorted by score. */
static double area_of(struct keys negatives, struct keys positives)
{
    __extension__ unsigned __int128 halves = 0;
    for (size_t i = 0, below = 0, up_to = 0; i < positives.count; i++) {
        uint64_t score = score_at(positives, i);
        while (below < negatives.count && score_at(negatives, below) < score)
            below++;
        while (up_to < negatives.count && score_at(negatives, up_to) <= score)
            up_to++;
        halves += below + up_to;
    }
    return (double)halves / (2 * (double)negatives.count * (double)positives.count);
}

double ps_auc_area(const struct ps_auc *auc)
{
    if (auc->has_nan || auc->keys[0].size == 0 || auc->keys[1].size == 0)
        return NAN;
    return area_of(sorted_keys_of(auc, false), sorted_keys_of(auc, true));
}

/* Takes a group's keys off the front of sorted ones, and drops those of the groups before it. */
static struct keys take_group(struct keys *rest, uint64_t group)
{
    size_t first = 0;
    while (first < rest->count && group_at(*rest, first) < group)
        first++;
    size_t end = first;
    while (end < rest->count && group_at(*rest, end) == group)
        end++;
    struct keys taken = {rest->bytes + first * rest->size, end - first, rest->size};
    rest->bytes += end * rest->size;
    rest->count -= end;
    return taken;
}

double ps_auc_grouped_area(const struct ps_auc *auc)
{
    if (auc->has_nan)
        return NAN;
    struct keys negatives = sorted_keys_of(auc, false), positives = sorted_keys_of(auc, true);
    struct ps_exact_sum sum = {0};
    uint64_t record_count = 0;
    while (positives.count > 0 && negatives.count > 0) {
        uint64_t group = group_at(positives, 0);
        struct keys low = take_group(&negatives, group), high = take_group(&positives, group);
        if (low.count == 0)
            continue;
        ps_exact_sum_add(&sum, (double)(low.count + high.count) * area_of(low, high));
        record_count += low.count + high.count;
    }
    return record_count > 0 ? ps_exact_sum_value(&sum) / (double)record_count : NAN;
}

double ps_auc_average_precision(const struct ps_auc *auc)
{
    if (auc->has_nan || auc->keys[1].size == 0)
        return NAN;
    struct keys negatives = sorted_keys_of(auc, false), positives = sorted_keys_of(auc, true);
    struct ps_exact_sum sum = {0};
    for (size_t i = 0, negatives_below = 0, positives_below = 0; i < positives.count; i++) {
        uint64_t score = score_at(positives, i);
        while (negatives_below < negatives.count && score_at(negatives, negatives_below) < score)
            negatives_below++;
        if (score_at(positives, positives_below) < score)
            positives_below = i;
        double true_count = (double)(positives.count - positives_below);
        double false_count = (double)(negatives.count - negatives_below);
        ps_exact_sum_add(&sum, true_count / (true_count + false_count));
    }
    return ps_exact_sum_value(&sum) / (double)positives.count;
}

void ps_auc_put(struct ps_buffer *buffer, const struct ps_auc *auc)
{
    ps_put_u8(buffer, auc->key);
    ps_put_u8(buffer, auc->has_nan);
    for (size_t side = 0; side < 2; side++)
        ps_put_span(buffer, ps_buffer_span(&auc->keys[side]));
}

void ps_auc_get(struct ps_cursor *cursor, struct ps_auc *auc)
{
    uint8_t key = ps_get_u8(cursor);
    bool is_known = key == PS_AUC_FLOAT || key == PS_AUC_DOUBLE || key == PS_AUC_GROUPED;
    auc->key = ps_cursor_require(cursor, is_known) ? (enum ps_auc_key)key : PS_AUC_FLOAT;
    auc->has_nan = ps_get_u8(cursor);
    for (size_t side = 0; side < 2; side++) {
        struct ps_span keys = ps_get_span(cursor);
        ps_put_bytes(&auc->keys[side], keys.data, keys.size);
        ps_cursor_require(cursor, keys.size % auc->key == 0 && !auc->keys[side].failed);
    }
}
