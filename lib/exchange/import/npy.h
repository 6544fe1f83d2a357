/* The header and the element types of NumPy's .npy files. */
#pragma once

#include "tensor/shape.h"

enum { PS_NPY_HEAD_SIZE = 16 << 10 };

struct ps_npy {
    size_t header_size;
    struct ps_shape shape;
    bool is_by_columns; /* Fortran's order, where that differs from C's */
    char kind;          /* NumPy's letter */
    size_t width;       /* of a stored element */
    bool is_big_endian, is_text;
    enum ps_dtype dtype; /* the narrowest of ours that holds it */
};

/* head is the start of a file of that size, which must be just what the header declares. */
PS_MUST_CHECK int ps_npy_parse(struct ps_npy *npy, struct ps_span head, uint64_t size,
                               struct ps_error *err);

/* Turns count stored numbers into npy->dtype. */
PS_MUST_CHECK int ps_npy_convert(const struct ps_npy *npy, uint8_t *out, const uint8_t *in,
                                 size_t count, struct ps_error *err);

/* Adds one stored text as UTF-8, or as the bytes that it is. */
void ps_npy_put_text(const struct ps_npy *npy, struct ps_buffer *out, const uint8_t *in);
