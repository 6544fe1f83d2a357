/* Direct convolution and both of its gradients, for any window, wherever the channels that a
 * result has fill whole vectors. A record is first copied into a border of zeros, so that the inner
 * loops meet no edge. */
#include "backend/cpu/isa/sweep.h"

static size_t bordered_size(struct ps_extent e, size_t border)
{
    return (e.height + 2 * border) * (e.width + 2 * border) * e.channels * sizeof(float);
}

static const float *add_border(const float *image, struct ps_extent e, size_t border, float *copy)
{
    if (border == 0)
        return image;
    size_t row = e.width * e.channels, side = border * e.channels;
    size_t corner = border * (row + 2 * side) + side;
    float *at = memset(copy, 0, corner * sizeof *at);
    at += corner;
    for (size_t r = 0; r < e.height; r++, at += row + 2 * side) {
        memcpy(at, image + r * row, row * sizeof *at);
        memset(at + row, 0, (r + 1 < e.height ? 2 * side : corner) * sizeof *at);
    }
    return copy;
}

/* y's pixels, with their windows on the bordered x. */
static struct ps_sweep forward_sweep(const struct ps_attributes *a)
{
    size_t row = (a->in.width + 2 * a->pad) * a->in.channels;
    return (struct ps_sweep){
        .height = a->out.height,
        .width = a->out.width,
        .channels = a->out.channels,
        .in_row_step = a->stride * row,
        .in_column_step = a->stride * a->in.channels,
        .out_row_step = a->out.width * a->out.channels,
        .out_column_step = a->out.channels,
        .window_rows = a->size,
        .run = a->size * a->in.channels,
        .window_row_step = row,
    };
}

static struct ps_cpu_needs forward_needs(const struct ps_attributes *a)
{
    return (struct ps_cpu_needs){.prepared = ps_conv_weight_count(a) * sizeof(float),
                                 .scratch = bordered_size(a->in, a->pad)};
}

static void forward_prepare(const struct ps_cpu_call *c)
{
    size_t outs = c->a->out.channels, depth = ps_conv_weight_count(c->a) / outs;
    float *packed = c->prepared;
    for (size_t channel = 0, block; channel < outs; channel += block) {
        block = ps_sweep_block(outs - channel);
        for (size_t k = 0; k < depth; k++, packed += block)
            for (size_t v = 0; v < block / PS_LANES; v++)
                PS_VECTOR_AT(packed, v) = PS_VECTOR_AT(c->in[1] + k * outs + channel, v);
    }
}

static void forward_record(const struct ps_cpu_call *c)
{
    struct ps_sweep sweep = forward_sweep(c->a);
    const float *x = add_border(c->in[0], c->a->in, c->a->pad, c->scratch);
    PS_OWN(ps_sweep_forward)(&sweep, x, c->prepared, c->out[0]);
}

static struct ps_cpu_needs weight_needs(const struct ps_attributes *a)
{
    return (struct ps_cpu_needs){.scratch = bordered_size(a->in, a->pad),
                                 .partial = ps_conv_weight_count(a) * sizeof(float)};
}

static void weight_record(const struct ps_cpu_call *c)
{
    struct ps_sweep sweep = forward_sweep(c->a);
    const float *x = add_border(c->in[1], c->a->in, c->a->pad, c->scratch);
    PS_OWN(ps_sweep_correlate)(&sweep, x, c->in[0], c->partial);
}

/* dx is a convolution of dy too. Along each axis, the pixels of dx that are a stride apart form a
 * phase, and meet the same taps of the window, also a stride apart, in reverse. */
struct phase {
    size_t pixel_count;
    size_t tap_count, last_tap;
    size_t first_dy; /* in the bordered dy, under the first pixel's last tap */
};

/* Wide enough for every phase's windows, on all four sides. */
static size_t dy_border(const struct ps_attributes *a)
{
    size_t before = (a->size - 1 - a->pad) / a->stride;
    size_t below = (a->in.height - 1 + a->pad) / a->stride + 1 - a->out.height;
    size_t right = (a->in.width - 1 + a->pad) / a->stride + 1 - a->out.width;
    return PS_MAX(before, PS_MAX(below, right));
}

static struct phase phase_of(const struct ps_attributes *a, size_t first_pixel, size_t length)
{
    struct phase phase = {.pixel_count = ps_divide_up(length - first_pixel, a->stride)};
    size_t first_tap = (first_pixel + a->pad) % a->stride;
    if (first_tap < a->size) {
        phase.tap_count = ps_divide_up(a->size - first_tap, a->stride);
        phase.last_tap = first_tap + (phase.tap_count - 1) * a->stride;
        phase.first_dy = dy_border(a) + (first_pixel + a->pad) / a->stride + 1 - phase.tap_count;
    }
    return phase;
}

static struct ps_cpu_needs backward_needs(const struct ps_attributes *a)
{
    return (struct ps_cpu_needs){.prepared = ps_conv_weight_count(a) * sizeof(float),
                                 .scratch = bordered_size(a->out, dy_border(a))};
}

static float *pack_phase(const struct ps_cpu_call *c, struct phase down, struct phase across,
                         float *packed)
{
    const struct ps_attributes *a = c->a;
    size_t ins = a->in.channels, outs = a->out.channels;
    for (size_t channel = 0, block; channel < ins; channel += block) {
        block = ps_sweep_block(ins - channel);
        for (size_t t = 0; t < down.tap_count * across.tap_count; t++) {
            size_t row = down.last_tap - t / across.tap_count * a->stride;
            size_t column = across.last_tap - t % across.tap_count * a->stride;
            const float *weights = c->in[1] + ((row * a->size + column) * ins + channel) * outs;
            for (size_t out = 0; out < outs; out++)
                for (size_t in = 0; in < block; in++)
                    *packed++ = weights[in * outs + out];
        }
    }
    return packed;
}

static void backward_prepare(const struct ps_cpu_call *c)
{
    const struct ps_attributes *a = c->a;
    float *packed = c->prepared;
    for (size_t row = 0; row < PS_MIN(a->stride, a->in.height); row++)
        for (size_t column = 0; column < PS_MIN(a->stride, a->in.width); column++)
            packed = pack_phase(c, phase_of(a, row, a->in.height), phase_of(a, column, a->in.width),
                                packed);
}

static void backward_record(const struct ps_cpu_call *c)
{
    const struct ps_attributes *a = c->a;
    size_t ins = a->in.channels, outs = a->out.channels;
    size_t dy_row = (a->out.width + 2 * dy_border(a)) * outs;
    const float *dy = add_border(c->in[0], a->out, dy_border(a), c->scratch);
    const float *packed = c->prepared;
    for (size_t row = 0; row < PS_MIN(a->stride, a->in.height); row++) {
        for (size_t column = 0; column < PS_MIN(a->stride, a->in.width); column++) {
            struct phase down = phase_of(a, row, a->in.height);
            struct phase across = phase_of(a, column, a->in.width);
            struct ps_sweep sweep = {
                .height = down.pixel_count,
                .width = across.pixel_count,
                .channels = ins,
                .in_row_step = dy_row,
                .in_column_step = outs,
                .out_row_step = a->stride * a->in.width * ins,
                .out_column_step = a->stride * ins,
                .window_rows = down.tap_count,
                .run = across.tap_count * outs,
                .window_row_step = dy_row,
            };
            PS_OWN(ps_sweep_forward)
            (&sweep, dy + down.first_dy * dy_row + across.first_dy * outs, packed,
             c->out[0] + (row * a->in.width + column) * ins);
            packed += sweep.window_rows * sweep.run * ins;
        }
    }
}

static const struct ps_cpu_kernel kernels[PS_OP_COUNT] = {
    [PS_OP_CONV] = {forward_needs, forward_prepare, forward_record},
    [PS_OP_CONV_GRADIENT] = {backward_needs, backward_prepare, backward_record},
    [PS_OP_CONV_WEIGHT_GRADIENT] = {weight_needs, NULL, weight_record, ps_cpu_merge_weights,
                                    ps_cpu_finish_weights},
};

const struct ps_cpu_kernel *PS_OWN(ps_cpu_choose_conv)(const struct ps_node *node)
{
    const struct ps_attributes *a = &node->attributes;
    size_t channels = node->op == PS_OP_CONV_GRADIENT ? a->in.channels : a->out.channels;
    return channels % PS_LANES == 0 ? ps_cpu_kernel_in(kernels, node) : NULL;
}
