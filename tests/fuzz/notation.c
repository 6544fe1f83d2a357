#include "notation.h"

#include "bench.h"
#include "convert/protobuf_write.h"

enum { DEPTH_MAX = 12, FLOATS_MAX = 1 << 10 };

static void put_float(struct ps_buffer *out, float value)
{
    ps_put_bytes(out, &value, sizeof value);
}

static const char *take_word(char word[32], struct ps_cursor *text, const char *letters)
{
    size_t size = 0;
    while (size < 31 && text->rest.size > 0 && *text->rest.data &&
           strchr(letters, *text->rest.data))
        word[size++] = (char)ps_get_u8(text);
    word[size] = '\0';
    return word;
}

static void put_message(struct ps_buffer *out, struct ps_cursor *text, size_t depth);

static void put_sized(struct ps_buffer *out, unsigned field, struct ps_cursor *text, uint8_t mark,
                      size_t depth)
{
    struct ps_buffer value = {0};
    char word[32];
    if (mark == '{' && depth < DEPTH_MAX) {
        put_message(&value, text, depth + 1);
    } else if (mark == '"') {
        struct ps_span bytes = fuzz_cut(&text->rest, "\"");
        ps_put_bytes(&value, bytes.data, bytes.size);
    } else {
        for (size_t i = strtoull(take_word(word, text, "0123456789"), NULL, 10) % FLOATS_MAX; i > 0;
             i--)
            put_float(&value, (float)(i % 5 + 1) / 4);
    }
    ps_protobuf_put_message(out, field, &value, 0);
}

static void put_message(struct ps_buffer *out, struct ps_cursor *text, size_t depth)
{
    while (text->rest.size > 0) {
        char word[32];
        unsigned field = (unsigned)strtoull(take_word(word, text, "0123456789"), NULL, 10);
        uint8_t mark = ps_get_u8(text);
        if (mark == '}' && depth > 0)
            return;
        if (mark == ':') {
            ps_protobuf_put_integer(out, field,
                                    strtoull(take_word(word, text, "-0123456789"), NULL, 10));
        } else if (mark == '=') {
            ps_protobuf_put_float(out, field,
                                  strtof(take_word(word, text, "-.0123456789einfa"), NULL));
        } else if (mark == '{' || mark == '"' || mark == '#') {
            put_sized(out, field, text, mark, depth);
        }
    }
}

void fuzz_put_protobuf(struct ps_buffer *out, struct ps_span text)
{
    put_message(out, &(struct ps_cursor){text}, 0);
}
