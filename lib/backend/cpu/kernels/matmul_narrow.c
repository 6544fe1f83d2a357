/* CPU kernels for dense layers with very few outputs, such as a logit. Those would leave most lanes
 * of matmul.c's vectors empty, so here the vectors run along the inputs. Always in fp32. */
#include "backend/cpu/kernels/dispatch.h"
#include "backend/cpu/kernels/gemm_microkernel.h"

/* The weights and their partial sums are kept transposed, with rows of whole vectors. */
static size_t transposed_size(const struct ps_attributes *a)
{
    return a->out.channels * ps_whole_vectors(ps_extent_count(a->in)) * sizeof(float);
}

static struct ps_cpu_needs dense_needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.prepared = transposed_size(fused->attributes),
                                 .sub_batch_records = PS_SUB_BATCH_MAX};
}

static void transpose_weights(const struct ps_cpu_call *c)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    size_t length = ps_whole_vectors(ins), end;
    for (size_t in = ps_cpu_share(c, length, &end); in < end; in++)
        for (size_t out = 0; out < outs; out++)
            c->prepared[out * length + in] = in < ins ? c->in[1][in * outs + out] : 0;
}

PS_INLINE float dot(const float *x, const float *weights, size_t count)
{
    ps_vector even = {0}, odd = {0};
    size_t k = 0;
    for (; k + 2 * (size_t)PS_LANES <= count; k += 2 * (size_t)PS_LANES) {
        even = ps_fma(even, PS_VECTOR(x + k), PS_VECTOR(weights + k));
        odd = ps_fma(odd, PS_VECTOR_AT(x + k, 1), PS_VECTOR_AT(weights + k, 1));
    }
    for (; k < count; k += PS_LANES)
        even =
            ps_fma(even, ps_simd_load(x + k, PS_MIN(PS_LANES, count - k)), PS_VECTOR(weights + k));
    return ps_simd_add_lanes(even + odd);
}

static void dense(const struct ps_cpu_call *c)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    const float *x = c->in[0], *weights = c->prepared;
    float *y = c->at[c->fused->result];
    for (size_t r = 0; r < c->record_count; r++)
        for (size_t out = 0; out < outs; out++)
            y[r * outs + out] = dot(x + r * ins, weights + out * ps_whole_vectors(ins), ins);
    const struct ps_dense_epilogue epilogue = ps_dense_epilogue_of(c);
    for (size_t r = 0; r < c->record_count; r++)
        ps_dense_epilogue_apply(epilogue, y, r * outs, 0, outs);
}

static struct ps_cpu_needs weight_gradient_needs(const struct ps_fused_op *fused)
{
    return (struct ps_cpu_needs){.partial = transposed_size(fused->attributes),
                                 .sub_batch_records = PS_SUB_BATCH_MAX};
}

static void weight_gradient(const struct ps_cpu_call *c)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    ps_product_run(&(struct ps_product){.left = c->in[0],
                                        .right = c->in[1],
                                        .result = (void *)c->partial,
                                        .rows = outs,
                                        .columns = ins,
                                        .depth = c->record_count,
                                        .left_row_step = 1,
                                        .left_depth_step = outs,
                                        .right_step = ins,
                                        .result_step = ps_whole_vectors(ins),
                                        .accumulates = true,
                                        .prefetch = &(struct ps_cpu_prefetch){0}});
}

static void finish_weight_gradient(const struct ps_cpu_call *c)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels, end;
    size_t vectors = ps_divide_up(ins, PS_LANES);
    for (size_t i = ps_cpu_share(c, outs * vectors, &end); i < end; i++) {
        ps_vector sum = {0};
        for (size_t group = 0; group < c->group_count; group++)
            sum += PS_VECTOR_AT(c->partial + group * c->group_step, i);
        size_t first = i % vectors * PS_LANES;
        for (size_t in = first; in < PS_MIN(first + PS_LANES, ins); in++)
            c->out[0][in * outs + i / vectors] = sum[in - first];
    }
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_narrow_dense) = {
    .needs = dense_needs, .prepare = transpose_weights, .sub_batch = dense};

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_narrow_weight_gradient) = {
    .needs = weight_gradient_needs, .sub_batch = weight_gradient, .finish = finish_weight_gradient};
