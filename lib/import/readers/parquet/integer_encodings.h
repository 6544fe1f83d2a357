/* Decoders for Parquet's two encodings of integers in few bits: the hybrid of runs and bit packing,
 * and DELTA_BINARY_PACKED.
 *
 * Both give any number of values at a time and allocate nothing, as a few bytes may stand for
 * billions of values. They borrow their bytes, which PS_PARQUET_PADDING more must follow. A decoder
 * whose bytes are malformed or too few returns false. */
#pragma once

#include "base/bytes.h"

/* Starts zeroed but for its first two members. */
struct ps_rle_decoder {
    struct ps_cursor in;
    unsigned width; /* at most 32 */

    /* The current run. */
    uint64_t left_count;
    const uint8_t *packed; /* NULL if the run repeats `value` */
    uint64_t bit;
    uint32_t value;
};

PS_MUST_CHECK bool ps_rle_decode(struct ps_rle_decoder *decoder, uint32_t *out, size_t count);

/* Skips the next `count` values if they are one run of that value. Returns whether it has. */
bool ps_rle_skip_run(struct ps_rle_decoder *decoder, uint32_t value, size_t count);

struct ps_delta_decoder {
    struct ps_cursor in;
    uint64_t miniblock_count, miniblock_length; /* of a block; in values */
    uint64_t delta_count;                       /* in the miniblocks after the current one */
    uint64_t value;                             /* the last one given, or else the first */
    bool has_first;                             /* which is yet to be given */

    /* The current block and miniblock. */
    uint64_t delta_min;
    struct ps_span widths; /* of the miniblocks to come */
    const uint8_t *packed;
    uint64_t bit, left_count;
    unsigned width;
};

/* Returns the bytes that follow the encoded values. */
struct ps_span ps_delta_open(struct ps_delta_decoder *decoder, struct ps_span bytes);

/* Values wrap around, so the low half of each is right for a column of 32 bits. */
PS_MUST_CHECK bool ps_delta_decode(struct ps_delta_decoder *decoder, uint64_t *out, size_t count);
