/* The op cases. Each is a small model, so one list serves every back end and the gradient check. */
#pragma once

#include "tensor/shape.h"

struct op_case {
    char body[512]; /* from x, the input, to x */
    enum ps_dtype dtype;
    struct ps_shape shape; /* of x; there is none if the rank is 0 */
    size_t count;          /* of records */
};

/* The listed cases, and then as many random convolutions, dense layers, networks and formulas
 * as are asked for. */
struct op_case op_case_at(size_t index);
size_t op_listed_count(void);

/* Whether the case has a kink, as ReLU has. Rounding may put an element on the other side of a
 * kink, which changes the gradient. */
bool op_case_has_kinks(const struct op_case *c);
