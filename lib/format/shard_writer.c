#include "format/shard_writer.h"

#include "format/chunk.h"

#include <stdlib.h>
#include <string.h>

/* Small, so that a shuffle's window holds many of them. */
enum { CHUNK_SIZE = 64 << 10, CHUNK_RECORDS_MAX = 1024 };

struct ps_shard_writer {
    struct ps_sections sections;
    const struct ps_schema *schema;
    size_t record_size, capacity, count;
    struct ps_buffer index;
    uint8_t *planes;
    uint8_t columns[]; /* laid out for `capacity` records */
};

static int write_meta(struct ps_shard_writer *writer, uint32_t tag, const struct ps_buffer *meta,
                      struct ps_error *err)
{
    struct ps_section section = {tag, .meta = ps_buffer_span(meta)};
    return ps_buffer_check(meta, err) < 0
               ? -1
               : ps_sections_write(&writer->sections, &section, (struct ps_span){0}, err);
}

struct ps_shard_writer *ps_shard_writer_open(const struct ps_file *file,
                                             const struct ps_schema *schema, struct ps_error *err)
{
    size_t record_size = ps_schema_record_size(schema);
    if (record_size > PS_RECORD_SIZE_MAX) {
        ps_error_set(err, PS_ERROR_FAILED, "a record of %zu bytes is over the limit of 64 MiB",
                     record_size);
        return NULL;
    }
    size_t capacity = PS_MIN(ps_divide_up(CHUNK_SIZE, record_size), CHUNK_RECORDS_MAX);
    struct ps_shard_writer *writer =
        ps_allocate(1, sizeof *writer + 2 * capacity * record_size, err);
    if (!writer)
        return NULL;
    *writer = (struct ps_shard_writer){{.file = *file}, schema, record_size, capacity};
    writer->planes = writer->columns + capacity * record_size;

    struct ps_buffer meta = {0};
    ps_put_u32(&meta, PS_SHARD_FORMAT);
    ps_schema_put(&meta, schema);
    int result = write_meta(writer, PS_TAG_SHARD, &meta, err);
    ps_buffer_free(&meta);
    return result == 0 || ps_shard_writer_close(writer, result, err) == 0 ? writer : NULL;
}

static int write_chunk(struct ps_shard_writer *writer, struct ps_error *err)
{
    const uint8_t *column = writer->columns;
    uint8_t *planes = writer->planes;
    for (size_t f = 0; f < writer->schema->field_count; f++) {
        const struct ps_field *field = &writer->schema->fields[f];
        ps_planes_split(planes, column, writer->count * ps_shape_count(&field->shape),
                        ps_dtype_size(field->dtype));
        column += writer->capacity * ps_field_size(field);
        planes += writer->count * ps_field_size(field);
    }
    uint8_t meta[4];
    ps_store_integer(meta, writer->count, sizeof meta);
    struct ps_section section = {PS_TAG_CHUNK, .meta = {meta, sizeof meta}};
    struct ps_span raw = {writer->planes, writer->count * writer->record_size};
    if (ps_sections_write(&writer->sections, &section, raw, err) < 0)
        return -1;
    ps_chunk_entry_put(&writer->index,
                       (struct ps_chunk_entry){(uint32_t)writer->count,
                                               (uint32_t)section.stored_size, section.checksum});
    writer->count = 0;
    if (writer->index.size + 4 > PS_SECTION_SIZE_MAX)
        return ps_fail(err, "%s: a shard is limited to 2^24 chunks; split the data over several",
                       writer->sections.file.name);
    return 0;
}

int ps_shard_writer_add(struct ps_shard_writer *writer, const uint8_t *const *values,
                        struct ps_error *err)
{
    uint8_t *column = writer->columns;
    for (size_t f = 0; f < writer->schema->field_count; f++) {
        size_t size = ps_field_size(&writer->schema->fields[f]);
        memcpy(column + writer->count * size, values[f], size);
        column += writer->capacity * size;
    }
    return ++writer->count == writer->capacity ? write_chunk(writer, err) : 0;
}

int ps_shard_writer_close(struct ps_shard_writer *writer, int result, struct ps_error *err)
{
    if (result == 0 && writer->count > 0)
        result = write_chunk(writer, err);
    if (result == 0) {
        /* The count comes last, where a reader that seeks can find it. */
        ps_put_u32(&writer->index, writer->index.size / PS_CHUNK_ENTRY_SIZE);
        result = write_meta(writer, PS_TAG_INDEX, &writer->index, err);
    }
    ps_sections_free(&writer->sections);
    ps_buffer_free(&writer->index);
    free(writer);
    return result;
}
