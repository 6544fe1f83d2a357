/* Feature extraction: turns a batch's fields into a graph's inputs, which are normalised numbers
 * and the embedding rows that each record looks up.
 *
 * Keys are deduplicated, so that each row is pulled and pushed once for a batch. It belongs to one
 * thread. */
#pragma once

#include "metrics/unknown_keys.h"
#include "schema/feature_spec.h"
#include "schema/schema.h"
#include "tensor/param_layout.h"

struct ps_features;

/* The plan, the schema and the layout are borrowed. The schema numbers the columns. */
PS_MUST_CHECK struct ps_features *ps_features_new(const struct ps_feature_spec *plan,
                                                  const struct ps_schema *schema,
                                                  const struct ps_layout *layout, size_t capacity,
                                                  struct ps_error *err);
void ps_features_free(struct ps_features *features);

/* The result is valid until the next call. */
PS_MUST_CHECK int ps_features_read(struct ps_features *features, const struct ps_batch *batch,
                                   struct ps_feature_batch *result, struct ps_error *err);

/* Writes each table's distinct keys in the last batch, in order of first occurrence and with room
 * for their values and has_row. Tables that look up the same keys get the same pointer to them. A
 * key's frequency counts each value that makes it once, however often that value is looked up. */
void ps_features_list_rows(const struct ps_features *features, struct ps_batch_rows *sets);

/* Adds the last batch's out-of-vocabulary counts to the sums. The sets' has_row must be filled, and
 * is overwritten. */
PS_MUST_CHECK int ps_features_count_unknown(struct ps_features *features,
                                            struct ps_batch_rows *sets,
                                            struct ps_unknown_keys *sums, struct ps_error *err);
