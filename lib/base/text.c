#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum encoding { UTF8, UTF16_LITTLE, UTF16_BIG };

size_t ps_text_character(struct ps_span bytes, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = bytes.data[0];
    size_t size = first < 0x80 ? 1 : first < 0xc0 ? 0 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    if (size == 0 || size > bytes.size || first > 0xf4)
        return 0;
    *code = size == 1 ? first : first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes.data[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes.data[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < lowest[size] || *code > 0x10ffff || is_surrogate ? 0 : size;
}

static enum encoding guess_encoding(struct ps_span bytes)
{
    if (bytes.size < 2 || bytes.size % 2)
        return UTF8;
    uint8_t a = bytes.data[0], b = bytes.data[1];
    if ((a == 0xff && b == 0xfe) || (a && !b))
        return UTF16_LITTLE;
    return (a == 0xfe && b == 0xff) || (!a && b) ? UTF16_BIG : UTF8;
}

static uint32_t get_unit(struct ps_cursor *cursor, enum encoding encoding)
{
    uint32_t a = ps_get_u8(cursor), b = ps_get_u8(cursor);
    return encoding == UTF16_LITTLE ? b << 8 | a : a << 8 | b;
}

static uint32_t get_character(struct ps_cursor *cursor, enum encoding encoding)
{
    uint32_t code;
    if (encoding == UTF8) {
        size_t size = ps_text_character(cursor->rest, &code);
        if (size == 0)
            return ps_get_u8(cursor); /* Latin-1 */
        ps_get_bytes(cursor, size);
        return code;
    }
    code = get_unit(cursor, encoding);
    if (code < 0xd800 || code >= 0xe000)
        return code;
    uint32_t low = get_unit(cursor, encoding);
    bool is_pair = code < 0xdc00 && low >= 0xdc00 && low < 0xe000;
    return is_pair ? 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00) : 0;
}

static char *put_character(char *out, uint32_t code)
{
    unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    *out++ = (char)(more ? (0xff80U >> more) | code >> (6 * more) : code);
    while (more--)
        *out++ = (char)(0x80 | (code >> (6 * more) & 0x3f));
    return out;
}

static uint32_t plain_form(uint32_t code)
{
    switch (code) {
    case '\r':
        return '\n';
    case 0xa0:
    case 0x202f:
        return ' ';
    case 0x201c:
    case 0x201d:
        return '"';
    case 0x2212:
        return '-';
    default:
        return code;
    }
}

char *ps_text_decode(struct ps_arena *arena, struct ps_span bytes, struct ps_error *err)
{
    char *text = ps_arena_allocate(arena, bytes.size + 1, 2, err);
    if (!text)
        return NULL;
    enum encoding encoding = guess_encoding(bytes);
    struct ps_cursor cursor = {.rest = bytes};
    char *out = text;
    for (uint32_t previous = 0; cursor.rest.size > 0;) {
        uint32_t code = get_character(&cursor, encoding);
        if (code == 0) {
            ps_error_set(err, PS_ERROR_FAILED, "this is not a text file");
            return NULL;
        }
        bool is_dropped = code == 0xfeff || code == 0x200b || (code == '\n' && previous == '\r') ||
                          (code == 0x1a && cursor.rest.size == 0);
        if (!is_dropped)
            out = put_character(out, plain_form(code));
        previous = code;
    }
    return text;
}

void ps_text_scrub(char *out, size_t out_size, struct ps_span text)
{
    const char *end = out + out_size - 1;
    for (struct ps_cursor cursor = {.rest = text}; cursor.rest.size > 0;) {
        uint32_t code = 0;
        size_t size = ps_text_character(cursor.rest, &code);
        if ((size_t)(end - out) < PS_MAX(size, 1))
            break;
        bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
        out = put_character(out, size == 0 || is_control ? '?' : code);
        ps_get_bytes(&cursor, PS_MAX(size, 1));
    }
    *out = '\0';
}

char *ps_text_trim(char *text)
{
    text += strspn(text, " \t");
    size_t size = strlen(text);
    while (size > 0 && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    text[size] = '\0';
    return text;
}

bool ps_text_ends_with(const char *text, const char *end)
{
    size_t size = strlen(text), end_size = strlen(end);
    return size >= end_size && strcmp(text + size - end_size, end) == 0;
}

bool ps_text_to_count(const char *text, uint64_t *count)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return errno == 0;
}

/* Returns what follows the decimal number that text starts with, or NULL. */
static const char *read_real(const char *text, double *real)
{
    char *end;
    *real = strtod(text, &end);
    bool is_decimal = (size_t)(end - text) <= strspn(text, "0123456789.eE+-");
    return end > text && is_decimal && isfinite(*real) ? end : NULL;
}

bool ps_text_to_real(const char *text, double *real)
{
    const char *end = read_real(text, real);
    return end && !*end;
}

bool ps_text_to_duration(const char *text, double *duration_ms)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}, {"d", 864e5}};

    if (strcmp(text, "forever") == 0) {
        *duration_ms = INFINITY;
        return true;
    }
    double number;
    const char *unit = read_real(text, &number);
    for (size_t i = 0; unit && number > 0 && i < PS_COUNT_OF(units); i++) {
        if (strcmp(unit + strspn(unit, " "), units[i].name) == 0) {
            *duration_ms = number * units[i].ms;
            return true;
        }
    }
    return false;
}

bool ps_text_to_size(const char *text, uint64_t *size)
{
    static const char letters[] = "KMGTP";
    double number;
    const char *unit = read_real(text, &number);
    if (!unit || number < 0)
        return false;
    unit += strspn(unit, " ");
    const char *letter = *unit ? strchr(letters, toupper((unsigned char)*unit)) : NULL;
    bool is_decimal = letter && strcasecmp(unit + 1, "B") == 0;
    if (letter ? !is_decimal && unit[1] && strcasecmp(unit + 1, "i") != 0 &&
                     strcasecmp(unit + 1, "iB") != 0
               : *unit || number > 0)
        return false;
    number *= letter ? pow(is_decimal ? 1000 : 1024, (double)(letter - letters + 1)) : 1;
    *size = number < 0x1p63 ? (uint64_t)ceil(number) : 0;
    return number < 0x1p63;
}
