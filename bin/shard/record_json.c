/* The JSON of ps-shard dump. Records are printed straight from their bytes, without a JSON tree. */
#include "commands.h"

#include "base/text.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>

static void print_text(struct ps_span text)
{
    putchar_unlocked('"');
    for (struct ps_cursor cursor = {text}; cursor.rest.size > 0;) {
        uint32_t code = 0;
        size_t size = ps_text_code_point(cursor.rest, &code);
        const uint8_t *bytes = ps_get_bytes(&cursor, PS_MAX(size, 1)).data;
        if (size == 0 || code < ' ' || (code >= 0x7f && code < 0xa0))
            printf("\\u%04x", size ? code : 0xfffd);
        else if (code == '"' || code == '\\')
            printf("\\%c", code);
        else
            fwrite_unlocked(bytes, 1, size, stdout);
    }
    putchar_unlocked('"');
}

static void print_base64(struct ps_span bytes)
{
    enum { BLOCK_SIZE = 3 << 10, VARIANT = sodium_base64_VARIANT_ORIGINAL };
    char text[sodium_base64_ENCODED_LEN(BLOCK_SIZE, VARIANT)];
    putchar('"');
    for (size_t at = 0; at < bytes.size; at += BLOCK_SIZE)
        fputs(sodium_bin2base64(text, sizeof text, bytes.data + at,
                                PS_MIN(bytes.size - at, BLOCK_SIZE), VARIANT),
              stdout);
    putchar('"');
}

struct shard_number_text shard_number_text(enum ps_dtype dtype, const uint8_t *values, size_t index)
{
    double number = ps_dtype_read(dtype, values, index);
    struct shard_number_text out = {"null"};
    if (isfinite(number) && ps_dtype_is_integer(dtype))
        snprintf(out.text, sizeof out.text, "%jd", (intmax_t)ps_integer_read(dtype, values, index));
    for (int digits = dtype == PS_F32 ? 6 : 15;
         isfinite(number) && !ps_dtype_is_integer(dtype) && digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, number);
        if (number == (dtype == PS_F32 ? (float)strtod(out.text, NULL) : strtod(out.text, NULL)))
            break;
    }
    return out;
}

/* Prints the elements from *index on as nested lists. */
static void print_array(enum ps_dtype dtype, const struct ps_shape *shape, const uint8_t *values,
                        size_t axis, size_t *index)
{
    if (axis == shape->rank) {
        fputs_unlocked(shard_number_text(dtype, values, (*index)++).text, stdout);
        return;
    }
    putchar_unlocked('[');
    for (size_t i = 0; i < shape->sizes[axis]; i++) {
        fputs_unlocked(i ? "," : "", stdout);
        print_array(dtype, shape, values, axis + 1, index);
    }
    putchar_unlocked(']');
}

static void print_times(const struct ps_field *field, struct ps_span value)
{
    fputs_unlocked(field->form == PS_FORM_LIST ? "[" : "", stdout);
    for (size_t at = 0; at < value.size; at += sizeof(int64_t)) {
        int64_t time = (int64_t)ps_load_integer(value.data + at, sizeof time);
        fputs_unlocked(at ? "," : "", stdout);
        if (time == PS_MISSING_I64)
            fputs_unlocked("null", stdout);
        else
            printf("\"%s\"", ps_time_text(time, field->time).text);
    }
    fputs_unlocked(field->form == PS_FORM_LIST ? "]" : "", stdout);
}

static void print_value(const struct ps_field *field, struct ps_span value)
{
    if (field->time) {
        print_times(field, value);
    } else if (field->form == PS_FORM_ARRAY || field->form == PS_FORM_LIST) {
        struct ps_shape list = {1, {value.size / ps_dtype_size(field->dtype)}};
        print_array(field->dtype, field->form == PS_FORM_LIST ? &list : &field->shape, value.data,
                    0, &(size_t){0});
    } else if (field->form == PS_FORM_TEXTS) {
        putchar('[');
        for (struct ps_cursor texts = {value}; texts.rest.size > 0;) {
            fputs(texts.rest.size < value.size ? "," : "", stdout);
            print_text(ps_get_span(&texts));
        }
        putchar(']');
    } else if (value.size == 0) {
        fputs("null", stdout);
    } else if (field->form == PS_FORM_TEXT) {
        print_text(value);
    } else {
        print_base64(value);
    }
}

void shard_print_record(const struct ps_schema *schema, const struct ps_span *values)
{
    for (size_t f = 0; f < schema->field_count; f++) {
        fputs(f ? ", " : "{", stdout);
        print_text(ps_text_span(schema->fields[f].name));
        fputs(": ", stdout);
        print_value(&schema->fields[f], values[f]);
    }
    puts("}");
}
