/* Encodes a record's cells as the values of the schema's fields, in the pass that writes. */
#pragma once

#include "import/sink/state.h"

/* Chooses each field's fast path. Call once the schema is known. */
PS_MUST_CHECK int ps_encode_prepare(struct ps_sink *sink);

/* Encodes the current cells of the field's columns. The value holds until the field's next. */
PS_MUST_CHECK int ps_encode_field(struct ps_sink *sink, size_t f, struct ps_span *value);

/* Fills sink->values, which hold until the next record. */
PS_MUST_CHECK int ps_encode_record(struct ps_sink *sink);

/* Appends the rows to `records`, a column at a time. Returns 0, or 1 with nothing appended if some
 * row is bad, or -1. */
PS_MUST_CHECK int ps_encode_rows(struct ps_sink *sink, const struct ps_token_rows *rows,
                                 struct ps_chunk_builder *records);
