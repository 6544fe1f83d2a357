/* The register-tiled matrix product of dense layers, for any shape, in fp32 or bf16.
 *
 * Each element is one sum in order of depth, so the bits depend on no tile, panel or task. */
#pragma once

#include "backend/cpu/kernels/gemm_packing.h"

#define ps_product_run PS_PER_ISA(ps_product_run)

enum { PS_PRODUCT_ROWS_MAX = PS_SUB_BATCH_MAX };

/* result [rows, columns] = epilogue(left [rows, depth] * right [depth, columns]). Steps are in
 * floats. With bf16, each float of both operands is a pair, and `depth` counts pairs. */
struct ps_product {
    const float *left, *right;
    float *result;
    size_t rows, columns, depth;
    size_t left_row_step, left_depth_step;
    size_t right_step; /* 0 if `right` is packed, as it must be for bf16 */
    size_t result_step;
    bool is_bf16;
    bool accumulates; /* the sums go on from what the result holds */
    struct ps_dense_epilogue epilogue;
    struct ps_cpu_prefetch *prefetch;
};

void ps_product_run(const struct ps_product *product);
