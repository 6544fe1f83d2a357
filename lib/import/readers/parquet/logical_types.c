#include "import/readers/parquet/logical_types.h"

#include "import/readers/parquet/decimals.h"

#include <math.h>

enum { INTEGER_TEXT_SIZE = 20, UUID_TEXT_SIZE = 36, JULIAN_DAY_OF_1970 = 2440588 };

struct conversion {
    const struct ps_parquet_leaf *leaf;
    struct ps_parquet_values *values;
    size_t count;
    struct ps_buffer *spare;
    struct ps_cell *cell;
    struct ps_error *err;
};

/* Gives the values room for new items, and returns the old ones, or NULL. */
static const void *replace_items(const struct conversion *c, size_t item_size)
{
    struct ps_buffer old = c->values->items;
    c->values->items = *c->spare;
    *c->spare = old;
    c->values->items.size = 0;
    if (ps_buffer_extend(&c->values->items, c->count * item_size))
        return old.data;
    ps_error_set(c->err, PS_ERROR_FAILED, "out of memory");
    return NULL;
}

static void *items_of(const struct conversion *c)
{
    return c->values->items.data;
}

static int widen(const struct conversion *c)
{
    if (ps_parquet_item_size(c->leaf) != sizeof(int32_t))
        return 0;
    const int32_t *in = replace_items(c, sizeof(int64_t));
    int64_t *out = items_of(c);
    int64_t mask = c->leaf->meaning == PS_MEANING_UNSIGNED ? (int64_t)UINT32_MAX : -1;
    for (size_t i = 0, count = in ? c->count : 0; i < count; i++)
        out[i] = in[i] & mask;
    return in ? 0 : -1;
}

/* Writes at most INTEGER_TEXT_SIZE bytes, which end at `end`. */
static struct ps_span spell_integer(int64_t bits, bool is_signed, uint8_t *end)
{
    bool is_negative = is_signed && bits < 0;
    uint64_t rest = is_negative ? -(uint64_t)bits : (uint64_t)bits;
    uint8_t *start = end;
    do {
        *--start = (uint8_t)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (is_negative)
        *--start = '-';
    return (struct ps_span){start, (size_t)(end - start)};
}

/* Prepares for items that are texts of at most text_size bytes, which go to *bytes. */
static const void *replace_with_texts(const struct conversion *c, enum ps_cell_kind kind,
                                      size_t text_size, uint8_t **bytes)
{
    *c->cell = (struct ps_cell){.kind = kind};
    c->values->are_plain = true;
    *bytes = ps_parquet_values_allocate(c->values, c->count * text_size, c->err);
    return *bytes ? replace_items(c, sizeof(struct ps_span)) : NULL;
}

PS_FOR_EACH_ISA static bool has_wide_integer(const int64_t *values, size_t count, bool is_signed)
{
    int64_t lowest = 0;
    for (size_t i = 0; i < count; i++)
        lowest = PS_MIN(lowest, values[i]);
    return is_signed ? lowest == PS_MISSING_I64 : lowest < 0;
}

static int convert_integers(const struct conversion *c)
{
    bool is_signed = c->leaf->meaning != PS_MEANING_UNSIGNED;
    if (c->leaf->physical != PS_PHYSICAL_INT64)
        return widen(c);
    if (!has_wide_integer(items_of(c), c->count, is_signed))
        return 0;
    uint8_t *bytes;
    const int64_t *in = replace_with_texts(c, PS_CELL_TOKEN, INTEGER_TEXT_SIZE, &bytes);
    struct ps_span *out = items_of(c);
    for (size_t i = 0; in && i < c->count; i++)
        out[i] = spell_integer(in[i], is_signed, bytes + (i + 1) * INTEGER_TEXT_SIZE);
    return in ? 0 : -1;
}

static int convert_times(const struct conversion *c)
{
    if (widen(c) < 0)
        return -1;
    int64_t *times = items_of(c);
    for (size_t i = 0; i < c->count; i++) {
        int64_t count = times[i];
        if (!ps_time_from_count(count, c->leaf->unit, &times[i]))
            return ps_fail(c->err, "the time %jd is infinite, or over 292,000 years from 1970",
                           (intmax_t)count);
    }
    return 0;
}

/* Nanoseconds of the day, and a Julian day. Spark lets the far future wrap around, both ways. */
static int convert_int96_times(const struct conversion *c)
{
    const struct ps_span *in = replace_items(c, sizeof(int64_t));
    uint64_t *out = items_of(c);
    for (size_t i = 0; in && i < c->count; i++) {
        int64_t nanoseconds = (int64_t)ps_load_integer(in[i].data, 8);
        int64_t day = (int32_t)ps_load_integer(in[i].data + 8, 4);
        out[i] = (uint64_t)(day - JULIAN_DAY_OF_1970) * PS_DAY_US +
                 (uint64_t)ps_time_divide(nanoseconds, 1000);
    }
    return in ? 0 : -1;
}

static float float_of_half(unsigned bits)
{
    int exponent = (int)(bits >> 10 & 0x1f);
    unsigned fraction = bits & 0x3ff;
    float value = ldexpf((float)(exponent ? fraction | 0x400 : fraction), PS_MAX(exponent, 1) - 25);
    if (exponent == 0x1f)
        value = fraction ? NAN : INFINITY;
    return bits >> 15 ? -value : value;
}

static int convert_halves(const struct conversion *c)
{
    const struct ps_span *in = replace_items(c, sizeof(float));
    float *out = items_of(c);
    for (size_t i = 0; in && i < c->count; i++)
        out[i] = float_of_half(in[i].data[0] | (unsigned)in[i].data[1] << 8);
    return in ? 0 : -1;
}

static int convert_uuids(const struct conversion *c)
{
    uint8_t *text;
    const struct ps_span *in = replace_with_texts(c, PS_CELL_STRING, UUID_TEXT_SIZE, &text);
    struct ps_span *out = items_of(c);
    for (size_t i = 0; in && i < c->count; i++) {
        out[i] = (struct ps_span){text, UUID_TEXT_SIZE};
        for (size_t k = 0; k < in[i].size; k++) {
            if (k == 4 || k == 6 || k == 8 || k == 10)
                *text++ = '-';
            *text++ = (uint8_t) "0123456789abcdef"[in[i].data[k] >> 4];
            *text++ = (uint8_t) "0123456789abcdef"[in[i].data[k] & 15];
        }
    }
    return in ? 0 : -1;
}

static int read_decimal(const struct conversion *c, const void *items, size_t i,
                        struct ps_scaled_integer *value)
{
    if (c->leaf->physical == PS_PHYSICAL_INT32)
        ps_scaled_from_integer(value, ((const int32_t *)items)[i], c->leaf->scale);
    else if (c->leaf->physical == PS_PHYSICAL_INT64)
        ps_scaled_from_integer(value, ((const int64_t *)items)[i], c->leaf->scale);
    else if (!ps_scaled_from_bytes(value, ((const struct ps_span *)items)[i], c->leaf->scale))
        return ps_fail_damaged(c->err, "a decimal is empty, or has more than 256 bits");
    return 0;
}

/* Databases keep ids in decimals, so whole ones stay exact. */
static int choose_decimal_cell(const struct conversion *c)
{
    bool has_wide = false;
    struct ps_scaled_integer value = {0};
    for (size_t i = 0; i < c->count && value.scale == 0; i++) {
        if (read_decimal(c, items_of(c), i, &value) < 0)
            return -1;
        has_wide |= value.is_wide;
    }
    if (value.scale > 0)
        c->cell->dtype = PS_F64;
    else if (has_wide)
        c->cell->kind = PS_CELL_TOKEN;
    return 0;
}

static int convert_decimals(const struct conversion *c)
{
    if (choose_decimal_cell(c) < 0)
        return -1;
    uint8_t *text = NULL;
    const void *in = c->cell->kind == PS_CELL_TOKEN
                         ? replace_with_texts(c, PS_CELL_TOKEN, PS_SCALED_DIGITS_SIZE, &text)
                         : replace_items(c, sizeof(int64_t));
    for (size_t i = 0; in && i < c->count; i++) {
        struct ps_scaled_integer value;
        if (read_decimal(c, in, i, &value) < 0)
            return -1;
        if (text) {
            struct ps_span *token = (struct ps_span *)items_of(c) + i;
            *token = value.is_wide ? ps_text_span(memcpy(text, value.digits, sizeof value.digits))
                                   : spell_integer(value.narrow, true, text + INTEGER_TEXT_SIZE);
            text += PS_SCALED_DIGITS_SIZE;
        } else if (c->cell->dtype == PS_F64) {
            ((double *)items_of(c))[i] = ps_scaled_to_double(&value);
        } else {
            ((int64_t *)items_of(c))[i] = value.narrow;
        }
    }
    return in ? 0 : -1;
}

int ps_parquet_convert(const struct ps_parquet_leaf *leaf, struct ps_parquet_values *values,
                       struct ps_buffer *spare, struct ps_cell *cell, struct ps_error *err)
{
    struct conversion c = {leaf, values, values->count, spare, cell, err};
    *cell = (struct ps_cell){.kind = PS_CELL_NUMBERS,
                             .dtype = PS_I64,
                             .is_boolean = leaf->meaning == PS_MEANING_BOOLEAN};
    switch (leaf->meaning) {
    case PS_MEANING_FLOAT:
        cell->dtype = leaf->physical == PS_PHYSICAL_FLOAT ? PS_F32 : PS_F64;
        return 0;
    case PS_MEANING_FLOAT16:
        cell->dtype = PS_F32;
        return convert_halves(&c);
    case PS_MEANING_DECIMAL:
        return convert_decimals(&c);
    case PS_MEANING_TIME:
        cell->time = leaf->unit == PS_TIME_DAYS ? PS_TIME_DATE : PS_TIME_TIMESTAMP;
        return convert_times(&c);
    case PS_MEANING_INT96_TIME:
        cell->time = PS_TIME_TIMESTAMP;
        return convert_int96_times(&c);
    case PS_MEANING_STRING:
        *cell = (struct ps_cell){.kind = PS_CELL_STRING};
        return 0;
    case PS_MEANING_UUID:
        return convert_uuids(&c);
    default:
        return convert_integers(&c);
    }
}
