#include "metrics/prediction.h"

#include <math.h>

void ps_guess_choose(struct ps_guess *p)
{
    p->best = 0;
    for (size_t i = 1; p->kind == PS_OUTPUT_CLASSES && i < p->count; i++)
        if (p->outputs[i] > p->outputs[p->best])
            p->best = i;
}

static double shifted_logit(const struct ps_guess *p, size_t position)
{
    return (double)p->outputs[position] - p->outputs[p->best];
}

void ps_guess_normalise(struct ps_guess *p)
{
    p->total = 0;
    for (size_t i = 0; p->kind == PS_OUTPUT_CLASSES && i < p->count; i++)
        p->total += exp(shifted_logit(p, i));
}

size_t ps_guess_part_count(const struct ps_guess *p)
{
    return p->kind == PS_OUTPUT_CLASSES ? 1 : p->count;
}

double ps_guess_label(const struct ps_guess *p, size_t part)
{
    return p->targets ? p->targets[part] : (double)p->label;
}

double ps_guess_prediction(const struct ps_guess *p, size_t part)
{
    if (p->kind == PS_OUTPUT_CLASSES)
        return (double)p->best;
    return p->kind == PS_OUTPUT_BINARY ? (double)(p->outputs[part] > 0) : p->outputs[part];
}

double ps_guess_log_loss(const struct ps_guess *p, size_t part)
{
    if (p->kind == PS_OUTPUT_CLASSES)
        return log(p->total) - shifted_logit(p, p->label);
    double logit = p->outputs[part];
    return fmax(logit, 0) - logit * ps_guess_label(p, part) + log1p(exp(-fabs(logit)));
}

double ps_guess_probability(const struct ps_guess *p, size_t position)
{
    return p->kind == PS_OUTPUT_CLASSES ? exp(shifted_logit(p, position)) / p->total
                                        : 1 / (1 + exp(-(double)p->outputs[position]));
}

bool ps_guess_is_true(const struct ps_guess *p, size_t position)
{
    return p->kind == PS_OUTPUT_CLASSES ? p->label == position : ps_guess_label(p, position) >= 0.5;
}

bool ps_guess_is_right(const struct ps_guess *p)
{
    if (p->kind == PS_OUTPUT_CLASSES)
        return p->best == p->label && !isnan(p->outputs[p->best]);
    for (size_t i = 0; i < p->count; i++)
        if (isnan(p->outputs[i]) || (p->outputs[i] > 0) != ps_guess_is_true(p, i))
            return false;
    return true;
}

double ps_guess_rank(const struct ps_guess *p)
{
    float logit = p->outputs[p->label];
    size_t ahead = 0;
    for (size_t i = 0; i < p->count; i++)
        ahead += p->outputs[i] > logit || (p->outputs[i] == logit && i > p->label);
    return isnan(logit) ? INFINITY : (double)ahead;
}
