/* What the encoders of numbers, times, texts and images share. Each appends one cell's value to the
 * buffer of its field's mapping, or fails if the value does not fit the field. */
#pragma once

#include "import/parse/decimal.h"
#include "import/sink/state.h"

struct ps_cell_encoder {
    struct ps_sink *sink;
    const struct ps_field *field;
    struct ps_field_mapping *mapping;
    struct ps_column *column; /* NULL if the input has not shown the column */
    struct ps_error *err;
};

PS_MUST_CHECK int ps_encode_numbers(const struct ps_cell_encoder *e, const struct ps_cell *cell);
PS_MUST_CHECK int ps_encode_times(const struct ps_cell_encoder *e, const struct ps_cell *cell);
PS_MUST_CHECK int ps_encode_texts(const struct ps_cell_encoder *e, const struct ps_cell *cell);
PS_MUST_CHECK int ps_encode_jpeg(const struct ps_cell_encoder *e, struct ps_span file);

/* Gives the mapping its format of times. Under --like, --time replaces the field's. */
PS_MUST_CHECK int ps_encode_prepare_times(struct ps_sink *sink, struct ps_field *field,
                                          struct ps_field_mapping *mapping);

struct ps_time_spelling {
    char text[1024];
};

/* Spells a format's own date or timestamp for a text field. */
PS_MUST_CHECK int ps_encode_spell_time(const struct ps_cell_encoder *e, int64_t time,
                                       enum ps_time_kind kind, struct ps_time_spelling *out);

/* Decodes an image file into the sink's image, with the field's shape. */
PS_MUST_CHECK int ps_encode_pixels(const struct ps_cell_encoder *e, struct ps_span file);

/* The fast path for a float, where the decimal mark is known or the token has none. It refuses
 * integers that a double may round. */
static inline bool ps_encode_decimal(const struct ps_column *column, struct ps_span token,
                                     double *f64)
{
    struct ps_decimal decimal;
    return ps_decimal_read(&decimal, token, (uint8_t) "0.,"[column->mark]) &&
           (decimal.digits <= PS_F64_INTEGER_MAX || ps_decimal_has_fraction(decimal)) &&
           ps_decimal_to_f64(decimal, f64);
}
