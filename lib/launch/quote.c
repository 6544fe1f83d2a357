#include "launch/quote.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void ps_put_print(struct ps_buffer *buffer, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer->failed |= size < 0;
    if (size < 0)
        return;
    ps_put_bytes(buffer, text, (size_t)size);
    free(text);
}

void ps_put_shell_word(struct ps_buffer *buffer, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789+,-./:=@_";
    /* Only an option's `=` is sure not to make an assignment. */
    if (*word && !word[strspn(word, plain)] && (*word == '-' || !strchr(word, '='))) {
        ps_put_bytes(buffer, word, strlen(word));
        return;
    }
    ps_put_u8(buffer, '\'');
    for (const char *at = word; *at; at++) {
        if (*at == '\'')
            ps_put_bytes(buffer, "'\\''", 4);
        else
            ps_put_bytes(buffer, at, 1);
        /* sbatch refuses a script with CRLF, and no line may pass for one of its directives. */
        if (*at == '\r' || *at == '\n')
            ps_put_bytes(buffer, "''", 2);
    }
    ps_put_u8(buffer, '\'');
}

/* YAML 1.1 breaks lines at U+0085, U+2028 and U+2029 too. */
static bool is_printable_in_yaml(uint32_t code)
{
    return code >= ' ' && (code < 0x7F || code >= 0xA0) && code != 0x2028 && code != 0x2029 &&
           code != 0xFEFF && code != 0xFFFE && code != 0xFFFF;
}

void ps_put_yaml_text(struct ps_buffer *buffer, const char *text, char doubled)
{
    struct ps_cursor cursor = {ps_text_span(text)};
    ps_put_u8(buffer, '"');
    while (cursor.rest.size > 0 && !buffer->failed) {
        uint32_t code = 0;
        struct ps_span character = ps_get_bytes(&cursor, ps_text_code_point(cursor.rest, &code));
        buffer->failed |= character.size == 0;
        if (code == '"' || code == '\\')
            ps_put_u8(buffer, '\\');
        if (code == (uint32_t)doubled)
            ps_put_u8(buffer, code);
        if (is_printable_in_yaml(code))
            ps_put_bytes(buffer, character.data, character.size);
        else if (code == '\n')
            ps_put_bytes(buffer, "\\n", 2);
        else
            ps_put_print(buffer, "\\u%04X", (unsigned)code);
    }
    ps_put_u8(buffer, '"');
}

bool ps_text_is_utf8(const char *text)
{
    struct ps_cursor cursor = {ps_text_span(text)};
    for (uint32_t code; cursor.rest.size > 0;)
        if (ps_get_bytes(&cursor, ps_text_code_point(cursor.rest, &code)).size == 0)
            return false;
    return true;
}
