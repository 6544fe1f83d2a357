/* Reference kernels for softmax, cross-entropy and the logistic loss. */
#include "backend/ref/kernel.h"

#include <math.h>

static double log_sum_exp(const float *logits, size_t count)
{
    float top = logits[0];
    double sum = 0;
    for (size_t k = 0; k < count; k++)
        top = fmaxf(top, logits[k]);
    for (size_t k = 0; k < count; k++)
        sum += exp((double)logits[k] - top);
    return top + log(sum);
}

/* Returns class k's smoothed target times its class weight. `share` is the target before
 * smoothing. */
static double weighted_target(const struct ps_attributes *a, double share, size_t k,
                              size_t class_count)
{
    double smoothed = (1.0 - a->smoothing) * share + a->smoothing / (double)class_count;
    return smoothed * (a->class_weights ? a->class_weights[k] : 1);
}

static double target_of(const struct ps_ref_call *c, size_t record, size_t k)
{
    size_t label = (size_t)ps_dtype_read(PS_I32, c->in[1], record);
    return weighted_target(c->a, k == label ? 1 : 0, k, c->a->in.channels);
}

static void cross_entropy(const struct ps_ref_call *c)
{
    size_t classes = c->a->in.channels;
    for (size_t r = 0; r < c->count; r++) {
        const float *logits = c->in[0] + r * classes;
        double total = log_sum_exp(logits, classes), loss = 0;
        for (size_t k = 0; k < classes; k++)
            loss += target_of(c, r, k) > 0 ? target_of(c, r, k) * (total - logits[k]) : 0;
        c->out[0][r] = (float)loss;
    }
}

static void cross_entropy_gradient(const struct ps_ref_call *c)
{
    size_t classes = c->a->in.channels;
    for (size_t r = 0; r < c->count; r++) {
        const float *logits = c->in[0] + r * classes;
        double total = log_sum_exp(logits, classes), target_sum = 0;
        for (size_t k = 0; k < classes; k++)
            target_sum += target_of(c, r, k);
        for (size_t k = 0; k < classes; k++)
            c->out[0][r * classes + k] =
                (float)((target_sum * exp(logits[k] - total) - target_of(c, r, k)) * c->in[2][r]);
    }
}

/* A logit is the second of two classes' logits, of which the first is 0. */
static double logistic_loss(const struct ps_ref_call *c, size_t i)
{
    double x = c->in[0][i], target = c->in[1][i];
    double negative = weighted_target(c->a, 1 - target, 0, 2),
           positive = weighted_target(c->a, target, 1, 2);
    double total = log_sum_exp((const float[]){0, c->in[0][i]}, 2), p = 1 / (1 + exp(-x));
    if (c->op == PS_OP_LOGISTIC_LOSS)
        return negative * total + positive * (total - x);
    return (negative * p - positive * (1 - p)) * c->in[2][i];
}

static double softmax(const struct ps_ref_call *c, size_t i)
{
    size_t channels = c->a->in.channels;
    const float *x = c->in[0] + i / channels * channels;
    float largest = c->in[0][i]; /* gcc 12 for Arm crashes on this loop with a double */
    for (size_t k = 0; c->op == PS_OP_LOG_SOFTMAX && k < channels; k++)
        largest = fmaxf(largest, x[k]);
    double top = largest, sum = 0;
    for (size_t k = 0; k < channels; k++)
        sum += exp(x[k] - top);
    return c->op == PS_OP_SOFTMAX ? 1 / sum : c->in[0][i] - top - log(sum);
}

/* dy times column i of the Jacobian. */
static double softmax_gradient(const struct ps_ref_call *c, size_t i)
{
    const float *dy = c->in[0], *y = c->in[1];
    size_t channels = c->a->in.channels;
    double sum = 0;
    for (size_t k = i / channels * channels; k / channels == i / channels; k++) {
        double delta = k == i ? 1 : 0;
        if (c->op == PS_OP_SOFTMAX_GRADIENT)
            sum += dy[k] * y[k] * (delta - y[i]);
        else
            sum += dy[k] * (delta - exp((double)y[i]));
    }
    return sum;
}

static double element(const struct ps_ref_call *c, size_t i)
{
    if (c->op == PS_OP_MEAN_GRADIENT)
        return 1 / (float)c->count;
    if (c->op == PS_OP_SOFTMAX || c->op == PS_OP_LOG_SOFTMAX)
        return softmax(c, i);
    if (c->op == PS_OP_SOFTMAX_GRADIENT || c->op == PS_OP_LOG_SOFTMAX_GRADIENT)
        return softmax_gradient(c, i);
    return logistic_loss(c, i);
}

void ps_ref_loss(const struct ps_ref_call *c)
{
    if (c->op == PS_OP_CROSS_ENTROPY)
        cross_entropy(c);
    else if (c->op == PS_OP_CROSS_ENTROPY_GRADIENT)
        cross_entropy_gradient(c);
    else
        ps_ref_fill(c, element);
}
