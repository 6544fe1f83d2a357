/* One input of a predictor: a caller's column of values, validated and then cut into batches. */
#pragma once

#include "schema/schema.h"
#include "schema/time_format.h"

/* Starts zeroed but for `wanted`, which is borrowed, and `column`. */
struct ps_input_column {
    const struct ps_field *wanted; /* by the model */
    const struct ps_field *given;  /* the same, or pixels that stand in for JPEG files */
    struct ps_values values;
    struct ps_time_format time_format; /* for texts that stand in for dates or timestamps */
    uint8_t *column;                   /* of one batch */
};

/* Borrows the values. It fails unless they are `count` valid records of the field `given`. */
PS_MUST_CHECK int ps_input_column_set(struct ps_input_column *input, const struct ps_field *given,
                                      struct ps_values values, size_t count, struct ps_error *err);

/* Fills `column` with count of the borrowed records, from `first` on. */
void ps_input_column_fill(const struct ps_input_column *input, size_t first, size_t count);
