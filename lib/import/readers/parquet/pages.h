/* Reads the pages of one column chunk from the file, one at a time: checks each page's CRC,
 * decompresses it, and finds its levels and its values. Any one thread may use a reader. */
#pragma once

#include "import/readers/parquet/codecs.h"
#include "import/readers/parquet/footer.h"

/* So many bytes after a page can be read, which lets the decoders load whole words. */
enum { PS_PARQUET_PADDING = 16 };

struct ps_parquet_page {
    bool is_dictionary, is_skipped;
    size_t value_count; /* with nulls */
    int32_t encoding;
    struct ps_span repetitions, definitions, values; /* in the reader's `raw` */
};

/* Starts zeroed but for its first four members. The owner frees `raw`, and may take it away. */
struct ps_parquet_pages {
    const struct ps_file *file;
    const struct ps_parquet_leaf *leaf;
    bool skips_indices;           /* so pages that index the dictionary are skipped */
    struct ps_parquet_chunk rest; /* what has not been read */
    uint64_t offset;              /* of the last page, for messages */
    struct ps_buffer raw;
};

/* Reads the next page, or skips it if it holds nothing for us. Fails if the chunk has none left. */
PS_MUST_CHECK int ps_parquet_pages_next(struct ps_parquet_pages *pages,
                                        struct ps_parquet_codecs *codecs,
                                        struct ps_parquet_page *page, struct ps_error *err);
