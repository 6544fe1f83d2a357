/* Encodes the rows of a table, such as predictions or embeddings, as CSV or JSON Lines, or packs
 * them for a Parquet file. Rows are encoded where they are computed, and eval/row_writer.h then
 * only has to join them. Nothing here does I/O. */
#pragma once

#include "parquet/writer.h"
#include "schema/schema.h"

#define PS_ROW_FORMATS "csv|json|parquet"
enum ps_row_format { PS_ROWS_CSV, PS_ROWS_JSON, PS_ROWS_PARQUET };

/* A packed value is a u32 size and its bytes, or this in place of the size. */
#define PS_PACKED_NULL UINT32_MAX

/* Starts zeroed but for the format, and lives in an arena. CSV has no list columns. */
struct ps_row_schema {
    enum ps_row_format format;
    struct ps_parquet_column *columns;
    struct ps_span *openings; /* by column: the text before its value */
    size_t count;
};

/* Borrows the name. */
PS_MUST_CHECK int ps_row_schema_add(struct ps_row_schema *schema, struct ps_arena *arena,
                                    const char *name, enum ps_parquet_type type,
                                    struct ps_error *err);

/* The type of a column that holds a field's items. */
enum ps_parquet_type ps_row_item_type(const struct ps_field *field);

/* Starts zeroed but for its first two members. A failed allocation shows in `out`. */
struct ps_row_encoder {
    const struct ps_row_schema *schema;
    struct ps_buffer *out;
    size_t column;
    size_t list_start; /* in `out`, while a list is open; else 0 */
};

/* Only CSV has one. */
void ps_row_put_header(struct ps_row_encoder *encoder);

/* Each gives the next column's value, which must be of its type. The last column ends the row. */
void ps_row_put_count(struct ps_row_encoder *encoder, uint64_t count);
void ps_row_put_text(struct ps_row_encoder *encoder, struct ps_span text);
void ps_row_put_item(struct ps_row_encoder *encoder, const struct ps_field *field,
                     struct ps_span item);

/* Likewise, but between the two calls below it adds a number to the list. */
void ps_row_put_number(struct ps_row_encoder *encoder, double number);
void ps_row_begin_list(struct ps_row_encoder *encoder);
void ps_row_end_list(struct ps_row_encoder *encoder);
