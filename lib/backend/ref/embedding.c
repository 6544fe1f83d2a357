/* Reference kernels for embedding lookups, and for the pairwise interactions of a factorization
 * machine and of DLRM. */
#include "backend/ref/kernel.h"
#include "schema/feature_spec.h"
#include "tensor/table_spec.h"

static void embed(const struct ps_ref_call *c)
{
    const struct ps_bag_entries *bags = (const void *)c->in[0];
    const struct ps_batch_rows *rows = (const void *)c->in[1];
    size_t width = c->a->out.channels, size = ps_extent_count(c->a->out);
    memset(c->out[0], 0, c->count * size * sizeof(float));
    for (size_t r = 0; r < c->count; r++) {
        for (const struct ps_bag_entry *p = bags[r].first; p < bags[r].end; p++) {
            for (size_t k = 0; k < width; k++) {
                float term = p->weight * rows->values[p->row * width + k];
                c->out[0][r * size + p->slot * width + k] += c->a->squares ? term * term : term;
            }
        }
    }
}

static void embed_gradient(const struct ps_ref_call *c)
{
    const struct ps_bag_entries *bags = (const void *)c->in[1];
    const struct ps_batch_rows *rows = (const void *)c->in[2];
    size_t width = c->a->out.channels, size = ps_extent_count(c->a->out);
    for (size_t i = 0; !c->a->accumulates && i < rows->count * width; i++)
        rows->gradient[i] = 0;
    for (size_t r = 0; r < c->count; r++) {
        for (const struct ps_bag_entry *p = bags[r].first; p < bags[r].end; p++) {
            for (size_t k = 0; k < width; k++) {
                size_t at = p->row * width + k;
                float derivative =
                    p->weight * (c->a->squares ? 2 * p->weight * rows->values[at] : 1);
                rows->gradient[at] += derivative * c->in[0][r * size + p->slot * width + k];
            }
        }
    }
}

static double pairs(const struct ps_ref_call *c, size_t i)
{
    size_t width = c->a->in.channels, slots = ps_extent_pixels(c->a->in);
    const float *x = c->in[0] + i / width * slots * width + i % width;
    double sum = 0;
    for (size_t a = 0; a < slots; a++)
        for (size_t b = 0; b < a; b++)
            sum += (double)x[a * width] * x[b * width];
    return sum;
}

static double pairs_gradient(const struct ps_ref_call *c, size_t i)
{
    size_t width = c->a->in.channels, size = ps_extent_count(c->a->in);
    double others = 0;
    for (size_t k = i / size * size + i % width; k / size == i / size; k += width)
        others += k == i ? 0 : c->in[1][k];
    return others * c->in[0][i / size * width + i % width];
}

static void dots(const struct ps_ref_call *c)
{
    size_t width = c->a->in.channels, slots = ps_extent_pixels(c->a->in);
    float *y = c->out[0];
    for (size_t r = 0; r < c->count; r++) {
        const float *x = c->in[0] + r * slots * width;
        for (size_t a = 0; a < slots; a++)
            for (size_t b = 0; b < a; b++)
                *y++ = (float)ps_ref_dot(x + a * width, 1, x + b * width, 1, width);
    }
}

static double dots_gradient(const struct ps_ref_call *c, size_t i)
{
    size_t width = c->a->in.channels, slots = ps_extent_pixels(c->a->in);
    size_t record = i / (slots * width), a = i / width % slots;
    const float *dy = c->in[0] + record * c->a->out.channels;
    const float *x = c->in[1] + record * slots * width + i % width;
    double sum = 0;
    for (size_t b = 0; b < slots; b++)
        if (b != a)
            sum += (double)dy[ps_dot_position(PS_MAX(a, b), PS_MIN(a, b))] * x[b * width];
    return sum;
}

void ps_ref_embedding(const struct ps_ref_call *c)
{
    if (c->op == PS_OP_EMBED)
        embed(c);
    else if (c->op == PS_OP_EMBED_GRADIENT)
        embed_gradient(c);
    else if (c->op == PS_OP_DOTS)
        dots(c);
    else if (c->op == PS_OP_DOTS_GRADIENT)
        ps_ref_fill(c, dots_gradient);
    else
        ps_ref_fill(c, c->op == PS_OP_PAIRS ? pairs : pairs_gradient);
}
