/* The header and the element types of NumPy's .npy format, for the three places that meet it: the
 * NumPy reader, WebDataset samples, and weights in .npz files. */
#pragma once

#include "import/sink/cell.h"

enum { PS_NPY_HEAD_SIZE = 16 << 10 };

struct ps_npy {
    size_t header_size;
    struct ps_shape shape;
    bool is_column_major; /* Fortran's order, where that differs from C's */
    char kind;            /* NumPy's type letter */
    size_t width;         /* of a stored element */
    bool is_big_endian, is_text;
    enum ps_time_kind time; /* of datetime64, which counts in time_scale units, or months */
    enum ps_time_unit time_unit;
    int64_t time_scale;
    bool counts_months;
    enum ps_dtype dtype; /* the narrowest dtype that holds every element */
};

bool ps_npy_has_magic(struct ps_span head);

/* Parses the header from the first bytes of a file of `size` bytes. Fails unless the header
 * declares exactly that size. */
PS_MUST_CHECK int ps_npy_parse(struct ps_npy *npy, struct ps_span head, uint64_t size,
                               struct ps_error *err);

/* Makes a cell of the stored numbers at `in`. The cell borrows `shape` and `buffer`, whose contents
 * are replaced. The cell has npy->dtype, or holds numerals where a u64 is too large for i64. */
PS_MUST_CHECK int ps_npy_convert(const struct ps_npy *npy, const uint8_t *in,
                                 const struct ps_shape *shape, struct ps_buffer *buffer,
                                 struct ps_cell *cell, struct ps_error *err);

/* Appends one stored string: a Unicode string as UTF-8, and a byte string unchanged. */
void ps_npy_put_text(const struct ps_npy *npy, struct ps_buffer *out, const uint8_t *in);
