/* Convolution and its gradients, by their definitions. */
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

void solve(const struct problem *p, float *const *values)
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
