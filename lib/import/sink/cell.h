/* One value as a reader found it, before the schema gives it a type. A cell borrows its bytes. */
#pragma once

#include "schema/timestamp.h"
#include "tensor/shape.h"

enum ps_cell_kind {
    PS_CELL_ABSENT,
    PS_CELL_TOKEN,   /* untyped, as in CSV: a number, boolean, list, text or missing value */
    PS_CELL_STRING,  /* a text, a file, or other bytes */
    PS_CELL_STRINGS, /* as in PS_FORM_TEXTS */
    PS_CELL_NUMBERS, /* of the cell's dtype */
    /* Numbers as text, laid out as PS_CELL_STRINGS, for values that may fit no single dtype. Each
     * has a decimal point or no mark, or is a boolean, or is empty. */
    PS_CELL_NUMERALS,
};

struct ps_cell {
    enum ps_cell_kind kind;
    enum ps_dtype dtype;
    struct ps_span bytes;
    const struct ps_shape *shape; /* of numbers or numerals, if the format gives one */
    bool is_boolean;              /* the numbers stand for false and true */
    enum ps_time_kind time;       /* the numbers are i64 dates or timestamps */
};

static inline struct ps_cell ps_cell_of_bytes(enum ps_cell_kind kind, struct ps_span bytes)
{
    return (struct ps_cell){.kind = kind, .bytes = bytes};
}

/* The shape may be NULL. */
static inline struct ps_cell ps_cell_of_numbers(enum ps_dtype dtype, struct ps_span bytes,
                                                const struct ps_shape *shape)
{
    return (struct ps_cell){
        .kind = PS_CELL_NUMBERS, .dtype = dtype, .bytes = bytes, .shape = shape};
}
