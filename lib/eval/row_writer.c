#include "eval/row_writer.h"

#include <stdlib.h>

int ps_row_writer_open(struct ps_row_writer *r, const struct ps_file *file,
                       const struct ps_row_schema *schema, struct ps_error *err)
{
    *r = (struct ps_row_writer){file, schema};
    if (schema->format != PS_ROWS_PARQUET)
        return 0;
    r->values = ps_allocate(schema->count, sizeof *r->values, err);
    if (r->values)
        r->parquet = ps_parquet_writer_open(file, schema->columns, schema->count, err);
    return r->parquet ? 0 : -1;
}

int ps_row_writer_write(struct ps_row_writer *r, struct ps_span bytes, struct ps_error *err)
{
    if (!r->parquet)
        return ps_file_write(r->file, bytes.data, bytes.size, err);
    for (struct ps_cursor cursor = {.rest = bytes}; cursor.rest.size > 0;) {
        for (size_t i = 0; i < r->schema->count; i++) {
            uint32_t size = ps_get_u32(&cursor);
            r->values[i] = (struct ps_parquet_value){.is_null = size == PS_PACKED_NULL};
            if (size != PS_PACKED_NULL &&
                ps_cursor_require(&cursor,
                                  ps_parquet_type_has_size(r->schema->columns[i].type, size)))
                r->values[i].bytes = ps_get_bytes(&cursor, size);
        }
        if (cursor.failed)
            return ps_fail(err, "a worker's row is malformed");
        if (ps_parquet_writer_add(r->parquet, r->values, err) < 0)
            return -1;
    }
    return 0;
}

int ps_row_writer_close(struct ps_row_writer *r, int result, struct ps_error *err)
{
    if (r->parquet)
        result = ps_parquet_writer_close(r->parquet, result, err);
    free(r->values);
    *r = (struct ps_row_writer){0};
    return result;
}
