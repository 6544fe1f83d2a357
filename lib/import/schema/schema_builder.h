/* Builds the shard's schema from the column statistics and the options: which columns become
 * fields, in which order, and of which types. */
#pragma once

#include "import/sink/state.h"

/* Call between the two passes. Fills sink->schema and sink->mappings. */
PS_MUST_CHECK int ps_schema_from_stats(struct ps_sink *sink);

/* Likewise, but only of the columns that --like does not know, of which there may be none. */
PS_MUST_CHECK int ps_schema_of_new_columns(struct ps_sink *sink);
