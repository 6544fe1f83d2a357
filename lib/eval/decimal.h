/* Numbers as decimal text, the same as printf gives but several times quicker, as printf takes
 * longer for a prediction than a click model does. */
#pragma once

#include "base/bytes.h"

/* As "%ju". */
void ps_put_decimal_count(struct ps_buffer *out, uint64_t count);

/* As "%.9g". Nine digits tell any two floats apart. */
void ps_put_decimal_number(struct ps_buffer *out, double number);
