#include "metrics/prediction.h"

#include <math.h>

void ps_guess_choose(struct ps_guess *v)
{
    v->best = 0;
    for (size_t i = 1; v->kind == PS_OUTLET_CLASSES && i < v->count; i++)
        if (v->outputs[i] > v->outputs[v->best])
            v->best = i;
}

static double from_best(const struct ps_guess *v, size_t position)
{
    return (double)v->outputs[position] - v->outputs[v->best];
}

void ps_guess_normalise(struct ps_guess *v)
{
    v->total = 0;
    for (size_t i = 0; v->kind == PS_OUTLET_CLASSES && i < v->count; i++)
        v->total += exp(from_best(v, i));
}

size_t ps_guess_part_count(const struct ps_guess *v)
{
    return v->kind == PS_OUTLET_CLASSES ? 1 : v->count;
}

double ps_guess_label(const struct ps_guess *v, size_t part)
{
    return v->targets ? v->targets[part] : (double)v->label;
}

double ps_guess_prediction(const struct ps_guess *v, size_t part)
{
    if (v->kind == PS_OUTLET_CLASSES)
        return (double)v->best;
    return v->kind == PS_OUTLET_BINARY ? (double)(v->outputs[part] > 0) : v->outputs[part];
}

double ps_guess_log_loss(const struct ps_guess *v, size_t part)
{
    if (v->kind == PS_OUTLET_CLASSES)
        return log(v->total) - from_best(v, v->label);
    double logit = v->outputs[part];
    return fmax(logit, 0) - logit * ps_guess_label(v, part) + log1p(exp(-fabs(logit)));
}

double ps_guess_probability(const struct ps_guess *v, size_t position)
{
    return v->kind == PS_OUTLET_CLASSES ? exp(from_best(v, position)) / v->total
                                        : 1 / (1 + exp(-(double)v->outputs[position]));
}

bool ps_guess_is_true(const struct ps_guess *v, size_t position)
{
    return v->kind == PS_OUTLET_CLASSES ? v->label == position : ps_guess_label(v, position) >= 0.5;
}

bool ps_guess_is_right(const struct ps_guess *v)
{
    if (v->kind == PS_OUTLET_CLASSES)
        return v->best == v->label && !isnan(v->outputs[v->best]);
    for (size_t i = 0; i < v->count; i++)
        if (isnan(v->outputs[i]) || (v->outputs[i] > 0) != ps_guess_is_true(v, i))
            return false;
    return true;
}

double ps_guess_rank(const struct ps_guess *v)
{
    float own = v->outputs[v->label];
    size_t ahead = 0;
    for (size_t i = 0; i < v->count; i++)
        ahead += v->outputs[i] > own || (v->outputs[i] == own && i > v->label);
    return isnan(own) ? INFINITY : (double)ahead;
}
