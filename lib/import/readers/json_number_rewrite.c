#include "import/readers/json_number_rewrite.h"

#include "import/parse/number.h"

enum { LONG_SIZE_MIN = 16 }; /* a shorter integer is below 2^53 */

#define NUL_ESCAPE "\\u0000"

static bool is_in_token(uint8_t byte)
{
    return (byte | 0x20U) - 'a' < 26 || byte - (unsigned)'0' < 10 || byte == '-' || byte == '+' ||
           byte == '.';
}

/* `at` is just after the opening quote. */
static size_t skip_string(struct ps_span text, size_t at, bool *has_nul)
{
    for (; at < text.size && text.data[at] != '"'; at++) {
        if (text.data[at] != '\\')
            continue;
        *has_nul |= PS_STARTS_WITH(ps_string_from(text, at), NUL_ESCAPE);
        at++;
    }
    return at + 1;
}

enum treatment { KEEP, REPLACE, WRAP };

static enum treatment treat(struct ps_span token, struct ps_span *replacement)
{
    struct ps_number number;
    *replacement = token;
    if (PS_STARTS_WITH(token, "NaN") && token.size == 3) {
        *replacement = ps_text_span("null");
        return REPLACE;
    }
    if (token.data[token.size - 1] == 'y')
        return ps_string_is_one_of(token, "Infinity -Infinity") ? WRAP : KEEP;
    const uint8_t *point =
        token.size < LONG_SIZE_MIN ? token.data : memchr(token.data, '.', token.size);
    size_t integer_size = point ? (size_t)(point - token.data) : token.size;
    if (integer_size < LONG_SIZE_MIN || !ps_number_parse_plain(token, &number) ||
        memchr(token.data, 'e', token.size) || memchr(token.data, 'E', token.size))
        return KEEP;
    replacement->size = integer_size;
    if (number.is_exact)
        return point ? REPLACE : KEEP;
    return number.kind == PS_NUMBER_ID ? WRAP : KEEP;
}

bool ps_json_numbers_protect(struct ps_span *text, struct ps_buffer *buffer)
{
    size_t copied = 0;
    bool has_wrapped = false, has_nul = false;
    buffer->size = 0;
    for (size_t at = 0; at < text->size;) {
        size_t start = at++;
        if (text->data[start] == '"')
            at = skip_string(*text, at, &has_nul);
        if (!is_in_token(text->data[start]))
            continue;
        while (at < text->size && is_in_token(text->data[at]))
            at++;
        struct ps_span token = {text->data + start, at - start}, replacement;
        enum treatment treatment = treat(token, &replacement);
        if (treatment == KEEP)
            continue;
        ps_put_bytes(buffer, text->data + copied, start - copied);
        if (treatment == WRAP)
            ps_put_bytes(buffer, "\"" NUL_ESCAPE, strlen("\"" NUL_ESCAPE));
        ps_put_bytes(buffer, replacement.data, replacement.size);
        if (treatment == WRAP)
            ps_put_u8(buffer, '"');
        has_wrapped |= treatment == WRAP;
        copied = at;
    }
    if (copied == 0 || has_nul)
        return false;
    ps_put_bytes(buffer, text->data + copied, text->size - copied);
    *text = ps_buffer_span(buffer);
    return has_wrapped;
}

bool ps_json_numbers_unwrap(struct ps_span *string)
{
    if (string->size == 0 || string->data[0] != 0)
        return false;
    *string = ps_string_from(*string, 1);
    return true;
}
