/* CPU kernels for softmax, cross-entropy and the logistic loss.
 *
 * They compute in doubles, so that the C library's last bits, which differ by release, round
 * away. */
#include "backend/cpu/kernels/dispatch.h"

#include <math.h>

/* The largest logit, and the sum of exp(logit - top) over all classes. */
struct normalizer {
    double top, total;
};

static struct normalizer normalizer_of(const float *logits, size_t classes)
{
    struct normalizer n = {logits[0]};
    for (size_t k = 1; k < classes; k++)
        n.top = logits[k] > n.top ? logits[k] : n.top;
    for (size_t k = 0; k < classes; k++)
        n.total += exp(logits[k] - n.top);
    return n;
}

/* Returns the log-probability of the class `one`. Writes each class's probability too, unless
 * `probabilities` is NULL. */
static double log_probability(const float *logits, size_t classes, size_t one, float *probabilities)
{
    struct normalizer n = normalizer_of(logits, classes);
    for (size_t k = 0; probabilities && k < classes; k++)
        probabilities[k] = (float)(exp(logits[k] - n.top) / n.total);
    return logits[one] - n.top - log(n.total);
}

static void softmax(const struct ps_cpu_call *c)
{
    for (size_t at = 0; at < ps_cpu_total(c); at += c->a->in.channels)
        log_probability(c->in[0] + at, c->a->in.channels, 0, c->out[0] + at);
}

static void softmax_gradient(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels;
    for (size_t at = 0; at < ps_cpu_total(c); at += channels) {
        const float *dy = c->in[0] + at, *y = c->in[1] + at;
        double mean = 0;
        for (size_t k = 0; k < channels; k++)
            mean += (double)dy[k] * y[k];
        for (size_t k = 0; k < channels; k++)
            c->out[0][at + k] = (float)(y[k] * (dy[k] - mean));
    }
}

static void log_softmax(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels;
    for (size_t at = 0; at < ps_cpu_total(c); at += channels) {
        struct normalizer n = normalizer_of(c->in[0] + at, channels);
        double log_total = log(n.total);
        for (size_t k = at; k < at + channels; k++)
            c->out[0][k] = (float)(c->in[0][k] - n.top - log_total);
    }
}

static void log_softmax_gradient(const struct ps_cpu_call *c)
{
    size_t channels = c->a->in.channels;
    for (size_t at = 0; at < ps_cpu_total(c); at += channels) {
        const float *dy = c->in[0] + at, *y = c->in[1] + at;
        double total = 0;
        for (size_t k = 0; k < channels; k++)
            total += dy[k];
        for (size_t k = 0; k < channels; k++)
            c->out[0][at + k] = (float)(dy[k] - exp((double)y[k]) * total);
    }
}

static size_t label_of(const struct ps_cpu_call *c)
{
    return (size_t)((const int32_t *)(const void *)c->in[1])[0];
}

static float weight_of(const struct ps_attributes *a, size_t k)
{
    return a->class_weights ? a->class_weights[k] : 1;
}

/* The sum over the classes of the smoothed target times the class weight. */
static double total_target(const struct ps_cpu_call *c)
{
    const struct ps_attributes *a = c->a;
    if (!a->class_weights)
        return 1;
    double target_sum = (1.0 - a->smoothing) * a->class_weights[label_of(c)];
    for (size_t k = 0; a->smoothing > 0 && k < a->in.channels; k++)
        target_sum += a->smoothing * a->class_weights[k] / (double)a->in.channels;
    return target_sum;
}

static void cross_entropy(const struct ps_cpu_call *c)
{
    const float *logits = c->in[0];
    size_t classes = c->a->in.channels, label = label_of(c);
    double lead = 0; /* of the label's logit over the mean */
    for (size_t k = 0; c->a->smoothing > 0 && k < classes; k++)
        lead += weight_of(c->a, k) * ((double)logits[label] - logits[k]) / (double)classes;
    *c->out[0] = (float)(c->a->smoothing * lead -
                         total_target(c) * log_probability(logits, classes, label, NULL));
}

static void cross_entropy_gradient(const struct ps_cpu_call *c)
{
    const struct ps_attributes *a = c->a;
    size_t classes = a->in.channels, label = label_of(c);
    float *dx = c->out[0], count = (float)c->batch_count, smoothing = a->smoothing / (float)classes;
    double target_sum = total_target(c),
           miss = expm1(log_probability(c->in[0], classes, label, dx));
    for (size_t k = 0; k < classes; k++)
        dx[k] *= (float)target_sum;
    dx[label] =
        (float)(target_sum * miss + (target_sum - weight_of(a, label) * (1.0 - a->smoothing)));
    /* Exactly 1 for a loss without a weight, whose bits are then those of a plain division. */
    float weight = *c->in[2] / (1 / count);
    for (size_t k = 0; k < classes; k++)
        dx[k] = (dx[k] - smoothing * weight_of(a, k)) / count * weight;
}

/* The smoothed targets of the two classes, times their class weights. */
struct targets {
    double negative, positive;
};

static struct targets targets_of(const struct ps_attributes *a, double target)
{
    target += a->smoothing * (0.5 - target);
    return (struct targets){weight_of(a, 0) * (1 - target), weight_of(a, 1) * target};
}

static void logistic_loss(const struct ps_cpu_call *c)
{
    for (size_t i = 0, total = ps_cpu_total(c); i < total; i++) {
        struct targets p = targets_of(c->a, c->in[1][i]);
        double x = c->in[0][i];
        c->out[0][i] = (float)((p.negative + p.positive) * log1p(exp(-fabs(x))) +
                               x * (x > 0 ? p.negative : -p.positive));
    }
}

static void logistic_loss_gradient(const struct ps_cpu_call *c)
{
    for (size_t i = 0, total = ps_cpu_total(c); i < total; i++) {
        struct targets p = targets_of(c->a, c->in[1][i]);
        double x = c->in[0][i], e = exp(-fabs(x));
        c->out[0][i] = (float)((x > 0 ? p.negative - p.positive * e : p.negative * e - p.positive) /
                               (1 + e) * c->in[2][i]);
    }
}

static void mean_gradient(const struct ps_cpu_call *c)
{
    for (size_t r = 0; r < c->record_count; r++)
        c->out[0][r] = 1 / (float)c->batch_count;
}

const struct ps_cpu_kernel PS_PER_ISA(ps_cpu_loss)[PS_OP_COUNT] = {
    [PS_OP_SOFTMAX] = {.needs = ps_cpu_small_needs, .sub_batch = softmax},
    [PS_OP_SOFTMAX_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = softmax_gradient},
    [PS_OP_LOG_SOFTMAX] = {.needs = ps_cpu_small_needs, .sub_batch = log_softmax},
    [PS_OP_LOG_SOFTMAX_GRADIENT] = {.needs = ps_cpu_small_needs, .sub_batch = log_softmax_gradient},
    [PS_OP_CROSS_ENTROPY] = {.record = cross_entropy},
    [PS_OP_CROSS_ENTROPY_GRADIENT] = {.record = cross_entropy_gradient},
    [PS_OP_LOGISTIC_LOSS] = {.needs = ps_cpu_small_needs, .sub_batch = logistic_loss},
    [PS_OP_LOGISTIC_LOSS_GRADIENT] = {.needs = ps_cpu_small_needs,
                                      .sub_batch = logistic_loss_gradient},
    [PS_OP_MEAN_GRADIENT] = {.sub_batch = mean_gradient},
};
