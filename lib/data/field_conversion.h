/* Reads a column as a wider type, or makes one of missing values for a field that the data lacks.
 * schema/schema_union.h says which conversions there are. A converter belongs to one thread. */
#pragma once

#include "data/chunk.h"
#include "schema/schema_union.h"

/* Starts zeroed. What it gives is valid until its next use, and may borrow from the input. */
struct ps_column_converter {
    struct ps_item_column split, items;
    struct ps_buffer plain;
};

/* The column as the wanted field, which must be readable from the stored one. It fails if a float
 * would round an integer. */
PS_MUST_CHECK const struct ps_item_column *
ps_column_convert_items(struct ps_column_converter *converter, const struct ps_item_column *column,
                        const struct ps_field *stored, const struct ps_field *wanted,
                        struct ps_error *err);

/* For a field that can be missing. */
PS_MUST_CHECK const struct ps_item_column *
ps_column_make_missing(struct ps_column_converter *converter, const struct ps_field *wanted,
                       size_t record_count, struct ps_error *err);

/* Either of the above on a plain column, in place. `stored` is NULL if the data lacks the field. */
PS_MUST_CHECK int ps_column_convert(struct ps_column_converter *converter,
                                    struct ps_chunk_column *column, size_t record_count,
                                    const struct ps_field *stored, const struct ps_field *wanted,
                                    struct ps_error *err);
void ps_column_converter_free(struct ps_column_converter *converter);

/* Starts zeroed but for the wanted schema, which is borrowed. */
struct ps_chunk_converter {
    const struct ps_schema *wanted;
    struct ps_chunk_column *columns; /* by wanted field, for the chunk that was converted last */
    struct ps_column_converter *converters;
    size_t count;
};

/* Gives the chunk's records the wanted fields. The schemas must pass ps_schema_check_readable. The
 * columns borrow from the chunk. */
PS_MUST_CHECK int ps_chunk_convert(struct ps_chunk_converter *converter,
                                   const struct ps_chunk *chunk, const struct ps_schema *stored,
                                   struct ps_error *err);

/* The converter can be used again afterwards. */
void ps_chunk_converter_free(struct ps_chunk_converter *converter);

/* Whether a chunk of the stored schema is already one of the wanted schema, which can read it. */
bool ps_chunk_needs_no_conversion(const struct ps_schema *stored, const struct ps_schema *wanted);
