/* Encodes a record's cells as the values of the schema's fields, in the pass that writes. */
#pragma once

#include "import/sink/state.h"

/* Chooses each field's fast path. Call once the schema is known. */
void ps_encode_prepare(struct ps_sink *sink);

/* Fills sink->values, which hold until the next record. */
PS_MUST_CHECK int ps_encode_record(struct ps_sink *sink);
