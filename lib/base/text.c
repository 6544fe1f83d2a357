#include "base/text.h"

#include "base/charset_decoder.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unicode/utf8.h>

int ps_texts_add(struct ps_texts *texts, struct ps_arena *arena, const char *text,
                 struct ps_error *err)
{
    return PS_ARENA_APPEND(arena, texts->items, texts->count, text, err);
}

bool ps_texts_has(const struct ps_texts *texts, const char *text)
{
    for (size_t i = 0; i < texts->count; i++)
        if (strcmp(texts->items[i], text) == 0)
            return true;
    return false;
}

void ps_texts_put(struct ps_buffer *buffer, struct ps_texts texts)
{
    ps_put_u32(buffer, texts.count);
    for (size_t i = 0; i < texts.count; i++)
        ps_put_text(buffer, texts.items[i]);
}

struct ps_texts ps_texts_get(struct ps_cursor *cursor, struct ps_arena *arena)
{
    struct ps_texts texts;
    texts.items = ps_get_array(cursor, arena, &texts.count, sizeof *texts.items, 4);
    for (size_t i = 0; i < texts.count; i++)
        texts.items[i] = ps_get_text(cursor, arena);
    return texts;
}

size_t ps_text_code_point(struct ps_span bytes, uint32_t *code)
{
    int32_t size = 0;
    UChar32 decoded;
    U8_NEXT(bytes.data, size, (int32_t)PS_MIN(bytes.size, U8_MAX_LENGTH), decoded);
    if (decoded < 0)
        return 0;
    *code = (uint32_t)decoded;
    return (size_t)size;
}

/* The characters that word processors insert, each with what the user typed. */
static const struct {
    const char *typeset, *typed;
} plain_forms[] = {{"\u00a0", " "},  {"\u202f", " "}, {"\u201c", "\""},
                   {"\u201d", "\""}, {"\u2212", "-"}, {"\u200b", ""}};

static void make_plain(char *text)
{
    for (size_t i = 0; i < PS_COUNT_OF(plain_forms); i++) {
        const char *typeset = plain_forms[i].typeset, *typed = plain_forms[i].typed;
        char *out = text;
        for (const char *in = text; *in;) {
            if (strncmp(in, typeset, strlen(typeset)) == 0) {
                in += strlen(typeset);
                out = mempcpy(out, typed, strlen(typed));
            } else {
                *out++ = *in++;
            }
        }
        *out = '\0';
    }
}

size_t ps_text_line_count(struct ps_span text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '\n';
    return count;
}

static int decode_all(struct ps_charset_decoder *decoder, struct ps_buffer *text,
                      struct ps_span bytes, struct ps_error *err)
{
    do {
        uint8_t piece[4096];
        ps_put_bytes(text, piece,
                     ps_charset_decoder_run(decoder, piece, sizeof piece, &bytes, true));
    } while (bytes.size > 0 && !ps_charset_decoder_error(decoder));
    if (ps_buffer_check(text, err) < 0)
        return -1;
    if (ps_charset_decoder_error(decoder))
        return ps_fail(err, "line %zu %s; save the file as UTF-8, or convert it with iconv",
                       ps_text_line_count(ps_buffer_span(text)) + 1,
                       ps_charset_decoder_error(decoder));
    if (text->size > 0 && text->data[text->size - 1] == PS_DOS_EOF)
        text->size--;
    return 0;
}

char *ps_text_decode(struct ps_arena *arena, struct ps_span bytes, struct ps_error *err)
{
    struct ps_charset_decoder *decoder = ps_charset_decoder_new(bytes, NULL, false, err);
    struct ps_buffer decoded = {0};
    char *text = NULL;
    if (decoder && decode_all(decoder, &decoded, bytes, err) == 0)
        text = ps_arena_copy(arena, decoded.data, decoded.size, err);
    if (text)
        make_plain(text);
    ps_buffer_free(&decoded);
    ps_charset_decoder_free(decoder);
    return text;
}

void ps_text_sanitize(char *out, size_t out_size, struct ps_span text)
{
    const char *end = out + out_size - 1;
    for (struct ps_cursor cursor = {.rest = text}; cursor.rest.size > 0;) {
        uint32_t code = 0;
        size_t size = ps_text_code_point(cursor.rest, &code);
        if ((size_t)(end - out) < PS_MAX(size, 1))
            break;
        struct ps_span character = ps_get_bytes(&cursor, PS_MAX(size, 1));
        if (size == 0 || code < 0x20 || (code >= 0x7f && code < 0xa0))
            *out++ = '?';
        else
            out = mempcpy(out, character.data, size);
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

bool ps_text_to_u64(const char *text, uint64_t *count)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return errno == 0;
}

/* Returns what follows the decimal number that text starts with, or NULL. */
static const char *parse_decimal(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    bool is_decimal = (size_t)(end - text) <= strspn(text, "0123456789.eE+-");
    return end > text && is_decimal && isfinite(*number) ? end : NULL;
}

bool ps_text_to_double(const char *text, double *number)
{
    const char *end = parse_decimal(text, number);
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
    const char *unit = parse_decimal(text, &number);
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
    const char *unit = parse_decimal(text, &number);
    if (!unit || number < 0)
        return false;
    unit += strspn(unit, " ");
    *size = 0;
    if (!*unit)
        return number == 0;
    const char *letter = strchr(letters, toupper((unsigned char)*unit)), *suffix = unit + 1;
    bool is_decimal = strcasecmp(suffix, "B") == 0;
    bool is_binary = !*suffix || strcasecmp(suffix, "i") == 0 || strcasecmp(suffix, "iB") == 0;
    if (!letter || (!is_decimal && !is_binary))
        return false;
    number *= pow(is_decimal ? 1000 : 1024, (double)(letter - letters + 1));
    *size = number < 0x1p63 ? (uint64_t)ceil(number) : 0;
    return number < 0x1p63;
}
