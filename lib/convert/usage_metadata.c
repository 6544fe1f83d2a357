#include "convert/usage_metadata.h"

static const char digits[] = "0123456789abcdef";

const char *ps_usage_metadata_encode(const struct ps_schema *schema, struct ps_arena *arena,
                                     struct ps_error *err)
{
    bool has_usage = false;
    for (size_t i = 0; i < schema->field_count; i++)
        has_usage |= schema->fields[i].usage != NULL;
    if (!has_usage)
        return "";
    struct ps_buffer buffer = {0};
    ps_schema_put(&buffer, schema);
    struct ps_span bytes = ps_buffer_span(&buffer);
    char *text = NULL;
    if (ps_buffer_check(&buffer, err) == 0)
        text = ps_arena_allocate(arena, 2 * bytes.size + 1, 1, err);
    for (size_t i = 0; text && i < bytes.size; i++) {
        text[2 * i] = digits[bytes.data[i] >> 4];
        text[2 * i + 1] = digits[bytes.data[i] & 15];
    }
    ps_buffer_free(&buffer);
    return text;
}

int ps_usage_metadata_apply(struct ps_schema *schema, struct ps_arena *arena, const char *text,
                            struct ps_error *err)
{
    size_t size = strspn(text, digits) / 2;
    uint8_t *bytes = ps_arena_allocate(arena, size + 1, 1, err);
    if (!bytes)
        return -1;
    for (size_t i = 0; i < 2 * size; i++)
        bytes[i / 2] = (uint8_t)(bytes[i / 2] << 4 | (strchr(digits, text[i]) - digits));
    struct ps_cursor cursor = {{bytes, size}, text[2 * size] != '\0'};
    struct ps_schema exported;
    ps_schema_get(&cursor, arena, &exported);
    if (!ps_cursor_finished(&cursor))
        return ps_fail(err, "its metadata about the fields' usages is malformed");
    for (size_t i = 0; i < schema->field_count; i++) {
        int position = ps_schema_find(&exported, schema->fields[i].name);
        if (position >= 0)
            schema->fields[i].usage = exported.fields[position].usage;
    }
    return 0;
}
