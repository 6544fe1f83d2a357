/* CPU kernels for dense layers and their gradients, in fp32 or bf16.
 *
 * y and dx take a sub-batch at a time through weights that are packed once a batch. The weight
 * gradient packs x and dy into its stash while they are in cache. Each of its tasks then takes one
 * block of the weights through all those records, so no group needs sums of its own. */
#include "backend/cpu/kernels/dispatch.h"
#include "backend/cpu/kernels/gemm_microkernel.h"
#include "backend/cpu/kernels/prefetch.h"
#include "backend/gemm.h"

enum {
    CACHED_WEIGHTS = 16 << 10, /* so many need no prefetching */
    BLAS_WEIGHTS = 1 << 20,    /* with more, packing all at once outgrows the cache */
    NARROW_OUTPUTS = 4,        /* for so few, a dot product each beats the tiles */
    UNPACKED_RECORDS = 12,     /* so few do not repay the packing */
    PACK_ROWS = 32,            /* of the weights, in cache while each panel takes its columns */
    TASK_INS = 48,
    TASK_OUTS = 512,
};

static struct ps_gemm shape_of(const struct ps_fused_op *fused)
{
    return ps_gemm_of(fused->node, (const float *[2]){0}, NULL, 0);
}

/* A narrow layer's other kernels keep to fp32, and so does its dx. */
static bool rounds(const struct ps_cpu_call *c)
{
    return c->is_bf16 && c->a->out.channels > NARROW_OUTPUTS;
}

/* In floats, of a left operand's row in bf16. */
static size_t rounded_row_step(size_t depth)
{
    return ps_whole_vectors(ps_packed_depth(depth, true));
}

static struct ps_cpu_needs product_needs(const struct ps_fused_op *fused, bool is_bf16)
{
    const struct ps_gemm g = shape_of(fused);
    size_t count = ps_packed_depth(g.depth, is_bf16) * ps_whole_vectors(g.columns);
    return (struct ps_cpu_needs){
        .prepared = count * sizeof(float),
        .scratch = is_bf16 ? PS_SUB_BATCH_MAX * rounded_row_step(g.depth) * sizeof(float) : 0,
        .sub_batch_records = PS_SUB_BATCH_MAX,
        .streams_weights = count > CACHED_WEIGHTS};
}

static bool reads_unpacked(const struct ps_cpu_call *c, bool is_bf16)
{
    return !is_bf16 && c->fused->node->op == PS_OP_DENSE && c->batch_count <= UNPACKED_RECORDS;
}

/* Packs a matrix's rows, which are those from `first` on of a packed operand of `depth`. */
static void pack_rows(float *packed, size_t depth, size_t first, struct ps_matrix from,
                      bool is_bf16)
{
    size_t packed_depth = ps_packed_depth(depth, is_bf16), at = ps_packed_depth(first, is_bf16);
    for (size_t column = 0, width; column < from.columns; column += width) {
        width = ps_panel_width(from.columns - column);
        const struct ps_matrix part = {from.data + column, from.rows,
                                       PS_MIN(width, from.columns - column), from.step};
        ps_pack_panel(packed + column * packed_depth + at * width, part, is_bf16);
    }
}

static void pack_for_y(const struct ps_cpu_call *c, bool is_bf16)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels, end;
    for (size_t i = ps_cpu_share(c, ps_divide_up(ins, PACK_ROWS), &end); i < end; i++) {
        size_t row = i * PACK_ROWS;
        pack_rows(
            c->prepared, ins, row,
            (struct ps_matrix){c->in[1] + row * outs, PS_MIN(PACK_ROWS, ins - row), outs, outs},
            is_bf16);
    }
}

/* A panel belongs to the part in whose share it begins. */
static void pack_for_dx(const struct ps_cpu_call *c, bool is_bf16)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    size_t end, first = ps_cpu_share(c, ins, &end);
    for (size_t row = 0, width; row < end; row += width) {
        width = ps_panel_width(ins - row);
        if (row >= first)
            ps_pack_panel_transposed(
                c->prepared + row * ps_packed_depth(outs, is_bf16),
                (struct ps_matrix){c->in[1] + row * outs, PS_MIN(width, ins - row), outs, outs},
                is_bf16);
    }
}

static void pack_weights(const struct ps_cpu_call *c)
{
    bool is_bf16 = rounds(c);
    if (c->fused->node->op == PS_OP_DENSE_GRADIENT)
        pack_for_dx(c, is_bf16);
    else if (!reads_unpacked(c, is_bf16))
        pack_for_y(c, is_bf16);
}

static void multiply(const struct ps_cpu_call *c)
{
    bool is_bf16 = rounds(c);
    const struct ps_gemm g = shape_of(c->fused);
    struct ps_product p = {.left = c->in[0],
                           .right = c->prepared,
                           .result = c->at[c->fused->result],
                           .rows = c->record_count,
                           .columns = g.columns,
                           .depth = ps_packed_depth(g.depth, is_bf16),
                           .left_row_step = g.depth,
                           .left_depth_step = 1,
                           .result_step = g.columns,
                           .is_bf16 = is_bf16,
                           .epilogue = ps_dense_epilogue_of(c),
                           .prefetch = c->prefetch};
    if (reads_unpacked(c, is_bf16)) {
        p.right = c->in[1];
        p.right_step = g.columns;
    }
    if (is_bf16) {
        ps_pack_rows_bf16(c->scratch, (struct ps_matrix){p.left, p.rows, g.depth, g.depth});
        p.left = c->scratch;
        p.left_row_step = rounded_row_step(g.depth);
    }
    ps_product_run(&p);
}

/* The stash has a panel of x for each TASK_INS, then a packed dy for each TASK_OUTS. */
static struct ps_cpu_needs weight_gradient_needs(const struct ps_fused_op *fused, bool is_bf16)
{
    size_t ins = ps_extent_count(fused->attributes->in), outs = fused->attributes->out.channels;
    return (struct ps_cpu_needs){.stash = (ps_whole_vectors(ins) + ps_whole_vectors(outs)) *
                                          sizeof(float) / (is_bf16 ? 2 : 1),
                                 .task_count =
                                     ps_divide_up(ins, TASK_INS) * ps_divide_up(outs, TASK_OUTS),
                                 .sub_batch_records = PS_SUB_BATCH_MAX};
}

static void stash_operands(const struct ps_cpu_call *c)
{
    bool is_bf16 = rounds(c);
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    size_t depth = ps_packed_depth(c->round_count, is_bf16);
    size_t first = ps_packed_depth(c->round_offset, is_bf16);
    for (size_t in = 0; in < ins; in += TASK_INS) {
        const struct ps_matrix x = {c->in[1] + in, c->record_count, PS_MIN(TASK_INS, ins - in),
                                    ins};
        ps_pack_panel(c->stash + in * depth + first * ps_whole_vectors(x.columns), x, is_bf16);
    }
    for (size_t out = 0; out < outs; out += TASK_OUTS)
        pack_rows(c->stash + (ps_whole_vectors(ins) + out) * depth, c->round_count, c->round_offset,
                  (struct ps_matrix){c->in[0] + out, c->record_count, PS_MIN(TASK_OUTS, outs - out),
                                     outs},
                  is_bf16);
}

static void correlate(const struct ps_cpu_call *c)
{
    bool is_bf16 = rounds(c);
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    size_t depth = ps_packed_depth(c->round_count, is_bf16), in_tasks = ps_divide_up(ins, TASK_INS);
    size_t in = c->part % in_tasks * TASK_INS, out = c->part / in_tasks * TASK_OUTS;
    size_t rows = PS_MIN(TASK_INS, ins - in);
    size_t next = in + c->thread_count * TASK_INS; /* this thread's likely next task */
    if (next < ins) {
        if (outs <= TASK_OUTS)
            ps_cache_prefetch(c->prefetch, c->out[0] + next * outs, TASK_INS * outs);
        ps_cache_prefetch(c->prefetch, c->stash + next * depth, TASK_INS * depth);
    }
    ps_product_run(&(struct ps_product){.left = c->stash + in * depth,
                                        .right = c->stash + (ps_whole_vectors(ins) + out) * depth,
                                        .result = c->out[0] + in * outs + out,
                                        .rows = rows,
                                        .columns = PS_MIN(TASK_OUTS, outs - out),
                                        .depth = depth,
                                        .left_row_step = 1,
                                        .left_depth_step = ps_whole_vectors(rows),
                                        .result_step = outs,
                                        .is_bf16 = is_bf16,
                                        .accumulates = !c->is_first_round,
                                        .prefetch = c->prefetch});
}

static struct ps_cpu_needs fp32_needs(const struct ps_fused_op *fused)
{
    return fused->kind == PS_FUSED_DENSE ? product_needs(fused, false)
                                         : weight_gradient_needs(fused, false);
}

static struct ps_cpu_needs bf16_needs(const struct ps_fused_op *fused)
{
    return fused->kind == PS_FUSED_DENSE ? product_needs(fused, true)
                                         : weight_gradient_needs(fused, true);
}

const struct ps_cpu_kernel *PS_PER_ISA(ps_matmul_choose)(const struct ps_fused_op *fused,
                                                         bool is_bf16)
{
    static const struct ps_cpu_kernel products[] = {
        {.needs = fp32_needs, .prepare = pack_weights, .sub_batch = multiply},
        {.needs = bf16_needs, .prepare = pack_weights, .sub_batch = multiply}};
    static const struct ps_cpu_kernel weight_gradients[] = {
        {.needs = fp32_needs, .sub_batch = stash_operands, .task = correlate},
        {.needs = bf16_needs, .sub_batch = stash_operands, .task = correlate}};
    size_t ins = ps_extent_count(fused->attributes->in), outs = fused->attributes->out.channels;
    enum ps_op_code op = fused->node->op;
    if (op == PS_OP_DENSE_WEIGHT_GRADIENT && outs < PS_BLOCK_FLOATS)
        return &PS_PER_ISA(ps_cpu_narrow_weight_gradient);
    if (outs <= NARROW_OUTPUTS)
        return op == PS_OP_DENSE ? &PS_PER_ISA(ps_cpu_narrow_dense) : &products[false];
    if (!is_bf16 && ins * outs > BLAS_WEIGHTS)
        return ps_cpu_blas_kernel();
    return op == PS_OP_DENSE_WEIGHT_GRADIENT ? &weight_gradients[is_bf16] : &products[is_bf16];
}
