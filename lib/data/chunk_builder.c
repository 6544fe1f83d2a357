#include "data/chunk_builder.h"

#include <stdlib.h>

/* A column does not keep room beyond this, or each could come to hold the largest value. */
enum { KEPT_SIZE_MAX = 1 << 20 };

int ps_chunk_builder_add(struct ps_chunk_builder *builder, const struct ps_span *values,
                         struct ps_error *err)
{
    const struct ps_schema *schema = builder->schema;
    if (!builder->columns)
        builder->columns = ps_allocate(schema->field_count, sizeof *builder->columns, err);
    if (!builder->columns)
        return -1;
    size_t size = 0;
    for (size_t f = 0; f < schema->field_count; f++) {
        struct ps_column_buffers *column = &builder->columns[f];
        if (schema->fields[f].form != PS_FORM_ARRAY) {
            ps_put_bytes_fast(&column->sizes, &(uint32_t){(uint32_t)values[f].size}, 4);
            size += 4;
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

static void move_shuffled(struct ps_buffer *shuffled, struct ps_buffer *column, size_t width)
{
    shuffled->failed |= column->failed;
    uint8_t *room = ps_buffer_extend(shuffled, column->size);
    if (room && column->size > 0)
        ps_bytes_shuffle(room, column->data, column->size / width, width);
    column->size = 0;
    if (column->capacity > KEPT_SIZE_MAX)
        ps_buffer_free(column);
}

int ps_chunk_builder_finish(struct ps_chunk_builder *builder, struct ps_error *err)
{
    builder->shuffled.size = builder->record_count = builder->size = 0;
    for (size_t f = 0; f < builder->schema->field_count; f++) {
        move_shuffled(&builder->shuffled, &builder->columns[f].sizes, 4);
        move_shuffled(&builder->shuffled, &builder->columns[f].values,
                      ps_dtype_size(builder->schema->fields[f].dtype));
    }
    return ps_buffer_check(&builder->shuffled, err);
}

void ps_chunk_builder_free(struct ps_chunk_builder *builder)
{
    for (size_t f = 0; builder->columns && f < builder->schema->field_count; f++) {
        ps_buffer_free(&builder->columns[f].sizes);
        ps_buffer_free(&builder->columns[f].values);
    }
    free(builder->columns);
    ps_buffer_free(&builder->shuffled);
    *builder = (struct ps_chunk_builder){builder->schema};
}
