/* One cell on its way into one field. Each function adds the cell's value to the binding's room.
 *
 *     convert.c          records and fields
 *     convert_numbers.c  into arrays and lists of numbers
 *     convert_texts.c    into texts and bytes
 *     convert_images.c   an image's file, into pixels or JPEG */
#pragma once

#include "import/parse/decimal.h"
#include "import/sink/record_sink.h"

struct ps_conversion {
    struct ps_intake *in;
    const struct ps_field *field;
    struct ps_binding *binding;
    struct ps_column *column; /* NULL if the input has not shown it */
    struct ps_error *err;
};

PS_MUST_CHECK int ps_convert_to_numbers(const struct ps_conversion *c, const struct ps_cell *cell);
PS_MUST_CHECK int ps_convert_to_texts(const struct ps_conversion *c, const struct ps_cell *cell);
PS_MUST_CHECK int ps_convert_to_jpeg(const struct ps_conversion *c, struct ps_span file);

/* Decodes the file into a cell of the field's shape, which borrows the intake's image. */
PS_MUST_CHECK int ps_convert_pixels(const struct ps_conversion *c, struct ps_span file,
                                    struct ps_cell *pixels);

/* The quick way, where the mark is settled or the word has none. It leaves long integers alone. */
static inline bool ps_convert_decimal(const struct ps_column *column, struct ps_span word,
                                      double *real)
{
    struct ps_decimal decimal;
    if (!ps_decimal_read(&decimal, word, (uint8_t) "0.,"[column->mark]) ||
        (decimal.digits > PS_EXACT_SUM_INTEGER_MAX && !ps_decimal_has_fraction(decimal)) ||
        !ps_decimal_round(real, decimal.digits, -(int)decimal.scale))
        return false;
    *real *= decimal.is_negative ? -1 : 1;
    return true;
}
