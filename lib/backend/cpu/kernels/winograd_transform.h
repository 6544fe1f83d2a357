/* The transforms of Winograd's F(4x4, 3x3), on one vector of channels.
 *
 * The result is A' [(G w G') * (B' x B)] A, for a window x of 6x6 pixels and a tile of 4x4. The
 * polynomials are evaluated at 0, +-2/3, +-3/2 and infinity. Those points round less than the usual
 * +-1 and +-2, and cost no more where a multiply comes free with an add. */
#pragma once

#include "backend/cpu/kernels/simd.h"

enum { PS_TILE = 4, PS_WINDOW = 6, PS_POINTS = PS_WINDOW * PS_WINDOW };

#define PS_NEAR (2.0 / 3)
#define PS_FAR 1.5
#define PS_NEAR_2 (PS_NEAR * PS_NEAR)
#define PS_FAR_2 (PS_FAR * PS_FAR)

/* The reciprocals of the denominators of Lagrange interpolation. */
#define PS_NEAR_SHARE (1 / (2 * PS_NEAR_2 * (PS_NEAR_2 - PS_FAR_2)))
#define PS_FAR_SHARE (1 / (2 * PS_FAR_2 * (PS_FAR_2 - PS_NEAR_2)))

PS_INLINE ps_vector add_scaled(ps_vector sum, double factor, ps_vector v)
{
    return ps_fma(sum, ps_splat((float)factor), v);
}

PS_INLINE ps_vector sub_scaled(ps_vector sum, double factor, ps_vector v)
{
    return ps_fnma(sum, ps_splat((float)factor), v);
}

/* The values at +-point, from the even and the odd part of a polynomial. */
PS_INLINE void at_plus_minus(ps_vector *out, ps_vector even, double point, ps_vector odd)
{
    out[0] = add_scaled(even, point, odd);
    out[1] = sub_scaled(even, point, odd);
}

/* B': 6 to 6. */
PS_INLINE void ps_winograd_input(const ps_vector *d, ps_vector *out)
{
    out[0] = sub_scaled(d[0] + d[4], PS_NEAR_2 + PS_FAR_2, d[2]);
    out[5] = sub_scaled(d[1] + d[5], PS_NEAR_2 + PS_FAR_2, d[3]);
    at_plus_minus(out + 1, sub_scaled(d[4], PS_FAR_2, d[2]), PS_NEAR,
                  sub_scaled(d[3], PS_FAR_2, d[1]));
    at_plus_minus(out + 3, sub_scaled(d[4], PS_NEAR_2, d[2]), PS_FAR,
                  sub_scaled(d[3], PS_NEAR_2, d[1]));
}

/* A': 6 to 4. */
PS_INLINE void ps_winograd_output(const ps_vector *m, ps_vector *out)
{
    ps_vector near_sum = m[1] + m[2], near_gap = m[1] - m[2];
    ps_vector far_sum = m[3] + m[4], far_gap = m[3] - m[4];
    out[0] = m[0] + near_sum + far_sum;
    out[1] = add_scaled((float)PS_NEAR * near_gap, PS_FAR, far_gap);
    out[2] = add_scaled((float)PS_NEAR_2 * near_sum, PS_FAR_2, far_sum);
    out[3] =
        add_scaled(add_scaled(m[5], PS_NEAR_2 * PS_NEAR, near_gap), PS_FAR_2 * PS_FAR, far_gap);
}

/* A: 4 to 6. */
PS_INLINE void ps_winograd_tile(const ps_vector *x, ps_vector *out)
{
    out[0] = x[0];
    out[5] = x[3];
    at_plus_minus(out + 1, add_scaled(x[0], PS_NEAR_2, x[2]), PS_NEAR,
                  add_scaled(x[1], PS_NEAR_2, x[3]));
    at_plus_minus(out + 3, add_scaled(x[0], PS_FAR_2, x[2]), PS_FAR,
                  add_scaled(x[1], PS_FAR_2, x[3]));
}

/* G: 3 to 6. */
PS_INLINE void ps_winograd_filter(const ps_vector *w, ps_vector *out)
{
    out[0] = w[0];
    out[5] = w[2];
    at_plus_minus(out + 1, (float)PS_NEAR_SHARE * add_scaled(w[0], PS_NEAR_2, w[2]),
                  PS_NEAR_SHARE * PS_NEAR, w[1]);
    at_plus_minus(out + 3, (float)PS_FAR_SHARE * add_scaled(w[0], PS_FAR_2, w[2]),
                  PS_FAR_SHARE * PS_FAR, w[1]);
}

/* G': 6 to 3. */
PS_INLINE void ps_winograd_dfilter(const ps_vector *m, ps_vector *out)
{
    ps_vector near = (float)PS_NEAR_SHARE * (m[1] + m[2]),
              far = (float)PS_FAR_SHARE * (m[3] + m[4]);
    out[0] = m[0] + near + far;
    out[1] = add_scaled((float)(PS_NEAR_SHARE * PS_NEAR) * (m[1] - m[2]), PS_FAR_SHARE * PS_FAR,
                        m[3] - m[4]);
    out[2] = add_scaled(add_scaled(m[5], PS_NEAR_2, near), PS_FAR_2, far);
}

/* Applies a one-dimensional transform down the columns of a square, and then along its rows. Steps
 * are in floats. */
PS_INLINE void ps_winograd_transform(void (*line)(const ps_vector *, ps_vector *), size_t in_count,
                                     size_t out_count, const float *from, size_t from_row_step,
                                     size_t from_step, float *to, size_t to_row_step,
                                     size_t to_step)
{
    ps_vector in[PS_WINDOW], out[PS_WINDOW], half[PS_WINDOW][PS_WINDOW];
    PS_FOR_UNROLLED (column, in_count) {
        PS_FOR_UNROLLED (row, in_count)
            in[row] = PS_VECTOR(from + row * from_row_step);
        line(in, out);
        PS_FOR_UNROLLED (row, out_count)
            half[row][column] = out[row];
        from += from_step;
        PS_OPAQUE(from);
    }
    PS_FOR_UNROLLED (row, out_count) {
        line(half[row], out);
        PS_FOR_UNROLLED (column, out_count)
            PS_VECTOR(to + column * to_step) = out[column];
        to += to_row_step;
        PS_OPAQUE(to);
    }
}
