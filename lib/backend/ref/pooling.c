/* Reference kernels for max pooling, global average pooling, and the subsampling shortcut of a
 * ResNet. */
#include "backend/ref/kernel.h"
#include "backend/ref/pixel_index.h"

/* The index in x of the first maximum under element i of y. A NaN wins. */
static size_t find_maximum(const struct ps_attributes *a, const float *x, size_t i)
{
    size_t best = SIZE_MAX;
    for (size_t tap = 0; tap < a->size * a->size; tap++) {
        struct position p = under_tap(a, position_of(a->out, i), tap);
        if (!is_inside(a->in, p))
            continue;
        size_t k = index_of(a->in, p);
        if (best == SIZE_MAX || x[k] > x[best] || isnan(x[k]))
            best = k;
    }
    return best;
}

static void max_pool_gradient(const struct ps_ref_call *c)
{
    memset(c->out[0], 0, c->count * ps_extent_count(c->a->in) * sizeof(float));
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++)
        c->out[0][find_maximum(c->a, c->in[1], i)] += c->in[0][i];
}

/* A shortcut puts the channels of x in the middle of those of y. */
static double shortcut(const struct ps_ref_call *c, size_t i)
{
    const struct ps_attributes *a = c->a;
    size_t margin = (a->out.channels - a->in.channels) / 2;
    if (c->op == PS_OP_SHORTCUT) {
        struct position x = under_tap(a, position_of(a->out, i), 0);
        x.channel -= margin; /* within the margin it wraps round, and so is outside */
        return read_or_zero(c->in[0], a->in, x);
    }
    struct position x = position_of(a->in, i), y = x;
    bool is_taken = over_tap(a, &y, 0);
    y.channel = x.channel + margin;
    return is_taken ? c->in[0][index_of(a->out, y)] : 0;
}

static double pool(const struct ps_ref_call *c, size_t i)
{
    size_t channels = c->a->in.channels, pixels = ps_extent_pixels(c->a->in);
    float scale = 1 / (float)pixels;
    if (c->op == PS_OP_MAX_POOL)
        return c->in[0][find_maximum(c->a, c->in[0], i)];
    if (c->op == PS_OP_MEAN_POOL)
        return ps_ref_dot(c->in[0] + i / channels * pixels * channels + i % channels, channels,
                          &scale, 0, pixels);
    if (c->op == PS_OP_MEAN_POOL_GRADIENT)
        return c->in[0][i / channels / pixels * channels + i % channels] / (float)pixels;
    return shortcut(c, i);
}

void ps_ref_pooling(const struct ps_ref_call *c)
{
    if (c->op == PS_OP_MAX_POOL_GRADIENT)
        max_pool_gradient(c);
    else
        ps_ref_fill(c, pool);
}
