/* A dense layer, or either of its gradients, as one matrix product for a BLAS library. */
#pragma once

#include "graph/graph.h"

/* A row-major matrix with `step` floats a row, perhaps read as its transpose. */
struct ps_gemm_operand {
    const float *data;
    size_t step;
    bool is_transposed;
};

/* out [rows, columns] = left [rows, depth] * right [depth, columns] */
struct ps_gemm {
    struct ps_gemm_operand left, right;
    float *out;
    size_t rows, columns, depth;
};

/* `in` has the addresses of the node's two inputs. The products are y = x w, dx = dy w' and dw = x'
 * dy. */
static inline struct ps_gemm ps_gemm_of(const struct ps_node *node, const float *const *in,
                                        float *out, size_t record_count)
{
    size_t ins = ps_extent_count(node->attributes.in), outs = node->attributes.out.channels;
    if (node->op == PS_OP_DENSE)
        return (struct ps_gemm){{in[0], ins}, {in[1], outs}, out, record_count, outs, ins};
    if (node->op == PS_OP_DENSE_GRADIENT)
        return (struct ps_gemm){{in[0], outs}, {in[1], outs, true}, out, record_count, ins, outs};
    return (struct ps_gemm){{in[1], ins, true}, {in[0], outs}, out, ins, outs, record_count};
}
