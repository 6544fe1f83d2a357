#include "embedding/table_config.h"

#include <math.h>

#define FTRL_ROOT_MIN 0x1p-10f /* as a share of l1 */

static const struct {
    const char *name;
    enum ps_optimizer_kind kind;
    size_t slot_count;
} optimizers[] = {
    [PS_ROW_SGD] = {"sgd", PS_SGD, 0},
    [PS_ROW_ADAGRAD] = {"adagrad", PS_ADAGRAD, 1},
    [PS_ROW_ADAM] = {"adam", PS_ADAM, 2},
    [PS_ROW_FTRL] = {"ftrl", PS_ADAGRAD, 2},
};

const char *ps_row_optimizer_name(const struct ps_row_rules *rules)
{
    return optimizers[rules->optimizer].name;
}

struct ps_row_form ps_row_form_of(const struct ps_row_rules *rules, size_t width)
{
    return (struct ps_row_form){width, optimizers[rules->optimizer].slot_count,
                                rules->weight_decay > 0};
}

struct ps_row_update ps_row_update_of(const struct ps_row_rules *r, size_t width, double rate,
                                      uint64_t step)
{
    struct ps_optimizer optimizer = {
        optimizers[r->optimizer].kind, 0, r->l2, r->beta1, r->beta2, r->epsilon};
    struct ps_update update = ps_update_of(&optimizer, rate, step);
    /* SparseAdam adds epsilon before it corrects the second moment, and Adam afterwards. */
    if (r->optimizer == PS_ROW_ADAM)
        update.epsilon *= update.second_correction;
    return (struct ps_row_update){r->optimizer == PS_ROW_FTRL,
                                  width,
                                  optimizers[r->optimizer].slot_count,
                                  update,
                                  (float)(r->l1 * r->lr),
                                  (float)(r->l2 * r->lr)};
}

static inline float ftrl_weight(const struct ps_row_update *u, float linear, float root)
{
    float excess = fabsf(linear) - u->l1;
    return excess > 0 ? -copysignf(excess, linear) / (root + u->l2) : 0;
}

/* McMahan's z is kept times the rate, so that a schedule changes the steps and not the weights. A
 * weight that has had no gradient keeps its first value. */
PS_FOR_EACH_ISA static void ftrl(struct ps_row_update u, float *restrict weights,
                                 float *restrict linear, float *restrict squares,
                                 const float *restrict gradient)
{
    for (size_t i = 0; i < u.width; i++) {
        float before = sqrtf(squares[i]);
        squares[i] += gradient[i] * gradient[i];
        float root = sqrtf(squares[i]);
        linear[i] += u.update.rate * gradient[i] - (root - before) * weights[i];
        float weight = ftrl_weight(&u, linear[i], root);
        weights[i] = root > 0 ? weight : weights[i];
    }
}

void ps_row_update_apply(const struct ps_row_update *u, float *floats, const float *gradient)
{
    float *planes[1 + PS_SLOTS_MAX] = {floats, u->slot_count > 0 ? floats + u->width : NULL,
                                       u->slot_count > 1 ? floats + 2 * u->width : NULL};
    if (u->is_ftrl)
        ftrl(*u, floats, floats + u->width, floats + 2 * u->width, gradient);
    else
        ps_update_apply(&u->update, planes, gradient, u->width);
}

void ps_row_update_fit_slots(const struct ps_row_update *u, float *floats)
{
    if (!u->is_ftrl)
        return;
    const float *weights = floats;
    float *linear = floats + u->width, *squares = floats + 2 * u->width;
    for (size_t i = 0; i < u->width; i++) {
        float root = sqrtf(squares[i]);
        if (ftrl_weight(u, linear[i], root) == weights[i])
            continue;
        if (weights[i] == 0) {
            linear[i] = copysignf(u->l1, linear[i]);
            continue;
        }
        /* z holds the weight as its excess over l1, which a tiny root would round away. */
        if (root + u->l2 < u->l1 * FTRL_ROOT_MIN) {
            squares[i] = (u->l1 * FTRL_ROOT_MIN) * (u->l1 * FTRL_ROOT_MIN);
            root = sqrtf(squares[i]);
        }
        linear[i] = -weights[i] * (root + u->l2) - copysignf(u->l1, weights[i]);
    }
}
