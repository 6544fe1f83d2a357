/* Decompresses a Parquet page with the library of its codec. */
#pragma once

#include "container/compression.h"

/* What one thread keeps from page to page. Starts zeroed. */
struct ps_parquet_codecs {
    struct ps_decompressor zstd;
    struct inflate_state *inflater;
    struct ps_buffer stored; /* for the caller, to read a page into */
};

/* Fails unless the page gives exactly raw_size bytes. Both sizes are below 2^31. */
PS_MUST_CHECK int ps_parquet_decompress(struct ps_parquet_codecs *codecs, int32_t codec,
                                        struct ps_span stored, uint8_t *raw, size_t raw_size,
                                        struct ps_error *err);

void ps_parquet_codecs_free(struct ps_parquet_codecs *codecs);
