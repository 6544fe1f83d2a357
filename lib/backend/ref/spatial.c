/* Reference kernels that move values between places. Each loops over the elements of its result. */
#include "backend/ref/kernel.h"

#include <math.h>
#include <string.h>

/* An element of [records, height, width, channels]. Row and column may lie outside. */
struct place {
    size_t record;
    ptrdiff_t row, column;
    size_t channel;
};

static struct place place_of(struct ps_extent e, size_t index)
{
    size_t pixel = index / e.channels;
    return (struct place){pixel / e.width / e.height, (ptrdiff_t)(pixel / e.width % e.height),
                          (ptrdiff_t)(pixel % e.width), index % e.channels};
}

static bool is_inside(struct ps_extent e, struct place p)
{
    return p.row >= 0 && (size_t)p.row < e.height && p.column >= 0 && (size_t)p.column < e.width &&
           p.channel < e.channels;
}

static size_t index_of(struct ps_extent e, struct place p)
{
    return ((p.record * e.height + (size_t)p.row) * e.width + (size_t)p.column) * e.channels +
           p.channel;
}

static float read_or_zero(const float *values, struct ps_extent e, struct place p)
{
    return is_inside(e, p) ? values[index_of(e, p)] : 0;
}

/* Where in x the window of y's place p has its tap-th pixel. */
static struct place under_tap(const struct ps_attributes *a, struct place p, size_t tap)
{
    p.row = p.row * (ptrdiff_t)a->stride + (ptrdiff_t)(tap / a->size) - (ptrdiff_t)a->pad;
    p.column = p.column * (ptrdiff_t)a->stride + (ptrdiff_t)(tap % a->size) - (ptrdiff_t)a->pad;
    return p;
}

/* The reverse: moves x's place to the one in y whose tap-th pixel it is, if there is one. */
static bool over_tap(const struct ps_attributes *a, struct place *p, size_t tap)
{
    ptrdiff_t stride = (ptrdiff_t)a->stride;
    ptrdiff_t row = p->row + (ptrdiff_t)a->pad - (ptrdiff_t)(tap / a->size);
    ptrdiff_t column = p->column + (ptrdiff_t)a->pad - (ptrdiff_t)(tap % a->size);
    *p = (struct place){p->record, row / stride, column / stride, 0};
    return row % stride == 0 && column % stride == 0 && is_inside(a->out, *p);
}

static void pad_crop(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++) {
        struct place p = place_of(c->a->out, i);
        p.row += ps_crop_shift(c->a, c->keys[p.record], 0);
        p.column += ps_crop_shift(c->a, c->keys[p.record], 1);
        c->out[0][i] = read_or_zero(c->in[0], c->a->in, p);
    }
}

static void flip(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++) {
        struct place p = place_of(c->a->out, i);
        if (ps_flip_mirrors(c->a, c->keys[p.record]))
            p.column = (ptrdiff_t)c->a->in.width - 1 - p.column;
        c->out[0][i] = read_or_zero(c->in[0], c->a->in, p);
    }
}

static void conv(const struct ps_ref_call *c)
{
    const struct ps_attributes *a = c->a;
    size_t ins = a->in.channels, outs = a->out.channels;
    for (size_t i = 0; i < c->count * ps_extent_count(a->out); i++) {
        struct place y = place_of(a->out, i);
        double sum = 0;
        for (size_t tap = 0; tap < a->size * a->size; tap++) {
            struct place x = under_tap(a, y, tap);
            for (x.channel = 0; is_inside(a->in, x); x.channel++)
                sum += (double)c->in[0][index_of(a->in, x)] *
                       c->in[1][(tap * ins + x.channel) * outs + y.channel];
        }
        c->out[0][i] = (float)sum;
    }
}

static void conv_gradient(const struct ps_ref_call *c)
{
    const struct ps_attributes *a = c->a;
    size_t ins = a->in.channels, outs = a->out.channels;
    for (size_t i = 0; i < c->count * ps_extent_count(a->in); i++) {
        struct place x = place_of(a->in, i);
        double sum = 0;
        for (size_t tap = 0; tap < a->size * a->size; tap++) {
            struct place y = x;
            if (over_tap(a, &y, tap))
                for (; y.channel < outs; y.channel++)
                    sum += (double)c->in[0][index_of(a->out, y)] *
                           c->in[1][(tap * ins + x.channel) * outs + y.channel];
        }
        c->out[0][i] = (float)sum;
    }
}

static void conv_weight_gradient(const struct ps_ref_call *c)
{
    const struct ps_attributes *a = c->a;
    size_t ins = a->in.channels, outs = a->out.channels;
    for (size_t i = 0; i < a->size * a->size * ins * outs; i++) {
        double sum = 0;
        for (size_t k = i % outs; k < c->count * ps_extent_count(a->out); k += outs) {
            struct place x = under_tap(a, place_of(a->out, k), i / outs / ins);
            x.channel = i / outs % ins;
            sum += (double)c->in[0][k] * read_or_zero(c->in[1], a->in, x);
        }
        c->out[0][i] = (float)sum;
    }
}

static float dot(const float *a, size_t a_step, const float *b, size_t b_step, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i * a_step] * b[i * b_step];
    return (float)sum;
}

static void dense(const struct ps_ref_call *c)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    for (size_t i = 0; i < c->count * outs; i++)
        c->out[0][i] = dot(c->in[0] + i / outs * ins, 1, c->in[1] + i % outs, outs, ins);
}

static void dense_gradient(const struct ps_ref_call *c)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    for (size_t i = 0; i < c->count * ins; i++)
        c->out[0][i] = dot(c->in[0] + i / ins * outs, 1, c->in[1] + i % ins * outs, 1, outs);
}

static void dense_weight_gradient(const struct ps_ref_call *c)
{
    size_t ins = ps_extent_count(c->a->in), outs = c->a->out.channels;
    for (size_t i = 0; i < ins * outs; i++)
        c->out[0][i] = dot(c->in[0] + i % outs, outs, c->in[1] + i / outs, ins, c->count);
}

/* The index in x of the first maximum under element i of y. A NaN wins. */
static size_t find_maximum(const struct ps_attributes *a, const float *x, size_t i)
{
    size_t best = SIZE_MAX;
    for (size_t tap = 0; tap < a->size * a->size; tap++) {
        struct place p = under_tap(a, place_of(a->out, i), tap);
        if (!is_inside(a->in, p))
            continue;
        size_t k = index_of(a->in, p);
        if (best == SIZE_MAX || x[k] > x[best] || isnan(x[k]))
            best = k;
    }
    return best;
}

static void max_pool(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++)
        c->out[0][i] = c->in[0][find_maximum(c->a, c->in[0], i)];
}

static void max_pool_gradient(const struct ps_ref_call *c)
{
    memset(c->out[0], 0, c->count * ps_extent_count(c->a->in) * sizeof(float));
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++)
        c->out[0][find_maximum(c->a, c->in[1], i)] += c->in[0][i];
}

static void mean_pool(const struct ps_ref_call *c)
{
    size_t channels = c->a->in.channels, pixels = ps_extent_pixels(c->a->in);
    float share = 1 / (float)pixels;
    for (size_t i = 0; i < c->count * channels; i++)
        c->out[0][i] = dot(c->in[0] + i / channels * pixels * channels + i % channels, channels,
                           &share, 0, pixels);
}

static void mean_pool_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->in); i++) {
        struct place p = place_of(c->a->in, i);
        c->out[0][i] =
            c->in[0][p.record * c->a->in.channels + p.channel] / (float)ps_extent_pixels(c->a->in);
    }
}

static size_t margin_of(const struct ps_attributes *a)
{
    return (a->out.channels - a->in.channels) / 2;
}

static void shortcut(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->out); i++) {
        struct place p = under_tap(c->a, place_of(c->a->out, i), 0);
        bool is_margin = p.channel < margin_of(c->a);
        p.channel -= is_margin ? 0 : margin_of(c->a);
        c->out[0][i] = is_margin ? 0 : read_or_zero(c->in[0], c->a->in, p);
    }
}

static void shortcut_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < c->count * ps_extent_count(c->a->in); i++) {
        struct place x = place_of(c->a->in, i), y = x;
        bool is_taken = over_tap(c->a, &y, 0);
        y.channel = x.channel + margin_of(c->a);
        c->out[0][i] = is_taken ? c->in[0][index_of(c->a->out, y)] : 0;
    }
}

ps_ref_kernel *const ps_ref_spatial[PS_OP_COUNT] = {
    [PS_OP_PAD_CROP] = pad_crop,
    [PS_OP_FLIP] = flip,
    [PS_OP_CONV] = conv,
    [PS_OP_CONV_GRADIENT] = conv_gradient,
    [PS_OP_CONV_WEIGHT_GRADIENT] = conv_weight_gradient,
    [PS_OP_DENSE] = dense,
    [PS_OP_DENSE_GRADIENT] = dense_gradient,
    [PS_OP_DENSE_WEIGHT_GRADIENT] = dense_weight_gradient,
    [PS_OP_MAX_POOL] = max_pool,
    [PS_OP_MAX_POOL_GRADIENT] = max_pool_gradient,
    [PS_OP_MEAN_POOL] = mean_pool,
    [PS_OP_MEAN_POOL_GRADIENT] = mean_pool_gradient,
    [PS_OP_SHORTCUT] = shortcut,
    [PS_OP_SHORTCUT_GRADIENT] = shortcut_gradient,
};
