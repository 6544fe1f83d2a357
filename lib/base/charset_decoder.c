#include "base/charset_decoder.h"

#include <stdio.h>
#include <stdlib.h>
#include <unicode/ucnv.h>

enum {
    PIVOT_COUNT = 1024,
    GROWTH_MAX = 8, /* UTF-8 bytes for one input byte; no character is split between calls */
    ASCII_STRIDE = 512,
};

struct ps_charset_decoder {
    UConverter *source, *utf8;
    UChar pivot[PIVOT_COUNT], *pivot_start, *pivot_end;
    const char *encoding;
    bool is_utf8, follows_cr;
    char error[96];
};

static const char *bom_encoding(struct ps_span head)
{
    UErrorCode status = U_ZERO_ERROR;
    return ucnv_detectUnicodeSignature((const char *)head.data, (int32_t)PS_MIN(head.size, 8), NULL,
                                       &status);
}

bool ps_charset_has_bom(struct ps_span head)
{
    return bom_encoding(head) != NULL;
}

struct ps_charset_decoder *ps_charset_decoder_new(struct ps_span head, const char *encoding,
                                                  bool is_lenient, struct ps_error *err)
{
    struct ps_charset_decoder *d = ps_allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    d->encoding = bom_encoding(head);
    if (!d->encoding)
        d->encoding = encoding ? encoding : "UTF-8";
    d->pivot_start = d->pivot_end = d->pivot;
    UErrorCode status = U_ZERO_ERROR;
    d->source = ucnv_open(d->encoding, &status);
    d->utf8 = ucnv_open("UTF-8", &status);
    if (!is_lenient)
        ucnv_setToUCallBack(d->source, UCNV_TO_U_CALLBACK_STOP, NULL, NULL, NULL, &status);
    if (U_SUCCESS(status)) {
        d->is_utf8 = ucnv_getType(d->source) == UCNV_UTF8;
        return d;
    }
    if (status == U_MEMORY_ALLOCATION_ERROR)
        ps_error_set(err, PS_ERROR_FAILED, "out of memory");
    else
        ps_error_set(err, PS_ERROR_USAGE, "there is no encoding `%s`; `uconv -l` lists them",
                     d->encoding);
    ps_charset_decoder_free(d);
    return NULL;
}

void ps_charset_decoder_free(struct ps_charset_decoder *d)
{
    if (!d)
        return;
    ucnv_close(d->source);
    ucnv_close(d->utf8);
    free(d);
}

/* Files that were joined with cat have a BOM each. */
static size_t drop_boms(uint8_t *text, size_t size)
{
    uint8_t *end = text + size, *out = memchr(text, 0xef, size);
    if (!out)
        return size;
    for (const uint8_t *at = out; at < end;) {
        if (end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0)
            at += 3;
        else
            *out++ = *at++;
    }
    return (size_t)(out - text);
}

static size_t unify_line_ends(struct ps_charset_decoder *d, uint8_t *text, size_t size)
{
    uint8_t *out = text, *end = text + size;
    for (uint8_t *at = text; at < end;) {
        if (d->follows_cr && *at == '\n')
            at++;
        uint8_t *stop = memchr(at, '\r', (size_t)(end - at));
        size_t run = (size_t)((stop ? stop : end) - at);
        out = (uint8_t *)memmove(out, at, run) + run;
        d->follows_cr = stop != NULL;
        at += run;
        if (stop) {
            *out++ = '\n';
            at++;
        }
    }
    return (size_t)(out - text);
}

/* The size of the whole strides at the start of the text that are ASCII without a NUL. */
PS_FOR_EACH_ISA static size_t measure_ascii(const uint8_t *text, size_t size)
{
    size_t at = 0;
    for (; size - at >= ASCII_STRIDE; at += ASCII_STRIDE) {
        uint8_t bits = 0;
        for (size_t i = 0; i < ASCII_STRIDE; i++)
            bits |= text[at + i] | (uint8_t)(text[at + i] - 1);
        if (bits & 0x80)
            break;
    }
    return at;
}

size_t ps_charset_decoder_run_in_place(struct ps_charset_decoder *d, uint8_t *text, size_t *size)
{
    UErrorCode status = U_ZERO_ERROR;
    bool is_between_characters =
        d->pivot_start == d->pivot_end && ucnv_toUCountPending(d->source, &status) == 0;
    size_t taken =
        d->is_utf8 && is_between_characters && !*d->error ? measure_ascii(text, *size) : 0;
    *size = unify_line_ends(d, text, taken);
    return taken;
}

size_t ps_charset_decoder_run(struct ps_charset_decoder *d, uint8_t *out, size_t capacity,
                              struct ps_span *in, bool is_last)
{
    if (*d->error)
        return 0;
    size_t given = PS_MIN(in->size, capacity / GROWTH_MAX - GROWTH_MAX);
    const char *start = given ? (const char *)in->data : "", *from = start;
    char *to = (char *)out;
    UErrorCode status = U_ZERO_ERROR;
    ucnv_convertEx(d->utf8, d->source, &to, to + capacity, &from, from + given, d->pivot,
                   &d->pivot_start, &d->pivot_end, d->pivot + PIVOT_COUNT, false,
                   (UBool)(is_last && given == in->size), &status);
    *in = (struct ps_span){(const uint8_t *)from, in->size - (size_t)(from - start)};
    size_t size = (size_t)(to - (char *)out), text_size = strnlen((const char *)out, size);
    if (text_size < size)
        snprintf(d->error, sizeof d->error, "has a NUL, so it is not text in %s", d->encoding);
    else if (U_FAILURE(status))
        snprintf(d->error, sizeof d->error, "is not %s", d->encoding);
    return unify_line_ends(d, out, drop_boms(out, text_size));
}

const char *ps_charset_decoder_error(const struct ps_charset_decoder *d)
{
    return *d->error ? d->error : NULL;
}
