#include "format/chunk.h"

void ps_chunk_entry_put(struct ps_buffer *buffer, struct ps_chunk_entry entry)
{
    ps_put_u32(buffer, entry.record_count);
    ps_put_u32(buffer, entry.stored_size);
    ps_put_u64(buffer, entry.checksum);
}

int ps_label_check(const struct ps_field *field, int64_t label, struct ps_error *err)
{
    if (label < 0 || (uint64_t)label >= field->class_count)
        return ps_fail(err, "the %s %jd is out of range: the classes are 0 to %zu", field->name,
                       (intmax_t)label, field->class_count - 1);
    return 0;
}

int ps_chunk_decode(uint8_t *columns, struct ps_unpacker *unpacker, const struct ps_schema *schema,
                    struct ps_span packed, size_t record_count, uint64_t first_record,
                    struct ps_error *err)
{
    const uint8_t *planes =
        ps_unpack(unpacker, packed, record_count * ps_schema_record_size(schema), err);
    if (!planes)
        return -1;
    for (size_t f = 0; f < schema->field_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        ps_planes_join(columns, planes, record_count * ps_shape_count(&field->shape),
                       ps_dtype_size(field->dtype));
        for (size_t i = 0; field->role == PS_FIELD_LABEL && i < record_count; i++)
            if (ps_label_check(field, (int64_t)ps_dtype_read(PS_I32, columns, i), err) < 0)
                return ps_fail_within(err, "record %ju", (uintmax_t)(first_record + i));
        columns += record_count * ps_field_size(field);
        planes += record_count * ps_field_size(field);
    }
    return 0;
}

void ps_chunk_record(const uint8_t **values, const uint8_t *columns, const struct ps_schema *schema,
                     size_t record_count, size_t record)
{
    for (size_t f = 0; f < schema->field_count; f++) {
        size_t size = ps_field_size(&schema->fields[f]);
        values[f] = columns + record * size;
        columns += record_count * size;
    }
}
