/* Decodes the values of a page, in any encoding, a few at a time.
 *
 * A value becomes an item in memory: 4 bytes for a BOOLEAN, an INT32 or a FLOAT, 8 for an INT64 or
 * a DOUBLE, and else a ps_span, after whose end PS_PARQUET_PADDING bytes can be read. */
#pragma once

#include "import/readers/parquet/integer_encodings.h"
#include "import/readers/parquet/pages.h"
#include "import/sink/cell_batch.h"

enum { PS_PARQUET_STEP_MAX = 1024 }; /* values that are decoded at once */

/* Starts zeroed. */
struct ps_parquet_values {
    struct ps_buffer items;
    size_t count;
    struct ps_arena bytes; /* of the spans that point into no page */
    size_t bytes_size;
    bool are_plain; /* they are strings outside lists, known to pass ps_texts_are_plain */

    /* Strings outside lists are u32 indices for as long as they all come from this dictionary. */
    struct ps_vector_dictionary dictionary;
};

/* Starts zeroed but for its first member. */
struct ps_parquet_value_decoder {
    const struct ps_parquet_leaf *leaf;
    struct ps_parquet_values dictionary; /* its spans point into its page */
    struct ps_vector_dictionary strings; /* which strings outside lists turn its items into */
    bool has_dictionary;
    bool checks_strings; /* so that are_plain can be true */

    /* The current page. */
    int32_t encoding;
    struct ps_cursor in;
    uint64_t position; /* in values, where the cursor cannot tell it */
    struct ps_rle_decoder runs;
    struct ps_delta_decoder deltas, prefixes;
    struct ps_buffer previous; /* the last value of DELTA_BYTE_ARRAY */
};

size_t ps_parquet_item_size(const struct ps_parquet_leaf *leaf);

/* Empties the values, and keeps their buffer. */
void ps_parquet_values_clear(struct ps_parquet_values *values);
void ps_parquet_values_free(struct ps_parquet_values *values);

/* Allocates room for the bytes of spans, with the padding. Fails beyond 1 GiB in all. */
PS_MUST_CHECK uint8_t *ps_parquet_values_allocate(struct ps_parquet_values *values, size_t size,
                                                  struct ps_error *err);

/* Takes a page of data or the dictionary, which must outlast the values decoded from it. */
PS_MUST_CHECK int ps_parquet_decoder_start(struct ps_parquet_value_decoder *decoder,
                                           const struct ps_parquet_page *page,
                                           struct ps_error *err);

/* Appends the page's next values, at most PS_PARQUET_STEP_MAX. */
PS_MUST_CHECK int ps_parquet_decoder_read(struct ps_parquet_value_decoder *decoder,
                                          struct ps_parquet_values *out, size_t count,
                                          struct ps_error *err);

void ps_parquet_decoder_free(struct ps_parquet_value_decoder *decoder);
