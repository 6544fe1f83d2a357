#include "data/stream_conversion.h"

#include "data/shard_reader.h"

/* A stream may go on for ever, and bring ever new names. */
enum { WARNINGS_MAX = 2 * PS_FIELDS_MAX };

/* Warns of each field of `schema` that `other` lacks. */
static int warn_of_fields(struct ps_stream_converter *c, const struct ps_schema *schema,
                          const struct ps_schema *other, const char *change, struct ps_error *err)
{
    for (size_t f = 0; f < schema->field_count && c->warned_fields.count < WARNINGS_MAX; f++) {
        const char *name = schema->fields[f].name;
        if (ps_schema_find_near(other, name, f) >= 0 ||
            ps_dictionary_find(&c->warned_fields, ps_text_span(name)) >= 0)
            continue;
        if (ps_dictionary_add(&c->warned_fields, ps_text_span(name), err) < 0)
            return -1;
        ps_log_printf(c->log, PS_LOG_WARNING, "the stream's field `%s` %s", name, change);
    }
    return 0;
}

int ps_stream_converter_begin_shard(struct ps_stream_converter *c, struct ps_sections *sections,
                                    struct ps_error *err)
{
    c->converts = false;
    ps_arena_free(&c->arena);
    if (ps_shard_read_schema(sections, &c->arena, &c->stored, err) < 0)
        return -1;
    if (ps_schema_check_readable(&c->stored, c->schema, err) < 0 ||
        ps_schema_check_some_input(&c->stored, c->schema, err) < 0)
        return ps_fail_prefix(err, "%s disagrees with the stream's start", sections->file.name);
    c->converts = !ps_chunk_needs_no_conversion(&c->stored, c->schema);
    if (warn_of_fields(c, c->schema, &c->stored, "is not in a later shard, and reads as missing",
                       err) < 0)
        return -1;
    return warn_of_fields(c, &c->stored, c->schema,
                          "is new, and is left out; a new job with --init learns from it", err);
}

static uint64_t column_size(const struct ps_chunk_column *column, size_t record_count)
{
    return record_count * column->value_size +
           (column->ends ? ps_start_of(column->ends, record_count) : 0);
}

int ps_stream_convert(struct ps_stream_converter *c, struct ps_span *packed, size_t record_count,
                      struct ps_error *err)
{
    if (!c->converts || record_count == 0)
        return 0;
    if (record_count > PS_SECTION_SIZE_MAX / 2 / ps_schema_record_size(c->schema))
        return ps_fail(err, "with the stream's fields, a chunk is over the limit of 128 MiB");
    if (!c->encoder)
        c->encoder = ps_chunk_encoder_new(err);
    c->columns.wanted = c->schema;
    if (!c->encoder ||
        ps_chunk_decode(&c->chunk, &c->decoder, &c->stored, *packed, record_count, 0, err) < 0 ||
        ps_chunk_convert(&c->columns, &c->chunk, &c->stored, err) < 0)
        return -1;
    uint64_t size = 0;
    for (size_t f = 0; f < c->schema->field_count; f++)
        size += column_size(&c->columns.columns[f], record_count);
    if (size > PS_SECTION_SIZE_MAX / 2)
        return ps_fail(err, "with the stream's fields, a chunk is over the limit of 128 MiB");
    c->packed.size = 0;
    if (ps_chunk_encode(c->encoder, c->schema, c->columns.columns, record_count, &c->packed, err) <
        0)
        return -1;
    *packed = ps_buffer_span(&c->packed);
    return 0;
}

void ps_stream_converter_free(struct ps_stream_converter *c)
{
    ps_arena_free(&c->arena);
    ps_dictionary_free(&c->warned_fields);
    ps_chunk_decoder_free(&c->decoder);
    ps_chunk_free(&c->chunk);
    ps_chunk_converter_free(&c->columns);
    ps_chunk_encoder_free(c->encoder);
    ps_buffer_free(&c->packed);
}
