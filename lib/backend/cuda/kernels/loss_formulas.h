/* The scalar parts of the losses. elementwise.h applies the logistic loss, and softmax_layer_norm.h
 * has softmax and cross-entropy. */
#pragma once

#include "backend/cuda/kernels/activation.h"

/* Returns class k's smoothed target times its class weight. `share` is the target before
 * smoothing. */
INLINE float weighted_target(const struct ps_attributes *a, float share, uint32_t k,
                             uint32_t class_count)
{
    float smoothed = (1 - a->smoothing) * share + a->smoothing / (float)class_count;
    return a->class_weights ? smoothed * a->class_weights[k] : smoothed;
}

INLINE float logistic_loss(const struct ps_attributes *a, float x, float target)
{
    return weighted_target(a, 1 - target, 0, 2) * softplus(x) +
           weighted_target(a, target, 1, 2) * softplus(-x);
}

INLINE float logistic_loss_derivative(const struct ps_attributes *a, float x, float target)
{
    return weighted_target(a, 1 - target, 0, 2) * sigmoid(x) -
           weighted_target(a, target, 1, 2) * sigmoid(-x);
}
