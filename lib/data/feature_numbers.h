/* Turns a batch's numeric fields into a graph's normalised floats. */
#pragma once

#include "schema/feature_spec.h"
#include "schema/schema.h"

/* ln(1 + n) for the small whole numbers that counts mostly are. Starts zeroed, is filled on first
 * use, and belongs to one thread. */
struct ps_log1p_table {
    double values[1024];
    bool is_filled;
};

/* out is [batch->count, input->count]. The schema numbers the batch's columns. */
PS_MUST_CHECK int ps_feature_numbers_read(float *out, const struct ps_numeric_input *input,
                                          const struct ps_schema *schema,
                                          const struct ps_batch *batch,
                                          struct ps_log1p_table *table, struct ps_error *err);
