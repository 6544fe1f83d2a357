/* The layout in which the loader caches a chunk: a row for each record, with only the values in use
 * and with embedding keys already hashed.
 *
 * Shuffled records are each far from the last, so a record's few cache lines are much cheaper to
 * fetch than one line for every column. It belongs to one thread. */
#pragma once

#include "data/field_conversion.h"
#include "data/key_columns.h"
#include "data/shard_catalog.h"

/* Where a row has one field's values, or one key column's keys. */
struct ps_record_cell {
    size_t field, stored_field; /* in the wanted schema, and in the catalog's if it is there */
    const struct ps_key_source *source; /* NULL for values */
    size_t key_column;
    size_t offset, size; /* within a row */
    bool is_in_heap;     /* what varies in size is there, and the row has a ps_heap_range */
};

struct ps_heap_range {
    size_t offset, size;
};

/* One chunk. Starts zeroed, and can be filled again. */
struct ps_decoded_records {
    uint8_t *rows; /* [records, row_size]; they lie in `room` */
    struct ps_buffer room, heap;
};

/* What a model needs of the wanted fields. All zero means every field's values, and no keys. */
struct ps_field_needs {
    const struct ps_feature_spec *keys;
    const bool *values; /* by field */
};

/* Starts zeroed. Callers may read all but the scratch space. */
struct ps_record_layout {
    const struct ps_schema *wanted;
    struct ps_record_cell *cells; /* those of a field are adjacent */
    size_t cell_count, key_column_count;
    size_t row_size;
    size_t keys_size; /* a row starts with all its keys that are not in the heap */

    struct ps_column_converter converter;
    struct ps_buffer scratch;
};

/* The schema and the spec are borrowed, and the data must fit. A field that the data cannot supply
 * has no cell. Nor has a key column that would take many times the room of its values; those values
 * then have one. The layout must be closed even after a failure. */
PS_MUST_CHECK int ps_record_layout_open(struct ps_record_layout *layout, struct ps_arena *arena,
                                        const struct ps_catalog *catalog,
                                        const struct ps_schema *wanted, struct ps_field_needs needs,
                                        struct ps_error *err);
void ps_record_layout_close(struct ps_record_layout *layout);

/* Decodes the columns in use of the chunk that the decoder has started. Fields go by name,
 * and those that the chunk lacks are missing. */
PS_MUST_CHECK int ps_decoded_records_fill(struct ps_decoded_records *block,
                                          struct ps_record_layout *layout,
                                          struct ps_chunk_decoder *decoder, struct ps_error *err);
void ps_decoded_records_free(struct ps_decoded_records *block);
