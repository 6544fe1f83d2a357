/* A value as the input has it, before it has a field's type. It borrows its bytes. */
#pragma once

#include "tensor/shape.h"

enum ps_cell_kind {
    PS_CELL_ABSENT,
    PS_CELL_TOKEN,   /* of a table: a number, a boolean, a list, a text or a spelling of missing */
    PS_CELL_STRING,  /* a text, a file, or other bytes */
    PS_CELL_STRINGS, /* as in PS_FORM_TEXTS */
    PS_CELL_NUMBERS, /* of the cell's dtype */
    /* Laid out as strings, for numbers that may fit no one dtype. Each has a decimal point or none,
     * or is a boolean, or is empty. */
    PS_CELL_NUMERALS,
};

struct ps_cell {
    enum ps_cell_kind kind;
    enum ps_dtype dtype;
    struct ps_span bytes;
    const struct ps_shape *shape; /* of numbers or numerals, if the format gives one */
    bool is_boolean;              /* its numbers stand for false and true */
};
