/* Checkpoints hold rows under these keys, so the hashing rules can never change. */
#include "data/key_hashing.h"

#include "base/canonical_id.h"
#include "base/random.h"
#include "schema/time_feature.h"

#include <math.h>

#define XXH_INLINE_ALL /* a call costs as much as hashing a short id */
#include <xxhash.h>

/* Numbers pass through each step in blocks of this many. */
enum { BLOCK_COUNT = 256 };

/* Counts are mostly below this. */
enum { SMALL_COUNT = 256 };

enum { PREFETCH_DISTANCE = 24 };

bool ps_key_sources_hash_alike(const struct ps_key_source *a, const struct ps_key_source *b)
{
    return a->field == b->field && a->digit_count == b->digit_count &&
           a->edge_count == b->edge_count && strcmp(a->name, b->name) == 0 &&
           ps_time_features_equal(a->time, b->time) &&
           (a->edge_count == 0 || !memcmp(a->edges, b->edges, a->edge_count * sizeof *a->edges));
}

static uint64_t integer_of(double number)
{
    if (fabs(number) < 0x1p63 && (double)(int64_t)number == number)
        return (uint64_t)(int64_t)number;
    if (isnan(number))
        return (uint64_t)PS_MISSING_I64;
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static double keep_digits(double number, size_t digit_count)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    bits &= UINT64_MAX << (53 - digit_count);
    memcpy(&number, &bits, sizeof bits);
    return number;
}

/* A binary search with no branch on the number. */
static uint64_t count_edges_up_to(const struct ps_key_source *source, double number)
{
    size_t low = 0;
    for (size_t count = source->edge_count; count > 1; count -= count / 2)
        low += (source->edges[low + count / 2] <= number) * (count / 2);
    return low + (source->edges[low] <= number);
}

static uint64_t bucket_of(const struct ps_key_source *source, double number)
{
    if (isnan(number))
        return integer_of(number);
    if (source->digit_count)
        return integer_of(keep_digits(number, source->digit_count));
    return count_edges_up_to(source, number);
}

/* Buckets each small integer once, as a dictionary would. */
static void bucket_integers(const struct ps_item_column *c, const struct ps_key_source *source,
                            uint64_t seed, uint64_t *keys)
{
    uint64_t small_keys[SMALL_COUNT];
    for (size_t n = 0; n < SMALL_COUNT; n++)
        small_keys[n] = ps_random_draw(seed, bucket_of(source, (double)n));
    const uint8_t *entries = c->entries;
    for (size_t e = 0, count = c->entry_count; e < count; e++) {
        uint64_t integer;
        memcpy(&integer, entries + e * sizeof integer, sizeof integer);
        keys[e] = integer < SMALL_COUNT
                      ? small_keys[integer]
                      : ps_random_draw(seed, bucket_of(source, ps_dtype_read(PS_I64, entries, e)));
    }
}

/* Whether there are enough entries, and some from all over them are nearly all small integers. */
static bool has_small_integers(const struct ps_item_column *c, const struct ps_field *field)
{
    enum { SAMPLE_COUNT = 16 };
    if (field->dtype != PS_I64 || ps_shape_count(&field->shape) > 1 ||
        c->entry_count < 2 * SMALL_COUNT)
        return false;
    size_t other_count = 0;
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        double number = ps_dtype_read(PS_I64, c->entries, c->entry_count / SAMPLE_COUNT * i);
        other_count += !(number >= 0 && number < SMALL_COUNT);
    }
    return other_count <= SAMPLE_COUNT / 4;
}

static void hash_numbers(const struct ps_item_column *c, const struct ps_field *field,
                         const struct ps_key_source *source, uint64_t seed, uint64_t *keys)
{
    bool is_bucketed = source->digit_count || source->edge_count;
    if (!is_bucketed && field->dtype == PS_I64 && !source->time) {
        for (size_t e = 0, count = c->entry_count; e < count; e++) {
            uint64_t integer;
            memcpy(&integer, c->entries + e * sizeof integer, sizeof integer);
            keys[e] = ps_random_draw(seed, integer);
        }
        return;
    }
    if (is_bucketed && !source->time && has_small_integers(c, field)) {
        bucket_integers(c, source, seed, keys);
        return;
    }
    const struct ps_key_source own = *source; /* which the keys cannot overwrite */
    size_t element_count = ps_shape_count(&field->shape), element = 0;
    for (size_t first = 0; first < c->entry_count; first += BLOCK_COUNT) {
        double numbers[BLOCK_COUNT];
        size_t count = PS_MIN(c->entry_count - first, BLOCK_COUNT);
        if (own.time && field->time)
            ps_time_feature_read(numbers, own.time, c->entries + first * sizeof(int64_t), NULL,
                                 count);
        else
            ps_numbers_widen(numbers, field->dtype, c->entries, first, count);
        for (size_t i = 0; !is_bucketed && i < count; i++)
            keys[first + i] = ps_random_draw(seed, integer_of(numbers[i]));
        /* The elements of an array are different features, so each has its own seed. */
        for (size_t i = 0; is_bucketed && i < count; i++) {
            keys[first + i] = ps_random_draw(seed + element, bucket_of(&own, numbers[i]));
            element = element + 1 < element_count ? element + 1 : 0;
        }
    }
}

/* Rules out most hashed ids as integers, by a letter among their first eight bytes. */
static bool has_early_letter(struct ps_span text)
{
    uint64_t word = 0;
    if (text.size >= sizeof word)
        memcpy(&word, text.data, sizeof word);
    return word & 0x4040404040404040U;
}

/* An id has one key, whether its column came out as integers or as texts. */
static uint64_t key_of_canonical(struct ps_span text, uint64_t seed)
{
    struct ps_id_buffer room;
    int64_t integer = PS_MISSING_I64;
    if (ps_id_may_be_noncanonical(text))
        text = ps_id_canonical(text, &room);
    if (text.size == 0 || (!has_early_letter(text) && ps_id_to_integer(text, &integer)))
        return ps_random_draw(seed, (uint64_t)integer);
    return XXH3_64bits_withSeed(text.data, text.size, seed);
}

static void hash_strings(const struct ps_item_column *c, const struct ps_field *field,
                         uint64_t seed, uint64_t *keys)
{
    bool is_canonical = ps_field_is_canonical(field);
    for (size_t e = 0; e < c->entry_count; e++) {
        struct ps_span text = ps_item_column_string(c, e);
        keys[e] = is_canonical ? key_of_canonical(text, seed)
                               : XXH3_64bits_withSeed(text.data, text.size, seed);
    }
}

int ps_item_column_hash(const struct ps_item_column *c, const struct ps_field *field,
                        const struct ps_key_source *source, uint64_t *keys, size_t stride,
                        struct ps_buffer *scratch, struct ps_error *err)
{
    uint64_t *entry_keys = ps_room_reserve(scratch, c->entry_count, sizeof *entry_keys, err);
    if (!entry_keys)
        return -1;
    uint64_t seed = XXH3_64bits(source->name, strlen(source->name));
    if (ps_field_has_strings(field))
        hash_strings(c, field, seed, entry_keys);
    else
        hash_numbers(c, field, source, seed, entry_keys);

    size_t count = c->item_count, element_count = ps_shape_count(&field->shape);
    stride = ps_field_is_list(field) ? 1 : stride;
    if (element_count == 1) {
        const uint32_t *codes = c->codes;
        for (size_t i = 0; i < count; i++) {
            __builtin_prefetch(&keys[PS_MIN(i + PREFETCH_DISTANCE, count - 1) * stride], 1);
            keys[i * stride] = entry_keys[codes ? codes[i] : i];
        }
    } else {
        for (size_t r = 0; r < c->record_count; r++)
            memcpy(keys + r * stride, entry_keys + r * element_count, element_count * sizeof *keys);
    }
    return 0;
}
