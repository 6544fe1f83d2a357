/* Packs the operands of a dense layer's products into the layout that gemm_microkernel.h reads.
 *
 * A packed matrix is a run of panels, each of a few whole vectors of columns and of the whole
 * depth. With bf16, each float holds two neighbours along the depth, so the depth is halved. What
 * lies beyond the matrix in a vector or a pair is 0. */
#pragma once

#include "backend/cpu/kernels/simd.h"

#define ps_pack_panel PS_PER_ISA(ps_pack_panel)
#define ps_pack_panel_transposed PS_PER_ISA(ps_pack_panel_transposed)
#define ps_pack_rows_bf16 PS_PER_ISA(ps_pack_rows_bf16)

/* A part of a row-major matrix of floats. */
struct ps_matrix {
    const float *data;
    size_t rows, columns, step;
};

/* Returns the width of the next panel. Even widths leave no narrow panel, which would be slow. */
static inline size_t ps_panel_width(size_t remaining)
{
    return ps_even_part(ps_divide_up(remaining, PS_LANES), PS_WIDEST) * PS_LANES;
}

static inline size_t ps_packed_depth(size_t depth, bool is_bf16)
{
    return is_bf16 ? ps_divide_up(depth, 2) : depth;
}

/* The rows of `from` are the depth. The panel is as wide as its columns in whole vectors. */
void ps_pack_panel(float *panel, struct ps_matrix from, bool is_bf16);

/* The columns of `from` are the depth. The panel is as wide as its rows in whole vectors. */
void ps_pack_panel_transposed(float *panel, struct ps_matrix from, bool is_bf16);

/* Rounds a left operand, which needs no panels. A row of `to` is whole vectors of pairs. */
void ps_pack_rows_bf16(float *to, struct ps_matrix from);
