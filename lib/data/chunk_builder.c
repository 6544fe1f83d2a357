#include "data/chunk_builder.h"

#include <stdlib.h>

/* A column does not keep room beyond this, or each could come to hold the largest value. */
enum { KEPT_SIZE_MAX = 1 << 20 };

int ps_chunk_builder_open(struct ps_chunk_builder *builder, struct ps_error *err)
{
    if (!builder->columns)
        builder->columns = ps_allocate(builder->schema->field_count, sizeof *builder->columns, err);
    return builder->columns ? 0 : -1;
}

int ps_chunk_builder_add(struct ps_chunk_builder *builder, const struct ps_span *values,
                         struct ps_error *err)
{
    const struct ps_schema *schema = builder->schema;
    if (ps_chunk_builder_open(builder, err) < 0)
        return -1;
    size_t size = 0;
    for (size_t f = 0; f < schema->field_count; f++) {
        struct ps_column_buffers *column = &builder->columns[f];
        if (schema->fields[f].form != PS_FORM_ARRAY) {
            uint32_t end = (uint32_t)(column->values.size + values[f].size);
            ps_put_bytes_fast(&column->ends, &end, sizeof end);
            size += sizeof end;
        }
        size += values[f].size;
        if (size > PS_RECORD_SIZE_MAX)
            return ps_fail(err, "a record is over the limit of 64 MiB");
        ps_put_bytes_fast(&column->values, values[f].data, values[f].size);
    }
    builder->record_count++;
    builder->size += size;
    return 0;
}

struct ps_chunk_column ps_chunk_builder_column(const struct ps_chunk_builder *builder, size_t field)
{
    const struct ps_column_buffers *column = &builder->columns[field];
    return (struct ps_chunk_column){.values = column->values.data ? column->values.data
                                                                  : (const uint8_t *)"",
                                    .ends = (const void *)column->ends.data,
                                    .value_size = ps_field_size(&builder->schema->fields[field])};
}

static int view_columns(const struct ps_chunk_builder *builder, struct ps_chunk_column *views,
                        struct ps_error *err)
{
    for (size_t f = 0; f < builder->schema->field_count; f++) {
        const struct ps_column_buffers *column = &builder->columns[f];
        if (ps_buffer_check(&column->ends, err) < 0 || ps_buffer_check(&column->values, err) < 0)
            return -1;
        views[f] = ps_chunk_builder_column(builder, f);
    }
    return 0;
}

int ps_chunk_builder_finish(struct ps_chunk_builder *builder, struct ps_chunk_encoder *encoder,
                            struct ps_buffer *packed, struct ps_error *err)
{
    struct ps_chunk_column *views = ps_allocate(builder->schema->field_count, sizeof *views, err);
    int result = views ? view_columns(builder, views, err) : -1;
    if (result == 0)
        result =
            ps_chunk_encode(encoder, builder->schema, views, builder->record_count, packed, err);
    free(views);
    builder->record_count = builder->size = 0;
    for (size_t f = 0; f < builder->schema->field_count; f++) {
        struct ps_column_buffers *column = &builder->columns[f];
        column->ends.size = column->values.size = 0;
        if (column->values.capacity > KEPT_SIZE_MAX)
            ps_buffer_free(&column->values);
    }
    return result;
}

void ps_chunk_builder_free(struct ps_chunk_builder *builder)
{
    for (size_t f = 0; builder->columns && f < builder->schema->field_count; f++) {
        ps_buffer_free(&builder->columns[f].ends);
        ps_buffer_free(&builder->columns[f].values);
    }
    free(builder->columns);
    *builder = (struct ps_chunk_builder){builder->schema};
}
