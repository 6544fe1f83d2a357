#include "metrics/prediction.h"

#include <math.h>

void ps_prediction_find_argmax(struct ps_prediction *p)
{
    p->argmax = 0;
    for (size_t i = 1; p->kind == PS_OUTPUT_CLASSES && i < p->count; i++)
        if (p->outputs[i] > p->outputs[p->argmax])
            p->argmax = i;
}

static double shifted_logit(const struct ps_prediction *p, size_t position)
{
    return (double)p->outputs[position] - p->outputs[p->argmax];
}

void ps_prediction_normalise(struct ps_prediction *p)
{
    p->exp_sum = 0;
    for (size_t i = 0; p->kind == PS_OUTPUT_CLASSES && i < p->count; i++)
        p->exp_sum += exp(shifted_logit(p, i));
}

double ps_prediction_value(const struct ps_prediction *p, size_t part)
{
    if (p->kind == PS_OUTPUT_CLASSES)
        return (double)p->argmax;
    return p->kind == PS_OUTPUT_BINARY ? (double)(p->outputs[part] > 0) : p->outputs[part];
}

double ps_logit_log_loss(double logit, double label)
{
    return fmax(logit, 0) - logit * label + log1p(exp(-fabs(logit)));
}

double ps_prediction_log_loss(const struct ps_prediction *p, size_t part)
{
    if (p->kind == PS_OUTPUT_CLASSES)
        return log(p->exp_sum) - shifted_logit(p, p->label);
    return ps_logit_log_loss(p->outputs[part], ps_prediction_label(p, part));
}

double ps_prediction_log_odds(const struct ps_prediction *p, size_t class)
{
    if (ps_output_is_two_class(p->kind, p->count)) {
        double logit = p->count == 1 ? p->outputs[0] : (double)p->outputs[1] - p->outputs[0];
        return class ? logit : -logit;
    }
    if (p->kind == PS_OUTPUT_BINARY)
        return p->outputs[class];
    /* The rest is summed anew, as 1 minus a probability near 1 has no digits left. */
    double highest = -INFINITY, rest = 0;
    for (size_t i = 0; i < p->count; i++)
        highest = i == class ? highest : fmax(highest, p->outputs[i]);
    for (size_t i = 0; i < p->count; i++)
        rest += i == class ? 0 : exp(p->outputs[i] - highest);
    return p->outputs[class] - highest - log(rest);
}

double ps_prediction_class_label(const struct ps_prediction *p, size_t class)
{
    if (p->kind == PS_OUTPUT_CLASSES)
        return p->label == class;
    if (p->count > 1)
        return ps_prediction_label(p, class);
    return class ? ps_prediction_label(p, 0) : 1 - ps_prediction_label(p, 0);
}

double ps_prediction_probability(const struct ps_prediction *p, size_t position)
{
    return p->kind == PS_OUTPUT_CLASSES ? exp(shifted_logit(p, position)) / p->exp_sum
                                        : 1 / (1 + exp(-(double)p->outputs[position]));
}

double ps_prediction_rank(const struct ps_prediction *p)
{
    float logit = p->outputs[p->label];
    size_t ahead = 0;
    for (size_t i = 0; i < p->count; i++)
        ahead += p->outputs[i] > logit || (p->outputs[i] == logit && i > p->label);
    return isnan(logit) ? INFINITY : (double)ahead;
}
