#include "data/chunk_encoder.h"

#include "data/item_dictionary.h"

#include <stdlib.h>

/* A shuffle's window should hold many chunks, but each column has its own dictionary and entropy
 * tables, which pay only over many records. So chunks grow with the number of fields. */
enum { UNIT_SIZE = 64 << 10, UNIT_RECORDS = 1024, UNIT_FIELDS = 2 };
enum { SIZE_UNITS_MAX = 32, RECORD_UNITS_MAX = 4 };

struct ps_chunk_encoder {
    struct ps_item_column column;
    struct ps_item_dictionary dictionary;
    struct ps_plane_writer writer;
    struct ps_buffer scratch;
};

struct ps_chunk_limits ps_chunk_limits(const struct ps_schema *schema)
{
    size_t unit_count = PS_MAX(schema->field_count / UNIT_FIELDS, 1);
    return (struct ps_chunk_limits){PS_MIN(unit_count, RECORD_UNITS_MAX) * UNIT_RECORDS,
                                    PS_MIN(unit_count, SIZE_UNITS_MAX) * UNIT_SIZE};
}

struct ps_chunk_encoder *ps_chunk_encoder_new(struct ps_error *err)
{
    return ps_allocate(1, sizeof(struct ps_chunk_encoder), err);
}

void ps_chunk_encoder_free(struct ps_chunk_encoder *e)
{
    if (!e)
        return;
    ps_item_column_free(&e->column);
    ps_item_dictionary_free(&e->dictionary);
    ps_plane_writer_free(&e->writer);
    ps_buffer_free(&e->scratch);
    free(e);
}

int ps_chunk_encode(struct ps_chunk_encoder *e, const struct ps_schema *schema,
                    const struct ps_chunk_column *columns, size_t record_count,
                    struct ps_buffer *packed, struct ps_error *err)
{
    uint64_t size = 0;
    for (size_t f = 0; f < schema->field_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        if (ps_item_column_split(&e->column, field, &columns[f], record_count, err) < 0)
            return -1;
        size += ps_item_column_plain_size(&e->column, field);
        if (size > PS_SECTION_SIZE_MAX / 2)
            return ps_fail(err, "a chunk is over the limit of 128 MiB");
        const struct ps_item_column *column =
            ps_item_dictionary_encode(&e->dictionary, field, &e->column, err);
        if (!column ||
            ps_item_column_encode(packed, column, field, &e->writer, &e->scratch, err) < 0)
            return -1;
    }
    return 0;
}
