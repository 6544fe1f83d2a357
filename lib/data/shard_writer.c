#include "data/shard_writer.h"

#include "data/chunk_builder.h"

#include <stdlib.h>

struct ps_shard_writer {
    struct ps_sections sections;
    struct ps_chunk_builder builder;
    struct ps_chunk_encoder *encoder;
    struct ps_chunk_limits limits;
    struct ps_buffer packed, index;
};

static int write_meta(struct ps_shard_writer *writer, uint32_t tag, const struct ps_buffer *meta,
                      struct ps_error *err)
{
    struct ps_section section = {tag, .meta = ps_buffer_span(meta)};
    if (ps_buffer_check(meta, err) < 0)
        return -1;
    return ps_sections_write(&writer->sections, &section, (struct ps_span){0}, err);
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
    struct ps_shard_writer *writer = ps_allocate(1, sizeof *writer, err);
    if (!writer)
        return NULL;
    *writer = (struct ps_shard_writer){
        .sections.file = *file, .builder.schema = schema, .limits = ps_chunk_limits(schema)};

    struct ps_buffer meta = {0};
    ps_put_u32(&meta, PS_SHARD_FORMAT);
    ps_schema_put(&meta, schema);
    writer->encoder = ps_chunk_encoder_new(err);
    int result = writer->encoder ? write_meta(writer, PS_TAG_SHARD, &meta, err) : -1;
    ps_buffer_free(&meta);
    return result == 0 || ps_shard_writer_close(writer, result, err) == 0 ? writer : NULL;
}

static int write_chunk(struct ps_shard_writer *writer, struct ps_span packed, size_t record_count,
                       struct ps_error *err)
{
    uint8_t count[4], entry[PS_CHUNK_ENTRY_SIZE];
    ps_store_integer(count, record_count, sizeof count);
    struct ps_section section = {PS_TAG_CHUNK, .meta = {count, sizeof count}, .packed = packed,
                                 .raw_size = ps_chunk_plain_size(packed)};
    if (ps_sections_write_packed(&writer->sections, &section, err) < 0)
        return -1;
    ps_chunk_entry_encode(entry, &section);
    ps_put_bytes(&writer->index, entry, sizeof entry);
    if (writer->index.size + 4 > PS_SECTION_SIZE_MAX)
        return ps_fail(err,
                       "%s: a shard's index is limited to 256 MiB; split the data over several",
                       writer->sections.file.name);
    return 0;
}

static int flush(struct ps_shard_writer *writer, struct ps_error *err)
{
    size_t record_count = writer->builder.record_count;
    if (record_count == 0)
        return 0;
    writer->packed.size = 0;
    if (ps_chunk_builder_finish(&writer->builder, writer->encoder, &writer->packed, err) < 0)
        return -1;
    return write_chunk(writer, ps_buffer_span(&writer->packed), record_count, err);
}

int ps_shard_writer_append(struct ps_shard_writer *writer, struct ps_span packed,
                           size_t record_count, struct ps_error *err)
{
    return flush(writer, err) < 0 ? -1 : write_chunk(writer, packed, record_count, err);
}

int ps_shard_writer_add(struct ps_shard_writer *writer, const struct ps_span *values,
                        struct ps_error *err)
{
    struct ps_chunk_builder *builder = &writer->builder;
    if (ps_chunk_builder_add(builder, values, err) < 0)
        return -1;
    bool is_full = builder->size >= writer->limits.size ||
                   builder->record_count == writer->limits.record_count;
    return is_full ? flush(writer, err) : 0;
}

int ps_shard_writer_close(struct ps_shard_writer *writer, int result, struct ps_error *err)
{
    if (result == 0)
        result = flush(writer, err);
    if (result == 0) {
        /* The count comes last, where a reader that seeks can find it. */
        ps_put_u32(&writer->index, writer->index.size / PS_CHUNK_ENTRY_SIZE);
        result = write_meta(writer, PS_TAG_INDEX, &writer->index, err);
    }
    ps_sections_free(&writer->sections);
    ps_buffer_free(&writer->packed);
    ps_buffer_free(&writer->index);
    ps_chunk_builder_free(&writer->builder);
    ps_chunk_encoder_free(writer->encoder);
    free(writer);
    return result;
}
