/* Index arithmetic on channels-last images, for the reference kernels that move pixels. */
#pragma once

#include "graph/op.h"

/* An element of [records, height, width, channels]. Row and column may lie outside. */
struct position {
    size_t record;
    ptrdiff_t row, column;
    size_t channel;
};

static inline struct position position_of(struct ps_extent e, size_t index)
{
    size_t pixel = index / e.channels;
    return (struct position){.record = pixel / e.width / e.height,
                             .row = (ptrdiff_t)(pixel / e.width % e.height),
                             .column = (ptrdiff_t)(pixel % e.width),
                             .channel = index % e.channels};
}

static inline bool is_inside(struct ps_extent e, struct position p)
{
    return p.row >= 0 && (size_t)p.row < e.height && p.column >= 0 && (size_t)p.column < e.width &&
           p.channel < e.channels;
}

static inline size_t index_of(struct ps_extent e, struct position p)
{
    return ((p.record * e.height + (size_t)p.row) * e.width + (size_t)p.column) * e.channels +
           p.channel;
}

static inline float read_or_zero(const float *values, struct ps_extent e, struct position p)
{
    return is_inside(e, p) ? values[index_of(e, p)] : 0;
}

/* Returns the position in x of the tap-th pixel in the window of y's position p. */
static inline struct position under_tap(const struct ps_attributes *a, struct position p,
                                        size_t tap)
{
    p.row = p.row * (ptrdiff_t)a->stride + (ptrdiff_t)(tap / a->size) - (ptrdiff_t)a->pad;
    p.column = p.column * (ptrdiff_t)a->stride + (ptrdiff_t)(tap % a->size) - (ptrdiff_t)a->pad;
    return p;
}

/* The inverse: moves p from x to the position in y whose window has p as its tap-th pixel. Returns
 * whether there is such a position. */
static inline bool over_tap(const struct ps_attributes *a, struct position *p, size_t tap)
{
    ptrdiff_t stride = (ptrdiff_t)a->stride;
    ptrdiff_t row = p->row + (ptrdiff_t)a->pad - (ptrdiff_t)(tap / a->size);
    ptrdiff_t column = p->column + (ptrdiff_t)a->pad - (ptrdiff_t)(tap % a->size);
    *p = (struct position){.record = p->record, .row = row / stride, .column = column / stride};
    return row % stride == 0 && column % stride == 0 && is_inside(a->out, *p);
}
