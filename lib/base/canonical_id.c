#include "base/canonical_id.h"

#include <inttypes.h>
#include <stdio.h>

enum { I64_DIGIT_COUNT = 19, EXPONENT_DIGIT_COUNT = 3 };

static bool is_digit(uint8_t byte)
{
    return byte - (unsigned)'0' <= 9;
}

static size_t skip_digits(struct ps_span text, size_t at)
{
    while (at < text.size && is_digit(text.data[at]))
        at++;
    return at;
}

static bool equals(struct ps_span text, const char *other)
{
    return text.size == strlen(other) && memcmp(text.data, other, text.size) == 0;
}

bool ps_id_to_boolean(struct ps_span text, bool *boolean)
{
    if (text.size != 4 && text.size != 5)
        return false;
    *boolean = equals(text, "true") || equals(text, "True") || equals(text, "TRUE");
    return *boolean || equals(text, "false") || equals(text, "False") || equals(text, "FALSE");
}

/* The value of the digits in [start, end), skipping a decimal point, times 10^exponent. Fails
 * unless that is an integer up to 2^53. strtod cannot serve: it rounds, and so would give
 * 9.007199254740993e15 the key of another id. */
static bool scale_exactly(struct ps_span text, size_t start, size_t end, int exponent,
                          uint64_t *value)
{
    const uint64_t limit = (uint64_t)1 << 53;
    for (; exponent < 0 && end > start; end--) {
        if (text.data[end - 1] == '.')
            continue;
        if (text.data[end - 1] != '0')
            return false;
        exponent++;
    }
    *value = 0;
    for (size_t i = start; i < end && *value <= limit; i++)
        if (text.data[i] != '.')
            *value = *value * 10 + (text.data[i] - (unsigned)'0');
    for (; exponent > 0 && *value <= limit; exponent--)
        *value *= 10;
    return *value <= limit;
}

/* Parses an exponent that starts with the letter e at `at`, and ends the text. */
static bool read_exponent(struct ps_span text, size_t at, int *exponent)
{
    if (at + 1 >= text.size || (text.data[at] != 'e' && text.data[at] != 'E'))
        return false;
    bool is_negative = text.data[at + 1] == '-';
    bool has_sign = is_negative || text.data[at + 1] == '+';
    at += has_sign ? 2 : 1;
    if (at == text.size || text.size - at > EXPONENT_DIGIT_COUNT ||
        skip_digits(text, at) != text.size)
        return false;
    for (*exponent = 0; at < text.size; at++)
        *exponent = *exponent * 10 + (text.data[at] - '0');
    if (is_negative)
        *exponent = -*exponent;
    return true;
}

static struct ps_span canonical_number(struct ps_span text, struct ps_id_buffer *buffer)
{
    size_t start = text.data[0] == '-', point = skip_digits(text, start), end = point;
    if (point == start || (text.data[start] == '0' && point > start + 1))
        return text;
    if (point + 1 < text.size && text.data[point] == '.' && is_digit(text.data[point + 1]))
        end = skip_digits(text, point + 1);
    if (end == text.size) {
        for (size_t i = point + 1; i < end; i++)
            if (text.data[i] != '0')
                return text;
        return text.data[start] == '0' ? ps_text_span("0") : (struct ps_span){text.data, point};
    }
    int exponent;
    uint64_t value;
    size_t fraction_size = end > point ? end - point - 1 : 0;
    bool has_plus = end + 1 < text.size && text.data[end + 1] == '+';
    if ((end == point && !has_plus) || end >= sizeof buffer->text ||
        !read_exponent(text, end, &exponent) ||
        !scale_exactly(text, start, end, exponent - (int)fraction_size, &value))
        return text;
    snprintf(buffer->text, sizeof buffer->text, "%s%" PRIu64, start && value ? "-" : "", value);
    return ps_text_span(buffer->text);
}

struct ps_span ps_id_canonical(struct ps_span text, struct ps_id_buffer *buffer)
{
    bool boolean;
    if (ps_id_to_boolean(text, &boolean))
        return ps_text_span(boolean ? "true" : "false");
    return text.size > 0 ? canonical_number(text, buffer) : text;
}

/* This runs for each text id of each batch, and a span has no terminator. A copy and strtoll take
 * 298 instructions for a 7-digit id where this loop takes 105, and 546 against 225 for 19 digits
 * (callgrind, gcc -O3, x86-64). */
bool ps_id_to_integer(struct ps_span text, int64_t *integer)
{
    size_t start = text.size > 0 && text.data[0] == '-', digit_count = text.size - start;
    if (digit_count == 0 || digit_count > I64_DIGIT_COUNT)
        return false;
    uint64_t value = 0;
    bool is_valid = text.data[start] != '0' || text.size == 1;
    for (size_t i = start; i < text.size; i++) {
        is_valid &= is_digit(text.data[i]);
        value = value * 10 + (text.data[i] - (unsigned)'0');
    }
    if (!is_valid || value > INT64_MAX)
        return false;
    *integer = start ? -(int64_t)value : (int64_t)value;
    return true;
}
