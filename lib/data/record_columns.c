#include "data/record_columns.h"

static bool varies(const struct ps_chunk_builder *records, size_t f)
{
    return records->schema->fields[f].form != PS_FORM_ARRAY;
}

/* Where a record's value starts among the values of field f. */
static size_t offset_of(const struct ps_chunk_builder *records, size_t f, size_t record)
{
    if (record == 0)
        return 0;
    if (!varies(records, f))
        return record * ps_field_size(&records->schema->fields[f]);
    return ((const uint32_t *)records->columns[f].ends.data)[record - 1];
}

size_t ps_record_columns_size(const struct ps_chunk_builder *records, size_t count)
{
    size_t size = 0;
    for (size_t f = 0; f < records->schema->field_count; f++)
        size += offset_of(records, f, count) + (varies(records, f) ? count * sizeof(uint32_t) : 0);
    return size;
}

int ps_record_columns_set_count(struct ps_chunk_builder *records, size_t count,
                                struct ps_error *err)
{
    records->record_count = count;
    records->size = 0;
    for (size_t f = 0; f < records->schema->field_count; f++) {
        struct ps_column_buffers *column = &records->columns[f];
        if (column->values.failed || column->ends.failed)
            return ps_fail(err, "out of memory");
        column->values.size = offset_of(records, f, count);
        column->ends.size = varies(records, f) ? count * sizeof(uint32_t) : 0;
        records->size += column->values.size + column->ends.size;
    }
    return 0;
}

int ps_record_columns_append(struct ps_chunk_builder *to, const struct ps_chunk_builder *from,
                             size_t first, size_t end, struct ps_error *err)
{
    if (ps_chunk_builder_open(to, err) < 0)
        return -1;
    for (size_t f = 0; f < to->schema->field_count; f++) {
        struct ps_column_buffers *column = &to->columns[f];
        size_t start = offset_of(from, f, first), size = offset_of(from, f, end) - start;
        uint32_t shift = (uint32_t)(column->values.size - start);
        if (size > 0)
            ps_put_bytes(&column->values, from->columns[f].values.data + start, size);
        if (!varies(to, f))
            continue;
        const uint32_t *ends = (const uint32_t *)from->columns[f].ends.data + first;
        uint32_t *moved = (uint32_t *)ps_buffer_extend(&column->ends, (end - first) * sizeof *ends);
        for (size_t i = 0; moved && i < end - first; i++)
            moved[i] = ends[i] + shift;
    }
    return ps_record_columns_set_count(to, to->record_count + end - first, err);
}
