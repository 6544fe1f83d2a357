/* The header and the element types of NumPy's .npy files. */
#pragma once

#include "import/sink/cell.h"

enum { PS_NPY_HEAD_SIZE = 16 << 10 };

struct ps_npy {
    size_t header_size;
    struct ps_shape shape;
    bool is_column_major; /* Fortran's order, where that differs from C's */
    char kind;            /* NumPy's letter */
    size_t width;         /* of a stored element */
    bool is_big_endian, is_text;
    enum ps_dtype dtype; /* the narrowest of ours that holds it */
};

/* head is the start of a file of that size, which must be just what the header declares. */
PS_MUST_CHECK int ps_npy_parse(struct ps_npy *npy, struct ps_span head, uint64_t size,
                               struct ps_error *err);

/* Makes a cell of stored numbers that have that shape. It borrows the shape, and `room`, whose
 * contents it replaces. It has npy->dtype, or numerals where a u64 is too large for that. */
PS_MUST_CHECK int ps_npy_convert(const struct ps_npy *npy, const uint8_t *in,
                                 const struct ps_shape *shape, struct ps_buffer *room,
                                 struct ps_cell *cell, struct ps_error *err);

/* Adds one stored text as UTF-8, or as the bytes that it is. */
void ps_npy_put_text(const struct ps_npy *npy, struct ps_buffer *out, const uint8_t *in);
