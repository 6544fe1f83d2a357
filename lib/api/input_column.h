/* One input of a predictor: a caller's column of values, validated and then cut into batches. */
#pragma once

#include "data/field_conversion.h"
#include "schema/time_format.h"

/* Starts zeroed but for `wanted`, which is borrowed, and `column`. */
struct ps_input_column {
    const struct ps_field *wanted; /* by the model */
    const struct ps_field *given;  /* the same, or pixels that stand in for JPEG files */
    struct ps_values values;
    struct ps_time_format time_format; /* for texts that stand in for dates or timestamps */
    uint8_t *column;                   /* of one batch */

    struct ps_column_converter converter;
    struct ps_buffer ends, offsets;
};

/* Borrows the values. It fails unless they are `count` valid records of the field `given`. */
PS_MUST_CHECK int ps_input_column_set(struct ps_input_column *input, const struct ps_field *given,
                                      struct ps_values values, size_t count, struct ps_error *err);

/* Likewise for the values of a shard's field, which may be of a narrower type than the wanted one.
 * If `stored` is NULL, every value is missing. */
PS_MUST_CHECK int ps_input_column_set_stored(struct ps_input_column *input,
                                             const struct ps_field *stored, struct ps_values values,
                                             size_t count, struct ps_error *err);
void ps_input_column_free(struct ps_input_column *input);

/* Fills `column` with count of the borrowed records, from `first` on. */
void ps_input_column_fill(const struct ps_input_column *input, size_t first, size_t count);
