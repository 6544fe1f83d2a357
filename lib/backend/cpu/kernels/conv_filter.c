#include "backend/cpu/kernels/conv_filter.h"

struct ps_filter ps_filter_open(const struct ps_cpu_call *c)
{
    size_t ins = c->a->in.channels, outs = c->a->out.channels;
    struct ps_filter f = {.in_count = ins, .out_count = outs, .in_step = outs, .out_step = 1};
    if (c->fused->kind != PS_FUSED_CONV)
        f = (struct ps_filter){.in_count = outs, .out_count = ins, .in_step = 1, .out_step = outs};
    f.weights = c->at[c->fused->node->inputs[1]];
    f.scales = c->scratch;
    for (size_t k = 0; k < ps_whole_vectors(f.out_count); k++)
        c->scratch[k] = k < f.out_count ? ps_chain_folded_scale(c, k) : 0;
    return f;
}

void ps_filter_read(const struct ps_filter *f, size_t tap, size_t in, size_t out,
                    ps_vector *vectors)
{
    size_t ins = PS_MIN(PS_FILTER_INS, f->in_count - PS_MIN(in, f->in_count));
    size_t outs = PS_MIN(PS_LANES, f->out_count - out), in_step = f->in_step,
           out_step = f->out_step;
    size_t at = tap * f->in_count * f->out_count + in * in_step + out * out_step;
    const float *weights = f->weights;
    if (ins < PS_FILTER_INS || outs < PS_LANES)
        memset(vectors, 0, PS_FILTER_INS * sizeof *vectors);
    if (out_step == 1) {
        for (size_t i = 0; i < ins; i++)
            vectors[i] =
                ps_simd_load(weights + at + i * in_step, outs) * PS_VECTOR(f->scales + out);
        return;
    }
    for (size_t k = 0; k < outs && ins > 0; k++) {
        const float *row = weights + at + k * out_step;
        float *column = (float *)vectors + k;
        __builtin_prefetch(row + (size_t)4 * PS_FILTER_INS);
        if (ins == PS_FILTER_INS)
            PS_FOR_UNROLLED (i, PS_FILTER_INS)
                column[i * PS_LANES] = row[i];
        else
            for (size_t i = 0; i < ins; i++)
                column[i * PS_LANES] = row[i];
    }
}

static size_t row_count(const struct ps_fused_op *fused)
{
    const struct ps_attributes *a = fused->attributes;
    return fused->weight_node ? a->size * a->size * a->in.channels : 0;
}

size_t ps_filter_sums_size(const struct ps_fused_op *fused)
{
    return row_count(fused) * ps_whole_vectors(fused->attributes->out.channels) * sizeof(float);
}

float *ps_filter_sums(const struct ps_cpu_call *c)
{
    return (void *)(c->partial + ps_chain_needs(c->fused).partial);
}

void ps_filter_finish(const struct ps_cpu_call *c)
{
    ps_chain_finish(c);
    size_t outs = c->a->out.channels, length = ps_whole_vectors(outs), end;
    size_t group_step = c->group_step / sizeof(float);
    const float *sums = ps_filter_sums(c);
    for (size_t row = ps_cpu_share(c, row_count(c->fused), &end); row < end; row++) {
        float *out = c->at[c->fused->weight_node->outputs[0]] + row * outs;
        for (size_t k = 0; k < outs; k += PS_LANES) {
            ps_vector sum = PS_VECTOR(sums + row * length + k);
            for (size_t group = 1; group < c->group_count; group++)
                sum += PS_VECTOR(sums + group * group_step + row * length + k);
            ps_simd_store(out + k, sum, PS_MIN(PS_LANES, outs - k));
        }
    }
}
