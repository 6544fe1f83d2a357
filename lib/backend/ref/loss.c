/* Reference kernels of the losses. */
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

/* What class k counts for, if its share of the label is that. */
static double pull_of(const struct ps_attributes *a, double share, size_t k, size_t class_count)
{
    double smoothed = (1.0 - a->smoothing) * share + a->smoothing / (double)class_count;
    return smoothed * (a->class_weights ? a->class_weights[k] : 1);
}

static double target_of(const struct ps_ref_call *c, size_t record, size_t k)
{
    bool is_label = k == (size_t)ps_dtype_read(PS_I32, c->in[1], record);
    return pull_of(c->a, is_label, k, c->a->in.channels);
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
        double total = log_sum_exp(logits, classes), pull = 0;
        for (size_t k = 0; k < classes; k++)
            pull += target_of(c, r, k);
        for (size_t k = 0; k < classes; k++)
            c->out[0][r * classes + k] =
                (float)((pull * exp(logits[k] - total) - target_of(c, r, k)) * c->in[2][r]);
    }
}

/* A logit is the second of two classes' scores, of which the first is 0. */
static void logistic_loss(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double total = log_sum_exp((const float[]){0, c->in[0][i]}, 2), target = c->in[1][i];
        c->out[0][i] = (float)(pull_of(c->a, 1 - target, 0, 2) * total +
                               pull_of(c->a, target, 1, 2) * (total - c->in[0][i]));
    }
}

static void logistic_loss_gradient(const struct ps_ref_call *c)
{
    for (size_t i = 0; i < ps_ref_total(c); i++) {
        double p = 1 / (1 + exp(-(double)c->in[0][i])), target = c->in[1][i];
        double slope = pull_of(c->a, 1 - target, 0, 2) * p - pull_of(c->a, target, 1, 2) * (1 - p);
        c->out[0][i] = (float)(slope * c->in[2][i]);
    }
}

static void share(const struct ps_ref_call *c)
{
    for (size_t r = 0; r < c->count; r++)
        c->out[0][r] = 1 / (float)c->count;
}

ps_ref_kernel *const ps_ref_loss[PS_OP_COUNT] = {
    [PS_OP_CROSS_ENTROPY] = cross_entropy,
    [PS_OP_CROSS_ENTROPY_GRADIENT] = cross_entropy_gradient,
    [PS_OP_LOGISTIC_LOSS] = logistic_loss,
    [PS_OP_LOGISTIC_LOSS_GRADIENT] = logistic_loss_gradient,
    [PS_OP_SHARE] = share,
};
