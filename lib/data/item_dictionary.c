#include "data/item_dictionary.h"

#include <xxhash.h>

/* Only a giant record has more, and the tables would take many times its size. */
enum { ITEM_COUNT_MAX = 1 << 20 };

/* Numbers that differ in so few of their bytes are stored as narrowly as any codes. */
enum { CODE_SIZE = 2 };

/* Each number is its own fingerprint. Returns how many of the bytes vary. */
static size_t fingerprint_numbers(const struct ps_item_column *c, size_t width,
                                  uint64_t *fingerprints)
{
    if (width == sizeof *fingerprints)
        memcpy(fingerprints, c->entries, c->item_count * width);
    for (size_t i = 0; width == sizeof(uint32_t) && i < c->item_count; i++) {
        uint32_t number;
        memcpy(&number, c->entries + i * sizeof number, sizeof number);
        fingerprints[i] = number;
    }
    uint64_t difference = 0;
    for (size_t i = 0; i < c->item_count; i++)
        difference |= fingerprints[i] ^ fingerprints[0];
    size_t count = 0;
    for (; difference != 0; difference >>= 8)
        count += (difference & 0xff) != 0;
    return count;
}

/* A string of up to eight bytes is its own fingerprint, among strings of its size. */
static uint64_t fingerprint_string(struct ps_span string, const uint8_t *end)
{
    uint64_t word = 0;
    if (string.size > sizeof word)
        return XXH3_64bits(string.data, string.size);
    if (string.data + sizeof word <= end)
        memcpy(&word, string.data, sizeof word);
    else
        memcpy(&word, string.data, string.size);
    /* Two shifts, as one by 64 bits is undefined. */
    uint64_t excess = UINT64_MAX << 4 * string.size << 4 * string.size;
    return word | excess;
}

static void fingerprint_strings(const struct ps_item_column *c, uint64_t *fingerprints)
{
    const uint8_t *end = c->entries + ps_start_of(c->entry_ends, c->item_count);
    for (size_t i = 0; i < c->item_count; i++)
        fingerprints[i] = fingerprint_string(ps_item_column_string(c, i), end);
}

static bool have_one_short_size(const struct ps_item_column *c)
{
    uint32_t first_size = c->entry_ends[0], difference = 0;
    for (size_t i = 1; i < c->item_count; i++)
        difference |= (c->entry_ends[i] - c->entry_ends[i - 1]) ^ first_size;
    return difference == 0 && first_size <= sizeof(uint64_t);
}

/* Whether no two different strings had one fingerprint. */
static bool are_codes_exact(const struct ps_item_column *c, const struct ps_item_column *coded)
{
    bool are_equal = true;
    for (size_t i = 0; i < c->item_count; i++) {
        struct ps_span item = ps_item_column_string(c, i),
                       entry = ps_item_column_string(coded, coded->codes[i]);
        are_equal &= item.size == entry.size &&
                     (item.size <= sizeof(uint64_t) || !memcmp(item.data, entry.data, item.size));
    }
    return are_equal;
}

/* For entries that are their own fingerprints. */
static int copy_fingerprints(struct ps_item_dictionary *d, size_t size, struct ps_error *err)
{
    struct ps_item_column *coded = &d->column;
    uint8_t *entries = ps_room_reserve(&coded->room.entries, coded->entry_count, 8, err);
    if (!entries)
        return -1;
    /* The next entry overwrites what is too much. */
    for (size_t e = 0; e < coded->entry_count; e++)
        memcpy(entries + e * size, &d->distinct.keys[e], sizeof(uint64_t));
    coded->entries = entries;
    return 0;
}

static int copy_strings(struct ps_item_dictionary *d, const struct ps_item_column *c,
                        uint32_t *ends, struct ps_error *err)
{
    struct ps_item_column *coded = &d->column;
    uint32_t *firsts = ps_room_reserve(&d->firsts, coded->entry_count, sizeof *firsts, err);
    size_t size = ps_start_of(c->entry_ends, c->item_count), end = 0;
    uint8_t *entries = ps_room_reserve(&coded->room.entries, size, 1, err);
    if (!firsts || !entries)
        return -1;
    for (size_t i = c->item_count; i-- > 0;)
        firsts[coded->codes[i]] = (uint32_t)i;
    for (size_t e = 0; e < coded->entry_count; e++) {
        struct ps_span string = ps_item_column_string(c, firsts[e]);
        memcpy(entries + end, string.data, string.size);
        end += string.size;
        ends[e] = (uint32_t)end;
    }
    coded->entries = entries;
    return 0;
}

static int assign_codes(struct ps_item_dictionary *d, const struct ps_item_column *c,
                        const uint64_t *fingerprints, struct ps_error *err)
{
    uint32_t *codes = ps_room_reserve(&d->column.room.codes, c->item_count, sizeof *codes, err);
    if (!codes || ps_distinct_keys_reset(&d->distinct, c->item_count, err) < 0)
        return -1;
    ps_distinct_keys_add(&d->distinct, fingerprints, c->item_count, codes);
    d->column = (struct ps_item_column){.record_count = c->record_count,
                                        .item_count = c->item_count,
                                        .entry_count = d->distinct.count,
                                        .item_ends = c->item_ends,
                                        .codes = codes,
                                        .room = d->column.room};
    return 0;
}

static const struct ps_item_column *encode_numbers(struct ps_item_dictionary *d,
                                                   const struct ps_item_column *c, size_t width,
                                                   uint64_t *fingerprints, struct ps_error *err)
{
    if (fingerprint_numbers(c, width, fingerprints) <= CODE_SIZE)
        return c;
    if (assign_codes(d, c, fingerprints, err) < 0)
        return NULL;
    if (d->column.entry_count > c->item_count - c->item_count / 4)
        return c;
    return copy_fingerprints(d, width, err) < 0 ? NULL : &d->column;
}

static const struct ps_item_column *encode_strings(struct ps_item_dictionary *d,
                                                   const struct ps_item_column *c,
                                                   uint64_t *fingerprints, struct ps_error *err)
{
    struct ps_item_column *coded = &d->column;
    fingerprint_strings(c, fingerprints);
    if (assign_codes(d, c, fingerprints, err) < 0)
        return NULL;
    if (coded->entry_count == c->item_count)
        return c;
    if (have_one_short_size(c)) {
        coded->entry_ends = c->entry_ends;
        return copy_fingerprints(d, c->entry_ends[0], err) < 0 ? NULL : coded;
    }
    uint32_t *ends = ps_room_reserve(&coded->room.entry_ends, coded->entry_count, 4, err);
    if (!ends || copy_strings(d, c, ends, err) < 0)
        return NULL;
    coded->entry_ends = ends;
    return are_codes_exact(c, coded) ? coded : c;
}

const struct ps_item_column *ps_item_dictionary_encode(struct ps_item_dictionary *d,
                                                       const struct ps_field *field,
                                                       const struct ps_item_column *c,
                                                       struct ps_error *err)
{
    if (!ps_field_may_have_dictionary(field) || c->item_count < 2 || c->item_count > ITEM_COUNT_MAX)
        return c;
    uint64_t *fingerprints =
        ps_room_reserve(&d->fingerprints, c->item_count, sizeof *fingerprints, err);
    if (!fingerprints)
        return NULL;
    if (ps_field_has_strings(field))
        return encode_strings(d, c, fingerprints, err);
    return encode_numbers(d, c, ps_dtype_size(field->dtype), fingerprints, err);
}

void ps_item_dictionary_free(struct ps_item_dictionary *d)
{
    ps_distinct_keys_free(&d->distinct);
    ps_buffer_free(&d->fingerprints);
    ps_buffer_free(&d->firsts);
    ps_item_column_free(&d->column);
}
