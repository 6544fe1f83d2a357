/* Builds the shard's schema from the column statistics and the options: which columns become
 * fields, in which order, and of which types. */
#pragma once

#include "import/sink/state.h"

/* Call between the two passes. Fills sink->schema and sink->mappings. */
PS_MUST_CHECK int ps_schema_from_stats(struct ps_sink *sink);
