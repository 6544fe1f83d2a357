/* A batch's fields as a graph takes them: numbers, and the rows that each record looks up. It
 * belongs to one thread. */
#pragma once

#include "metrics/unknown_keys.h"
#include "schema/feature_spec.h"
#include "schema/schema.h"
#include "tensor/layout.h"

struct ps_features;

/* All is borrowed. The schema numbers the columns. */
PS_MUST_CHECK struct ps_features *ps_features_new(const struct ps_feature_plan *plan,
                                                  const struct ps_schema *schema,
                                                  const struct ps_layout *layout, size_t capacity,
                                                  struct ps_error *err);
void ps_features_free(struct ps_features *features);

/* The result holds until the next call. */
PS_MUST_CHECK int ps_features_read(struct ps_features *features, const struct ps_batch *batch,
                                   struct ps_feature_batch *result, struct ps_error *err);

/* Writes each table's distinct keys in the last batch, in order of first sighting and with room
 * for their values and has_row. Tables that look up the same keys get the same pointer to them. A
 * key has one sighting for each value that makes it, however often that value is looked up. */
void ps_features_list_rows(const struct ps_features *features, struct ps_row_set *sets);

/* Adds the last batch's values to the sums, once the sets' has_row is filled, which it spoils. */
PS_MUST_CHECK int ps_features_count_unknown(struct ps_features *features, struct ps_row_set *sets,
                                            struct ps_unknown_keys *sums, struct ps_error *err);
