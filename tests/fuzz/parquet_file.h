/* Parquet as lines of text, so that a mutation within a page or the schema meets sound sizes,
 * offsets, compression and checksums. Numbers that a line leaves out are 0.
 *
 *     ROWS CODEC MORE-GROUPS ROOT'S-CHILDREN          first; further groups repeat the same pages
 *     e NAME REPETITION TYPE SIZE CONVERTED LOGICAL PARAMETER
 *     p PAGE-TYPE VALUES ENCODING REPETITIONS-SIZE DEFINITIONS-SIZE|BYTES
 *
 * An `e` is a schema element. With the type -1 it is a group of SIZE children. Its converted type
 * is one more than the format's, and the parameter is a scale, a unit or a sign. A `p` is a page of
 * the leaf before it. */
#pragma once

#include "base/bytes.h"

typedef void fuzz_compress(struct ps_buffer *out, struct ps_span in, int codec);

void fuzz_put_parquet(struct ps_buffer *out, struct ps_span text, fuzz_compress *compress);
