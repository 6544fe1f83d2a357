/* Reads whole rows of one leaf, as levels and physical values, across its pages.
 *
 * A reader holds one page and the chunk's dictionary, so its memory does not depend on the size of
 * a row group. Any one thread may use a reader; readers of other leaves share nothing with it. */
#pragma once

#include "import/readers/parquet/values.h"

/* Some rows of a leaf. An entry is a value, a null or an empty list. Starts zeroed. */
struct ps_parquet_rows {
    size_t entry_count;
    struct ps_buffer repetitions, definitions; /* a byte for each entry; the first only in lists */
    struct ps_parquet_values values;           /* of the entries that have one */
    struct ps_buffer retired; /* the struct ps_buffer of each page or dictionary that ended here */
};

/* Starts zeroed. */
struct ps_parquet_column_reader {
    struct ps_parquet_pages pages;
    struct ps_parquet_value_decoder decoder;
    struct ps_buffer dictionary_page;
    uint64_t row_count; /* left in the chunk */

    /* The current page. A row ends where the next begins, so repetition levels are read ahead. */
    size_t entry_count;
    struct ps_rle_decoder repetitions, definitions;
    uint8_t ahead[PS_PARQUET_STEP_MAX];
    size_t ahead_start, ahead_end;
};

/* Starts a chunk. The file and the leaf are borrowed. */
void ps_parquet_column_start(struct ps_parquet_column_reader *reader, const struct ps_file *file,
                             const struct ps_parquet_leaf *leaf, struct ps_parquet_chunk chunk,
                             uint64_t row_count);

/* Replaces `rows` with the chunk's next rows. Spans point into a page or the dictionary. The rows
 * in which one of those ends take it over, so earlier rows last until those are replaced. */
PS_MUST_CHECK int ps_parquet_column_read(struct ps_parquet_column_reader *reader,
                                         struct ps_parquet_codecs *codecs, size_t row_count,
                                         struct ps_parquet_rows *rows, struct ps_error *err);

/* Leaves out the rest of the chunk. `rows` becomes empty, and counts as the chunk's last. */
PS_MUST_CHECK int ps_parquet_column_skip(struct ps_parquet_column_reader *reader,
                                         struct ps_parquet_rows *rows, struct ps_error *err);

/* Whether all strings of a chunk pass ps_texts_are_plain. It reads none of the pages that only
 * index the dictionary. Any failure gives false, and is left for a reader to report. */
bool ps_parquet_chunk_is_plain(const struct ps_file *file, const struct ps_parquet_leaf *leaf,
                               struct ps_parquet_chunk chunk, struct ps_parquet_codecs *codecs);

void ps_parquet_column_free(struct ps_parquet_column_reader *reader);
void ps_parquet_rows_free(struct ps_parquet_rows *rows);
