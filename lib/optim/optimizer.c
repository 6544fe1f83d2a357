#include "optim/optimizer.h"

#include <float.h>
#include <math.h>

const char *ps_optimizer_name(const struct ps_optimizer *optimizer)
{
    static const char *const names[] = {"sgd", "nesterov", "adam", "adamw", "adagrad"};
    return names[optimizer->kind];
}

bool ps_optimizer_has_momentum(const struct ps_optimizer *o)
{
    return ps_optimizer_is_adam(o->kind) ? o->beta1 != 0 : o->momentum != 0;
}

double ps_optimizer_friction(const struct ps_optimizer *optimizer)
{
    return fmax(1 - optimizer->momentum, 0.01);
}

size_t ps_optimizer_slot_count(const struct ps_optimizer *optimizer)
{
    if (ps_optimizer_is_adam(optimizer->kind))
        return 2;
    return optimizer->kind == PS_ADAGRAD || optimizer->momentum != 0;
}

bool ps_optimizer_shares_slots(const struct ps_optimizer *optimizer,
                               const struct ps_optimizer *other)
{
    return ps_optimizer_slot_count(optimizer) == ps_optimizer_slot_count(other) &&
           (optimizer->kind == PS_ADAGRAD) == (other->kind == PS_ADAGRAD);
}

struct ps_update ps_update_of(const struct ps_optimizer *o, double rate, uint64_t step)
{
    return (struct ps_update){
        .kind = (enum ps_optimizer_kind)o->kind,
        .rate = (float)(ps_optimizer_is_adam(o->kind) ? rate / (1 - pow(o->beta1, (double)step))
                                                      : rate),
        .decay = (float)(o->kind == PS_ADAMW ? 0 : o->weight_decay),
        .shrink = (float)(o->kind == PS_ADAMW ? 1 - rate * o->weight_decay : 1),
        .momentum = (float)o->momentum,
        .epsilon = (float)o->epsilon,
        .first_gain = (float)(1 - o->beta1),
        .second_keep = (float)o->beta2,
        .second_gain = (float)(1 - o->beta2),
        .second_correction = (float)(1 / sqrt(1 - pow(o->beta2, (double)step))),
    };
}

/* The slots of a dead unit decay into subnormals and stay there, which is slow on many processors
 * and too small to move a weight. */
static float flushed(float value)
{
    return fabsf(value) < FLT_MIN ? 0 : value;
}

PS_FOR_EACH_ISA static void plain(struct ps_update u, float *restrict weights,
                                  const float *restrict gradient, size_t count)
{
    for (size_t i = 0; i < count; i++)
        weights[i] -= u.rate * (gradient[i] + u.decay * weights[i]);
}

PS_FOR_EACH_ISA static void with_momentum(struct ps_update u, float *restrict weights,
                                          float *restrict velocity, const float *restrict gradient,
                                          size_t count)
{
    float direct = u.kind == PS_NESTEROV ? 1 : 0, carried = u.kind == PS_NESTEROV ? u.momentum : 1;
    for (size_t i = 0; i < count; i++) {
        float slope = gradient[i] + u.decay * weights[i];
        velocity[i] = flushed(u.momentum * velocity[i] + slope);
        weights[i] -= u.rate * (direct * slope + carried * velocity[i]);
    }
}

PS_FOR_EACH_ISA static void adam(struct ps_update u, float *restrict weights, float *restrict first,
                                 float *restrict second, const float *restrict gradient,
                                 size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float slope = gradient[i] + u.decay * weights[i];
        first[i] = flushed(first[i] + u.first_gain * (slope - first[i]));
        second[i] = flushed(u.second_keep * second[i] + u.second_gain * slope * slope);
        weights[i] = u.shrink * weights[i] -
                     u.rate * (first[i] / (sqrtf(second[i]) * u.second_correction + u.epsilon));
    }
}

PS_FOR_EACH_ISA static void adagrad(struct ps_update u, float *restrict weights,
                                    float *restrict squares, const float *restrict gradient,
                                    size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float slope = gradient[i] + u.decay * weights[i];
        squares[i] += slope * slope;
        weights[i] -= u.rate * (slope / (sqrtf(squares[i]) + u.epsilon));
    }
}

void ps_update_apply(const struct ps_update *u, float *const *planes, const float *gradient,
                     size_t count)
{
    if (ps_optimizer_is_adam(u->kind))
        adam(*u, planes[0], planes[1], planes[2], gradient, count);
    else if (u->kind == PS_ADAGRAD)
        adagrad(*u, planes[0], planes[1], gradient, count);
    else if (planes[1])
        with_momentum(*u, planes[0], planes[1], gradient, count);
    else
        plain(*u, planes[0], gradient, count);
}

PS_FOR_EACH_ISA void ps_update_coast(const struct ps_update *u, double step_count,
                                     const float *const *planes, float *restrict out, size_t count)
{
    double kept = ps_optimizer_is_adam(u->kind) ? 1 - u->first_gain : u->momentum;
    float reach = (float)(u->rate * (kept < 1 ? kept * (1 - pow(kept, step_count)) / (1 - kept)
                                              : step_count));
    const float *weights = planes[0], *first = planes[1], *second = planes[2];
    if (ps_optimizer_is_adam(u->kind))
        for (size_t i = 0; i < count; i++)
            out[i] = weights[i] -
                     reach * (first[i] / (sqrtf(second[i]) * u->second_correction + u->epsilon));
    else
        for (size_t i = 0; i < count; i++)
            out[i] = weights[i] - reach * first[i];
}
