/* Feature hashing: the 64-bit embedding key of each item of a column, as a category or a bucket.
 * pskit-model(5) has the formulas. */
#pragma once

#include "data/column.h"
#include "schema/feature_spec.h"

/* Hashes each of the column's entries once, and writes each item's key. Record r's keys start at
 * keys[r * stride], but those of lists lie end to end. `scratch` starts zeroed, and the caller
 * frees it. For an age that reads a second field, the column and `field` are the ages, as f64. */
PS_MUST_CHECK int ps_item_column_hash(const struct ps_item_column *column,
                                      const struct ps_field *field,
                                      const struct ps_key_source *source, uint64_t *keys,
                                      size_t stride, struct ps_buffer *scratch,
                                      struct ps_error *err);

/* Whether the two give every value the same key. */
bool ps_key_sources_hash_alike(const struct ps_key_source *a, const struct ps_key_source *b);
