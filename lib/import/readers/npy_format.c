#include "import/readers/npy_format.h"

#include "convert/named_array.h"
#include "schema/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

bool ps_npy_has_magic(struct ps_span head)
{
    return PS_STARTS_WITH(head, "\x93NUMPY");
}

/* The header is a Python dictionary. Returns what follows the key, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

/* Parses what follows M8, such as [ns] or [15m]. */
static bool parse_time_unit(struct ps_npy *npy, const char *text)
{
    static const struct {
        const char *name;
        enum ps_time_unit unit;
        int scale;
        bool counts_months;
    } units[] = {{"Y]", PS_TIME_DAYS, 12, true},   {"M]", PS_TIME_DAYS, 1, true},
                 {"W]", PS_TIME_DAYS, 7},          {"D]", PS_TIME_DAYS, 1},
                 {"h]", PS_TIME_HOURS, 1},         {"m]", PS_TIME_MINUTES, 1},
                 {"s]", PS_TIME_SECONDS, 1},       {"ms]", PS_TIME_MILLISECONDS, 1},
                 {"us]", PS_TIME_MICROSECONDS, 1}, {"ns]", PS_TIME_NANOSECONDS, 1}};
    if (*text++ != '[')
        return false;
    size_t digit_count = strspn(text, "0123456789");
    for (size_t i = 0; i < PS_COUNT_OF(units) && digit_count < 10; i++) {
        if (strncmp(text + digit_count, units[i].name, strlen(units[i].name)) != 0)
            continue;
        npy->dtype = PS_I64;
        npy->time = units[i].unit == PS_TIME_DAYS ? PS_TIME_DATE : PS_TIME_TIMESTAMP;
        npy->time_unit = units[i].unit;
        npy->time_scale = units[i].scale * (digit_count ? strtol(text, NULL, 10) : 1);
        npy->counts_months = units[i].counts_months;
        return npy->time_scale > 0;
    }
    return false;
}

static bool parse_type(struct ps_npy *npy, const char *text)
{
    static const struct {
        char kind;
        size_t width;
        enum ps_dtype dtype;
    } types[] = {{'b', 1, PS_I8},  {'u', 1, PS_U8},  {'u', 2, PS_I32}, {'u', 4, PS_I64},
                 {'u', 8, PS_I64}, {'i', 1, PS_I8},  {'i', 2, PS_I16}, {'i', 4, PS_I32},
                 {'i', 8, PS_I64}, {'f', 2, PS_F32}, {'f', 4, PS_F32}, {'f', 8, PS_F64}};
    if (!*text || !strchr("<>|=", *text) || !text[1])
        return false;
    npy->is_big_endian = *text == '>';
    npy->kind = text[1];
    npy->width = strtoul(text + 2, NULL, 10);
    npy->is_text = npy->kind == 'U' || npy->kind == 'S';
    if (strncmp(text + 1, "M8", 2) == 0)
        return parse_time_unit(npy, text + 3);
    for (size_t i = 0; i < PS_COUNT_OF(types); i++) {
        if (types[i].kind == npy->kind && types[i].width == npy->width) {
            npy->dtype = types[i].dtype;
            return true;
        }
    }
    bool is_valid = npy->is_text && npy->width - 1 < PS_RECORD_SIZE_MAX / 4;
    npy->width *= npy->kind == 'U' ? 4 : 1;
    return is_valid;
}

static bool parse_shape(struct ps_shape *shape, const char *text)
{
    if (*text++ != '(')
        return false;
    while (*text >= '0' && *text <= '9' && shape->rank < PS_RANK_MAX) {
        char *end;
        shape->sizes[shape->rank++] = strtoull(text, &end, 10);
        text = end + strspn(end, "L, ");
    }
    return *text == ')';
}

int ps_npy_parse(struct ps_npy *npy, struct ps_span head, uint64_t size, struct ps_error *err)
{
    struct ps_cursor cursor = {head};
    ps_get_bytes(&cursor, 6);
    uint8_t version = ps_get_u8(&cursor);
    ps_get_u8(&cursor);
    struct ps_span digits = ps_get_bytes(&cursor, version == 1 ? 2 : 4);
    struct ps_span text = ps_get_bytes(&cursor, ps_load_integer(digits.data, digits.size));
    char header[PS_NPY_HEAD_SIZE] = "";
    *npy = (struct ps_npy){head.size - cursor.rest.size};
    if (!ps_npy_has_magic(head) || cursor.failed || version - 1U > 2 || text.size >= sizeof header)
        return ps_fail(err, "it does not start with a valid .npy header of version 1 to 3, within "
                            "the limit of 16 KiB");
    memcpy(header, text.data, text.size);
    const char *type = value_of(header, "descr");
    if (!parse_type(npy, type))
        return ps_fail(err,
                       "its type %.*s is not a plain number, text or datetime64 down to ns; "
                       "objects, which are pickled, "
                       "and structured arrays are not read",
                       (int)PS_MIN(strcspn(type, "'\""), 20), type);
    if (!parse_shape(&npy->shape, value_of(header, "shape")))
        return ps_fail(err, "its shape is damaged, or over the limit of %d axes", PS_RANK_MAX);
    npy->is_column_major = *value_of(header, "fortran_order") == 'T' && npy->shape.rank > 1;
    uint64_t promised = npy->width;
    for (size_t i = 0; i < npy->shape.rank; i++)
        if (__builtin_mul_overflow(promised, npy->shape.sizes[i], &promised) || promised >> 62)
            return ps_fail(err, "its shape %s is over the limit of 2^62 bytes",
                           ps_shape_to_text(&npy->shape).text);
    promised += npy->header_size;
    if (promised != size)
        return ps_fail(
            err, "it is truncated or damaged: its shape %s declares %ju bytes, and it has %ju",
            ps_shape_to_text(&npy->shape).text, (uintmax_t)promised, (uintmax_t)size);
    return 0;
}

static uint64_t load(const struct ps_npy *npy, const uint8_t *in, size_t width)
{
    uint64_t bits = ps_load_integer(in, width);
    return npy->is_big_endian ? __builtin_bswap64(bits) >> (64 - 8 * width) : bits;
}

static bool exceeds_i64(const struct ps_npy *npy, const uint8_t *in, size_t count)
{
    for (size_t i = 0; npy->kind == 'u' && npy->width == 8 && i < count; i++)
        if (load(npy, in + i * npy->width, npy->width) > INT64_MAX)
            return true;
    return false;
}

static void put_numerals(const struct ps_npy *npy, struct ps_buffer *out, const uint8_t *in,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char numeral[24];
        snprintf(numeral, sizeof numeral, "%" PRIu64, load(npy, in + i * npy->width, npy->width));
        ps_put_text(out, numeral);
    }
}

static void put_numbers(const struct ps_npy *npy, struct ps_buffer *out, const uint8_t *in,
                        size_t count)
{
    size_t width = ps_dtype_size(npy->dtype);
    if (width == npy->width && !npy->is_big_endian) {
        ps_put_bytes(out, in, count * width);
        return;
    }
    uint8_t *values = ps_buffer_extend(out, count * width);
    for (size_t i = 0; values && i < count; i++) {
        uint64_t bits = load(npy, in + i * npy->width, npy->width);
        if (npy->kind == 'f' && npy->width == 2)
            memcpy(values + i * width, &(float){ps_float_from_fp16(bits)}, sizeof(float));
        else
            ps_store_integer(values + i * width, bits, width);
    }
}

static bool to_time(const struct ps_npy *npy, int64_t count, int64_t *time)
{
    if (__builtin_mul_overflow(count, npy->time_scale, &count))
        return false;
    if (!npy->counts_months)
        return ps_time_from_count(count, npy->time_unit, time);
    struct ps_civil_time first_day = {.month = (int)ps_time_remainder(count, 12) + 1, .day = 1};
    return !__builtin_add_overflow(1970, ps_time_divide(count, 12), &first_day.year) &&
           ps_time_from_civil(&first_day, time);
}

/* NaT is the lowest i64, as our missing value is. */
static int convert_times(const struct ps_npy *npy, struct ps_buffer *counts, struct ps_error *err)
{
    for (size_t at = 0; at < counts->size; at += sizeof(int64_t)) {
        int64_t count = (int64_t)ps_load_integer(counts->data + at, sizeof count), time = count;
        if (count != PS_MISSING_I64 && !to_time(npy, count, &time))
            return ps_fail(err, "the datetime64 %jd is over 292,000 years from 1970",
                           (intmax_t)count);
        memcpy(counts->data + at, &time, sizeof time);
    }
    return 0;
}

int ps_npy_convert(const struct ps_npy *npy, const uint8_t *in, const struct ps_shape *shape,
                   struct ps_buffer *buffer, struct ps_cell *cell, struct ps_error *err)
{
    size_t count = ps_shape_count(shape);
    bool needs_numerals = exceeds_i64(npy, in, count);
    buffer->size = 0;
    if (needs_numerals)
        put_numerals(npy, buffer, in, count);
    else
        put_numbers(npy, buffer, in, count);
    *cell = ps_cell_of_numbers(npy->dtype, ps_buffer_span(buffer), shape);
    cell->kind = needs_numerals ? PS_CELL_NUMERALS : PS_CELL_NUMBERS;
    cell->is_boolean = npy->kind == 'b';
    cell->time = npy->time;
    if (ps_buffer_check(buffer, err) < 0)
        return -1;
    return npy->time ? convert_times(npy, buffer, err) : 0;
}

void ps_npy_put_text(const struct ps_npy *npy, struct ps_buffer *out, const uint8_t *in)
{
    size_t unit = npy->kind == 'U' ? 4 : 1, size = npy->width;
    while (size > 0 && load(npy, in + size - unit, unit) == 0)
        size -= unit;
    ps_put_bytes(out, in, unit == 1 ? size : 0);
    for (size_t at = 0; unit > 1 && at < size; at += unit) {
        uint8_t bytes[4];
        int32_t code = (int32_t)load(npy, in + at, unit);
        code = utf8proc_codepoint_valid(code) ? code : 0xfffd; /* the replacement character */
        ps_put_bytes(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
    }
}
