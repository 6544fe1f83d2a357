#include "backend/cpu/kernels/gemm_packing.h"

/* Loads a row's vector from `column` on, with zeros beyond the matrix. */
PS_INLINE ps_vector load(const struct ps_matrix *m, size_t row, size_t column)
{
    if (row >= m->rows || column >= m->columns)
        return (ps_vector){0};
    return ps_simd_load(m->data + row * m->step + column, PS_MIN(m->columns - column, PS_LANES));
}

PS_INLINE ps_vector load_pairs(const struct ps_matrix *m, size_t row, size_t column)
{
    return ps_simd_to_bf16(load(m, row, column), load(m, row, column + PS_LANES));
}

PS_INLINE void pack_panel(float *panel, const struct ps_matrix *from, bool is_bf16)
{
    size_t whole = from->columns / PS_LANES * PS_LANES;
    for (size_t row = 0; row < from->rows; row += is_bf16 ? 2 : 1) {
        const float *first = from->data + row * from->step;
        size_t k = 0;
        if (!is_bf16 || row + 1 < from->rows)
            for (; k < whole; k += PS_LANES, panel += PS_LANES)
                PS_VECTOR(panel) = is_bf16 ? ps_simd_pack_bf16(PS_VECTOR(first + k),
                                                               PS_VECTOR(first + from->step + k))
                                           : PS_VECTOR(first + k);
        for (; k < from->columns; k += PS_LANES, panel += PS_LANES)
            PS_VECTOR(panel) = is_bf16
                                   ? ps_simd_pack_bf16(load(from, row, k), load(from, row + 1, k))
                                   : load(from, row, k);
    }
}

void ps_pack_panel(float *panel, struct ps_matrix from, bool is_bf16)
{
    if (is_bf16)
        pack_panel(panel, &from, true);
    else
        pack_panel(panel, &from, false);
}

/* Each perfect shuffle moves one bit of an element's row number into its lane number. */
PS_INLINE void transpose(ps_vector *square)
{
    PS_FOR_UNROLLED (shuffle, (size_t)__builtin_ctz(PS_LANES)) {
        ps_vector zipped[PS_LANES];
        PS_FOR_UNROLLED (i, PS_LANES)
            zipped[i] = ps_simd_zip(square[i / 2], square[i / 2 + PS_LANES / 2], i % 2);
        PS_FOR_UNROLLED (i, PS_LANES)
            square[i] = zipped[i];
    }
}

/* Takes PS_LANES rows, and PS_LANES of the packed depth from `k` on. */
PS_INLINE void pack_square(float *to, const struct ps_matrix *from, size_t row, size_t k,
                           bool is_bf16)
{
    size_t width = ps_whole_vectors(from->rows), column = is_bf16 ? 2 * k : k;
    size_t count = ps_packed_depth(from->columns, is_bf16) - k;
    ps_vector square[PS_LANES];
    PS_FOR_UNROLLED (i, PS_LANES)
        square[i] = is_bf16 ? load_pairs(from, row + i, column) : load(from, row + i, column);
    transpose(square);
    PS_FOR_UNROLLED (i, PS_LANES)
        if (i < count)
            PS_VECTOR(to + (k + i) * width + row) = square[i];
}

void ps_pack_panel_transposed(float *panel, struct ps_matrix from, bool is_bf16)
{
    for (size_t row = 0; row < from.rows; row += PS_LANES)
        for (size_t k = 0; k < ps_packed_depth(from.columns, is_bf16); k += PS_LANES)
            pack_square(panel, &from, row, k, is_bf16);
}

void ps_pack_rows_bf16(float *to, struct ps_matrix from)
{
    enum { RUN = 2 * PS_LANES };
    for (size_t row = 0; row < from.rows; row++) {
        const float *floats = from.data + row * from.step;
        size_t k = 0;
        for (; k + RUN <= from.columns; k += RUN, to += PS_LANES)
            PS_VECTOR(to) = ps_simd_to_bf16(PS_VECTOR(floats + k), PS_VECTOR_AT(floats + k, 1));
        if (k < from.columns) {
            PS_VECTOR(to) = load_pairs(&from, row, k);
            to += PS_LANES;
        }
    }
}
