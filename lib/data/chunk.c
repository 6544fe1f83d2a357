#include "data/chunk.h"

#include <stdlib.h>

void ps_chunk_entry_encode(uint8_t entry[PS_CHUNK_ENTRY_SIZE], const struct ps_section *section)
{
    memcpy(entry, section->meta.data, 4); /* the record count */
    ps_store_integer(entry + 4, section->stored_size, 4);
    ps_store_integer(entry + 8, section->checksum, 8);
    ps_store_integer(entry + 16, section->raw_size, 4);
}

int ps_label_check(const struct ps_field *field, int64_t label, struct ps_error *err)
{
    if (label < 0 || (uint64_t)label >= field->class_count)
        return ps_fail(err, "the %s %jd is out of range: the classes are 0 to %zu", field->name,
                       (intmax_t)label, field->class_count - 1);
    return 0;
}

/* Unshuffles the next `size` bytes to *out, advances *out, and returns where they went. */
static uint8_t *join_next(struct ps_cursor *shuffled, uint8_t **out, size_t size, size_t width)
{
    uint8_t *elements = *out;
    struct ps_span next = ps_get_bytes(shuffled, size);
    ps_bytes_unshuffle(elements, next.data, next.size / width, width);
    *out += next.size;
    return elements;
}

/* Turns sizes into ends, and returns the last. */
static size_t add_up(struct ps_cursor *shuffled, uint8_t *sizes, size_t count, size_t width)
{
    size_t end = 0;
    for (size_t i = 0; i < count && !shuffled->failed; i++) {
        uint32_t size;
        memcpy(&size, sizes + 4 * i, 4);
        end += size;
        ps_cursor_require(shuffled, (size & (width - 1)) == 0 && end <= shuffled->rest.size);
        memcpy(sizes + 4 * i, &(uint32_t){(uint32_t)end}, 4);
    }
    return end;
}

static bool join_columns(struct ps_chunk *chunk, const struct ps_schema *schema, const uint8_t *raw,
                         size_t count)
{
    struct ps_cursor shuffled = {{raw, chunk->size}};
    uint8_t *out = (uint8_t *)(chunk->columns + schema->field_count);
    for (size_t f = 0; f < schema->field_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        struct ps_chunk_column *column = &chunk->columns[f];
        *column = (struct ps_chunk_column){.value_size = ps_field_size(field)};
        size_t size = count * column->value_size, width = ps_dtype_size(field->dtype);
        if (field->form != PS_FORM_ARRAY) {
            uint8_t *ends = join_next(&shuffled, &out, size, 4);
            size = add_up(&shuffled, ends, count, width);
            column->ends = ends;
        }
        column->values = join_next(&shuffled, &out, size, width);
    }
    return ps_cursor_finished(&shuffled);
}

static int check_value(const struct ps_field *field, struct ps_span value, struct ps_error *err)
{
    if (field->role == PS_FIELD_LABEL)
        return ps_label_check(field, (int32_t)ps_load_integer(value.data, 4), err);
    struct ps_cursor texts = {value};
    while (texts.rest.size > 0 && !texts.failed)
        ps_get_span(&texts);
    return texts.failed ? ps_fail_damaged(err, "`%s` is damaged", field->name) : 0;
}

int ps_chunk_decode(struct ps_chunk *chunk, struct ps_decompressor *decompressor,
                    const struct ps_schema *schema, struct ps_span packed, size_t record_count,
                    uint64_t first_record, struct ps_error *err)
{
    size_t size = ps_zstd_content_size(packed);
    chunk->record_count = 0;
    if (ps_zstd_decompress(decompressor, packed, size, err) < 0)
        return -1;
    if (!chunk->columns || size != chunk->size) {
        free(chunk->columns);
        chunk->size = size;
        chunk->columns = malloc(schema->field_count * sizeof *chunk->columns + size);
    }
    if (!chunk->columns)
        return ps_fail(err, "out of memory");
    if (!join_columns(chunk, schema, decompressor->raw.data, record_count))
        return ps_fail_damaged(err, "the chunk from record %ju on is damaged: its sizes disagree",
                               (uintmax_t)first_record);
    for (size_t f = 0; f < schema->field_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        bool has_rules = field->role == PS_FIELD_LABEL || field->form == PS_FORM_TEXTS;
        for (size_t i = 0; has_rules && i < record_count; i++)
            if (check_value(field, ps_chunk_value(chunk, f, i), err) < 0)
                return ps_fail_prefix(err, "record %ju", (uintmax_t)(first_record + i));
    }
    chunk->record_count = record_count;
    return 0;
}

void ps_chunk_free(struct ps_chunk *chunk)
{
    free(chunk->columns);
    *chunk = (struct ps_chunk){0};
}
