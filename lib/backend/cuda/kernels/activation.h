/* The scalar functions behind the activations; elementwise.h applies them. */
#pragma once

#include "backend/cuda/kernels/host_emulation.h"

INLINE float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

INLINE float softplus(float x)
{
    return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
}

INLINE float normal_cdf(float x)
{
    return erfcf(-x * (float)M_SQRT1_2) / 2;
}

INLINE float normal_density(float x)
{
    return expf(-x * x / 2) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
}
