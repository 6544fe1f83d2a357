/* Convolution and batch norm, by their definitions. */
#include "dnn.h"

#include <math.h>

/* One pixel of y and one row of the filter. With channels last, the taps that fall inside the
 * image are adjacent in both x and w. */
static void convolve_row(const struct problem *p, float *x, float *w, float *y, size_t count)
{
    const struct tensor *filter = &p->tensors[W];
    size_t step = filter->h * filter->w * filter->c;
    for (size_t k = 0; k < filter->n; k++)
        if (p->pattern == FORWARD)
            y[k] += dot(x, w + k * step, count);
        else if (p->pattern == BACKWARD_DATA)
            add_scaled(x, w + k * step, y[k], count);
        else
            add_scaled(w + k * step, x, y[k], count);
}

static void convolve(const struct problem *p, float *const *values)
{
    const struct tensor *x = &p->tensors[X], *w = &p->tensors[W], *y = &p->tensors[Y];
    for (size_t pixel = 0; pixel < y->n * y->h * y->w; pixel++) {
        /* These count from the corner of the padding. */
        size_t n = pixel / (y->h * y->w), top = pixel / y->w % y->h * p->strides[0],
               left = pixel % y->w * p->strides[1], first = PS_MAX(left, p->pads[1]),
               end = PS_MIN(left + w->w, p->pads[1] + x->w);
        for (size_t row = PS_MAX(top, p->pads[0]);
             first < end && row < PS_MIN(top + w->h, p->pads[0] + x->h); row++)
            convolve_row(
                p, values[X] + ((n * x->h + row - p->pads[0]) * x->w + first - p->pads[1]) * x->c,
                values[W] + ((row - top) * w->w + first - left) * w->c, values[Y] + pixel * y->c,
                (end - first) * x->c);
    }
}

static void norm_channel(const struct problem *p, float *const *v, size_t c)
{
    size_t step = p->tensors[X].c, end = tensor_count(&p->tensors[X]), count = end / step;
    double sum = 0, squares = 0;
    for (size_t i = c; i < end; i += step)
        sum += v[X][i];
    double mean = sum / (double)count;
    for (size_t i = c; i < end; i += step)
        squares += (v[X][i] - mean) * (v[X][i] - mean);
    v[MEAN][c] = (float)mean;
    v[INVERSE][c] = (float)(1 / sqrt(squares / (double)count + *v[EPSILON]));
    for (size_t i = c; i < end; i += step) {
        float y = (v[X][i] - v[MEAN][c]) * v[INVERSE][c] * v[GAIN][c] + v[BIAS][c];
        y += v[ADDEND] ? v[ADDEND][i] : 0;
        v[Y][i] = p->has_relu && y < 0 ? 0 : y;
    }
}

static void norm_channel_backward(const struct problem *p, float *const *v, size_t c)
{
    size_t step = p->tensors[X].c, end = tensor_count(&p->tensors[X]), count = end / step;
    double mean = v[MEAN][c], inverse = v[INVERSE][c], dgain = 0, dbias = 0;
    for (size_t i = c; i < end; i += step) {
        dgain += v[Y][i] * (v[X][i] - mean) * inverse;
        dbias += v[Y][i];
    }
    v[DGAIN][c] = (float)dgain;
    v[DBIAS][c] = (float)dbias;
    for (size_t i = c; i < end; i += step)
        v[DX][i] =
            (float)(v[GAIN][c] * inverse *
                    (v[Y][i] - (dbias + (v[X][i] - mean) * inverse * dgain) / (double)count));
}

void solve(const struct problem *p, float *const *values)
{
    if (p->pattern < NORM_FORWARD)
        convolve(p, values);
    for (size_t c = 0; p->pattern >= NORM_FORWARD && c < p->tensors[X].c; c++)
        (p->pattern == NORM_FORWARD ? norm_channel : norm_channel_backward)(p, values, c);
}
