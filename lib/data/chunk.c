#include "data/chunk.h"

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

size_t ps_chunk_plain_size(struct ps_span packed)
{
    if (!ps_stored_column_starts(packed))
        return ps_zstd_content_size(packed);
    size_t size = 0;
    struct ps_cursor cursor = {packed};
    while (cursor.rest.size > 0 && ps_cursor_require(&cursor, size <= PS_SECTION_SIZE_MAX))
        size += ps_stored_column_get(&cursor).plain_size;
    return ps_cursor_require(&cursor, size <= PS_SECTION_SIZE_MAX) ? size : 0;
}

/* Makes room for the columns, and returns where their plain_size bytes go. Each column may skip
 * bytes to align its ends. */
static uint8_t *open_chunk(struct ps_chunk *chunk, const struct ps_schema *schema,
                           size_t plain_size, struct ps_error *err)
{
    size_t count = schema->field_count;
    size_t size = count * (sizeof *chunk->columns + sizeof(uint32_t)) + plain_size;
    chunk->columns = ps_room_reserve(&chunk->room, size, 1, err);
    return chunk->columns ? (uint8_t *)(chunk->columns + count) : NULL;
}

static int fail_sizes(const struct ps_chunk_decoder *d, struct ps_error *err)
{
    return ps_fail_damaged(err, "the chunk from record %ju on is damaged: its sizes disagree",
                           (uintmax_t)d->first_record);
}

/* Unshuffles the next `size` bytes to *out, advances *out, and returns where they went. */
static void *unshuffle_next(struct ps_cursor *shuffled, uint8_t **out, size_t size, size_t width)
{
    uint8_t *elements = *out;
    struct ps_span next = ps_get_bytes(shuffled, size);
    ps_bytes_unshuffle(elements, next.data, next.size / width, width);
    *out += ps_round_up(next.size, sizeof(uint32_t));
    return elements;
}

/* Turns sizes into ends, and returns the last. */
static size_t add_up(struct ps_cursor *shuffled, uint32_t *sizes, size_t count, size_t width)
{
    size_t end = 0, low_bits = 0;
    for (size_t i = 0; i < count && !shuffled->failed; i++) {
        low_bits |= sizes[i];
        end += sizes[i];
        sizes[i] = (uint32_t)end;
    }
    ps_cursor_require(shuffled, (low_bits & (width - 1)) == 0);
    return end;
}

/* Before format 4: the plain columns in turn, with sizes for ends, and each array byte-shuffled. */
static int decompress_whole(struct ps_chunk_decoder *d, struct ps_span packed, struct ps_error *err)
{
    size_t plain_size = ps_zstd_content_size(packed), count = d->record_count;
    if (ps_zstd_decompress(&d->decompressor, packed, plain_size, err) < 0)
        return -1;
    struct ps_cursor shuffled = {{d->decompressor.raw.data, plain_size}};
    uint8_t *out = open_chunk(&d->whole, d->schema, plain_size, err);
    if (!out)
        return -1;
    for (size_t f = 0; f < d->schema->field_count; f++) {
        const struct ps_field *field = &d->schema->fields[f];
        struct ps_chunk_column *column = &d->whole.columns[f];
        *column = (struct ps_chunk_column){.value_size = ps_field_size(field)};
        size_t size = count * column->value_size, width = ps_dtype_size(field->dtype);
        if (field->form != PS_FORM_ARRAY) {
            uint32_t *ends = unshuffle_next(&shuffled, &out, size, sizeof *ends);
            size = add_up(&shuffled, ends, count, width);
            column->ends = ends;
        }
        column->values = unshuffle_next(&shuffled, &out, size, width);
    }
    return ps_cursor_finished(&shuffled) ? 0 : fail_sizes(d, err);
}

static int find_columns(struct ps_chunk_decoder *d, struct ps_span packed, struct ps_error *err)
{
    d->stored = ps_room_reserve(&d->room, d->schema->field_count, sizeof *d->stored, err);
    if (!d->stored)
        return -1;
    struct ps_cursor cursor = {packed};
    size_t size = 0;
    for (size_t f = 0; f < d->schema->field_count; f++) {
        d->stored[f] = ps_stored_column_get(&cursor);
        size += d->stored[f].plain_size;
    }
    bool fits =
        size <= PS_SECTION_SIZE_MAX && d->record_count <= size / ps_schema_record_size(d->schema);
    return ps_cursor_finished(&cursor) && fits ? 0 : fail_sizes(d, err);
}

int ps_chunk_decoder_start(struct ps_chunk_decoder *d, const struct ps_schema *schema,
                           struct ps_span packed, size_t record_count, uint64_t first_record,
                           struct ps_error *err)
{
    d->schema = schema;
    d->record_count = record_count;
    d->first_record = first_record;
    d->stored = NULL;
    return ps_stored_column_starts(packed) ? find_columns(d, packed, err)
                                           : decompress_whole(d, packed, err);
}

static int check_labels(const struct ps_chunk_decoder *d, const struct ps_field *field,
                        struct ps_error *err)
{
    const struct ps_item_column *c = &d->column;
    for (size_t r = 0; r < c->record_count; r++) {
        int32_t label;
        memcpy(&label, c->entries + sizeof label * (c->codes ? c->codes[r] : r), sizeof label);
        if (ps_label_check(field, label, err) < 0)
            return ps_fail_prefix(err, "record %ju", (uintmax_t)(d->first_record + r));
    }
    return 0;
}

const struct ps_item_column *ps_chunk_decoder_read(struct ps_chunk_decoder *d, size_t field,
                                                   struct ps_error *err)
{
    const struct ps_field *found = &d->schema->fields[field];
    struct ps_item_column *c = &d->column;
    int result =
        d->stored
            ? ps_item_column_decode(c, &d->stored[field], found, d->record_count, &d->planes, err)
            : ps_item_column_split(c, found, &d->whole.columns[field], d->record_count, err);
    if (result < 0 && err->kind == PS_ERROR_DAMAGED)
        ps_error_prefix(err, "the chunk from record %ju on is damaged, in `%s`",
                        (uintmax_t)d->first_record, found->name);
    if (result == 0 && found->role == PS_FIELD_LABEL)
        result = check_labels(d, found, err);
    return result == 0 ? c : NULL;
}

void ps_chunk_decoder_free(struct ps_chunk_decoder *d)
{
    ps_item_column_free(&d->column);
    ps_buffer_free(&d->room);
    ps_plane_reader_free(&d->planes);
    ps_decompressor_free(&d->decompressor);
    ps_chunk_free(&d->whole);
}

int ps_chunk_decode(struct ps_chunk *chunk, struct ps_chunk_decoder *decoder,
                    const struct ps_schema *schema, struct ps_span packed, size_t record_count,
                    uint64_t first_record, struct ps_error *err)
{
    chunk->record_count = 0;
    if (ps_chunk_decoder_start(decoder, schema, packed, record_count, first_record, err) < 0)
        return -1;
    uint8_t *out = open_chunk(chunk, schema, ps_chunk_plain_size(packed), err);
    if (!out)
        return -1;
    for (size_t f = 0; f < schema->field_count; f++) {
        const struct ps_item_column *column = ps_chunk_decoder_read(decoder, f, err);
        if (!column)
            return -1;
        chunk->columns[f] = ps_item_column_join(column, &schema->fields[f], out);
        out += ps_round_up(ps_item_column_plain_size(column, &schema->fields[f]), sizeof(uint32_t));
    }
    chunk->record_count = record_count;
    return 0;
}

void ps_chunk_free(struct ps_chunk *chunk)
{
    ps_buffer_free(&chunk->room);
    *chunk = (struct ps_chunk){0};
}
