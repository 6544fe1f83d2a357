#include "image/resize.h"

#include <math.h>

/* A byte times a weight, with a cubic's overshoot, fits 32 bits. */
enum { FRACTION_BITS = 22, HALF = 1 << (FRACTION_BITS - 1) };

/* The source's pixels under one of the result. */
struct taps {
    size_t first, count;
};

static double filter_weight(enum ps_resize_filter filter, double distance)
{
    double x = fabs(distance);
    if (filter == PS_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static double support_of(const struct ps_resize_axis *s, enum ps_resize_filter filter)
{
    return fmax(s->step, 1) * (filter == PS_BILINEAR ? 1 : 2);
}

static double centre_of(const struct ps_resize_axis *s, size_t pixel)
{
    return s->start + ((double)pixel + 0.5) * s->step;
}

static struct taps taps_of(const struct ps_resize_axis *s, enum ps_resize_filter filter,
                           size_t pixel)
{
    double centre = centre_of(s, pixel), support = support_of(s, filter);
    size_t first = (size_t)fmax(centre - support + 0.5, (double)s->first);
    return (struct taps){first, (size_t)fmin(centre + support + 0.5, (double)s->end) - first};
}

static size_t max_tap_count(const struct ps_resize_axis *s, enum ps_resize_filter filter)
{
    return 2 * (size_t)ceil(support_of(s, filter)) + 1;
}

void ps_resize_axis_trim(struct ps_resize_axis *s, enum ps_resize_filter filter)
{
    struct taps last = taps_of(s, filter, s->count - 1);
    s->first = taps_of(s, filter, 0).first;
    s->end = last.first + last.count;
}

static struct taps find_weights(int32_t *weights, const struct ps_resize_axis *s,
                                enum ps_resize_filter filter, size_t pixel)
{
    struct taps taps = taps_of(s, filter, pixel);
    double offset = (double)taps.first + 0.5 - centre_of(s, pixel), shrink = 1 / fmax(s->step, 1);
    double total = 0;
    for (size_t k = 0; k < taps.count; k++)
        total += filter_weight(filter, (offset + (double)k) * shrink);
    for (size_t k = 0; k < taps.count; k++)
        weights[k] = (int32_t)lround(filter_weight(filter, (offset + (double)k) * shrink) / total *
                                     (1 << FRACTION_BITS));
    return taps;
}

static inline uint8_t byte_of(int32_t sum)
{
    return (uint8_t)PS_MIN(PS_MAX(sum, 0) >> FRACTION_BITS, UINT8_MAX);
}

/* The blocks of the scratch. */
struct work {
    struct taps *taps; /* by column */
    int32_t *weights;  /* [columns, tap_count] */
    size_t tap_count;
    int32_t *row_weights, *sums;
    uint8_t *rows; /* those of the source that are read, with the result's columns */
};

static inline void resample_row(uint8_t *out, const uint8_t *in, struct work w, size_t count,
                                size_t channels)
{
    for (size_t x = 0; x < count; x++, w.weights += w.tap_count) {
        const uint8_t *pixel = in + w.taps[x].first * channels;
        int32_t sums[3] = {HALF, HALF, HALF};
        for (size_t k = 0; k < w.taps[x].count; k++)
            for (size_t c = 0; c < channels; c++)
                sums[c] += w.weights[k] * *pixel++;
        for (size_t c = 0; c < channels; c++)
            *out++ = byte_of(sums[c]);
    }
}

static void resample_across(struct work w, struct ps_pixels in, const struct ps_resize_plan *r)
{
    size_t count = r->across.count;
    for (size_t x = 0; x < count; x++) {
        w.taps[x] = find_weights(w.weights + x * w.tap_count, &r->across, r->filter, x);
        w.taps[x].first -= in.left;
    }
    for (size_t y = r->down.first; y < r->down.end; y++, w.rows += count * in.channels) {
        const uint8_t *row = in.data + (y - in.top) * in.row_size;
        if (in.channels == 1)
            resample_row(w.rows, row, w, count, 1);
        else
            resample_row(w.rows, row, w, count, 3);
    }
}

PS_FOR_EACH_ISA
static void mix_rows(uint8_t *restrict out, int32_t *restrict sums, const uint8_t *restrict rows,
                     size_t length, const int32_t *restrict weights, size_t row_count)
{
    for (size_t i = 0; i < length; i++)
        sums[i] = HALF;
    for (size_t k = 0; k < row_count; k++)
        for (size_t i = 0; i < length; i++)
            sums[i] += weights[k] * rows[k * length + i];
    for (size_t i = 0; i < length; i++)
        out[i] = byte_of(sums[i]);
}

int ps_resize(uint8_t *out, struct ps_pixels in, struct ps_resize_plan r, struct ps_buffer *scratch,
              struct ps_error *err)
{
    ps_resize_axis_trim(&r.down, r.filter);
    struct work w = {.tap_count = max_tap_count(&r.across, r.filter)};
    size_t width = r.across.count, length = width * in.channels;
    size_t number_count = width * w.tap_count + length + max_tap_count(&r.down, r.filter);
    size_t size = width * sizeof *w.taps + number_count * sizeof *w.weights;
    w.taps = (void *)ps_pixels_reserve(scratch, size + (r.down.end - r.down.first) * length, err);
    if (!w.taps)
        return -1;
    w.weights = (int32_t *)(w.taps + width);
    w.sums = w.weights + width * w.tap_count;
    w.row_weights = w.sums + length;
    w.rows = scratch->data + size;

    resample_across(w, in, &r);
    for (size_t y = 0; y < r.down.count; y++) {
        struct taps taps = find_weights(w.row_weights, &r.down, r.filter, y);
        mix_rows(out + y * length, w.sums, w.rows + (taps.first - r.down.first) * length, length,
                 w.row_weights, taps.count);
    }
    return 0;
}

void ps_pixels_convert_channels(uint8_t *out, const uint8_t *in, size_t count, size_t channels)
{
    for (size_t i = 0; i < count; i++) {
        if (channels == 3)
            memset(out + 3 * i, in[i], 3);
        else /* BT.601, as JPEG has it */
            out[i] = (uint8_t)((299 * in[3 * i] + 587 * in[3 * i + 1] + 114 * in[3 * i + 2] + 500) /
                               1000);
    }
}

uint8_t *ps_pixels_reserve(struct ps_buffer *buffer, size_t size, struct ps_error *err)
{
    if (size > buffer->capacity) /* a buffer that grows would double */
        ps_buffer_free(buffer);
    buffer->size = 0;
    uint8_t *data = ps_buffer_extend(buffer, size);
    return ps_buffer_check(buffer, err) < 0 ? NULL : data;
}
