/* Carries the fields' usages in an export's metadata. Weights belong to the buckets that they were
 * trained with, and other data would give other buckets. Results point into the arena. */
#pragma once

#include "schema/schema.h"

/* Gives the schema in hexadecimal, or an empty text if no field has a usage. */
PS_MUST_CHECK const char *ps_usage_metadata_encode(const struct ps_schema *schema,
                                                   struct ps_arena *arena, struct ps_error *err);

/* Gives each field of the schema the usage of its namesake in the text, if it has one there. */
PS_MUST_CHECK int ps_usage_metadata_apply(struct ps_schema *schema, struct ps_arena *arena,
                                          const char *text, struct ps_error *err);
