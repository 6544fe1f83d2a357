/* Detects replayed input: whether a file of shards repeats records that a stream has already had.
 *
 * It compares the stream's last few records, however either is cut into chunks. */
#pragma once

#include "data/stream_spool.h"

enum ps_overlap {
    PS_OVERLAP_NO_RECORDS, /* the file has none */
    PS_OVERLAP_NONE,
    PS_OVERLAP_POSSIBLE, /* it has the stream's last records, but perhaps by chance or with more */
    PS_OVERLAP_AT_END,   /* the file ends as the stream does */
};

/* Reads a regular file from its current position, and seeks back there. */
enum ps_overlap ps_overlap_find(const struct ps_file *file, struct ps_spool *spool,
                                const struct ps_schema *schema);
