/* The Thrift structs of a file that parquet/writer.h writes. Each function appends to `out`. */
#pragma once

#include "parquet/writer.h"

struct ps_parquet_written_column {
    const char *name;
    enum ps_parquet_type type;
    bool is_binary; /* a string was not UTF-8 */

    /* Of its chunk in the current row group. Nulls count as values, and sizes include headers. */
    uint64_t offset, value_count, raw_size, stored_size;
};

void ps_parquet_put_page_header(struct ps_buffer *out, size_t value_count, size_t raw_size,
                                struct ps_span stored);

void ps_parquet_put_row_group(struct ps_buffer *out,
                              const struct ps_parquet_written_column *columns, size_t column_count,
                              uint64_t row_count);

struct ps_parquet_written_groups {
    struct ps_buffer structs; /* from ps_parquet_put_row_group */
    uint64_t count, row_count;
};

/* All that follows the last row group. */
void ps_parquet_put_footer(struct ps_buffer *out, const struct ps_parquet_written_column *columns,
                           size_t column_count, const struct ps_parquet_written_groups *groups);
