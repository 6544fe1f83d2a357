/* The metadata at the end of a Parquet file: its schema, and where each row group's columns lie.
 *
 * Opening checks all of the metadata against the file's size, so a truncated file gives no record.
 * Row groups stay in their stored form, and are parsed again one at a time. */
#pragma once

#include "import/readers/parquet/schema.h"
#include "os/file.h"

/* One leaf's pages in one row group. Nulls and empty lists count as values. */
struct ps_parquet_chunk {
    uint64_t start, end; /* in the file */
    uint64_t value_count, raw_size;
    int32_t codec;
};

/* Starts zeroed, and must be freed. */
struct ps_parquet_footer {
    struct ps_arena arena;
    struct ps_parquet_schema schema;
    uint64_t data_end;      /* where the metadata starts */
    uint64_t unpacked_size; /* of all pages, or a byte for each value if that is more */

    struct ps_cursor groups; /* not yet read */
    size_t group_count;

    /* The current row group. */
    uint64_t row_count;
    struct ps_parquet_chunk *chunks; /* [schema.leaf_count] */
};

PS_MUST_CHECK int ps_parquet_footer_read(struct ps_parquet_footer *footer,
                                         const struct ps_file *file, struct ps_error *err);

/* Moves to the next row group that has rows. Returns false after the last. */
bool ps_parquet_footer_next_group(struct ps_parquet_footer *footer);

void ps_parquet_footer_free(struct ps_parquet_footer *footer);
