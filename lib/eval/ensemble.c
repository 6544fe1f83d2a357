#include "eval/ensemble.h"

#include "executor/metrics_update.h"

#include <math.h>

/* A logit under a sigmoid has a sum for no and one for yes, just like a softmax of two. */
static size_t sum_count(const struct ps_output_spec *outlet)
{
    return outlet->count * (outlet->kind == PS_OUTLET_BINARY ? 2 : 1);
}

static bool classifies(const struct ps_output_spec *outlet)
{
    return outlet->kind == PS_OUTLET_CLASSES || outlet->kind == PS_OUTLET_BINARY;
}

int ps_ensemble_open(struct ps_ensemble *e, struct ps_arena *arena, const struct ps_model *first,
                     size_t capacity, struct ps_error *err)
{
    e->model = first;
    for (size_t i = 0; i < first->outlet_count; i++) {
        const struct ps_output_spec *outlet = &first->outlets[i];
        if (!(e->sums[i] =
                  ps_arena_allocate(arena, capacity, sum_count(outlet) * sizeof(double), err)) ||
            !(e->outputs[i] =
                  ps_arena_allocate(arena, capacity, outlet->count * sizeof(float), err)))
            return -1;
    }
    return (e->losses = ps_arena_allocate(arena, capacity, sizeof *e->losses, err)) ? 0 : -1;
}

int ps_ensemble_check(const struct ps_ensemble *e, const struct ps_model *model,
                      struct ps_error *err)
{
    if (model->outlet_count != e->model->outlet_count)
        return ps_fail(err, "it has %zu outputs, and the ensemble's first has %zu",
                       model->outlet_count, e->model->outlet_count);
    for (size_t i = 0; i < model->outlet_count; i++) {
        const struct ps_output_spec *own = &model->outlets[i], *first = &e->model->outlets[i];
        bool is_pair = classifies(own) && classifies(first) && sum_count(own) == 2;
        if (sum_count(own) != sum_count(first) || (own->kind != first->kind && !is_pair))
            return ps_fail(err, "its `%s` is not of the kind and size of the first one's `%s`",
                           own->name, first->name);
        if (own->kind == PS_OUTLET_PLAIN)
            continue;
        const struct ps_field *label = &model->schema.fields[own->label_field],
                              *wanted = &e->model->schema.fields[first->label_field];
        if (strcmp(label->name, wanted->name) != 0)
            return ps_fail(err, "it predicts `%s`, and the ensemble's first predicts `%s`",
                           label->name, wanted->name);
        if (ps_field_check_fit(label, wanted, err) < 0)
            return ps_fail_within(err, "it does not go with the ensemble's first");
    }
    return 0;
}

/* log(exp(x) + exp(y)) */
static double add_logarithms(double x, double y)
{
    return x == y ? x + M_LN2 : (x > y ? x : y) + log1p(exp(-fabs(x - y)));
}

static void add_record(double *sums, bool is_first, const struct ps_output_spec *outlet,
                       const float *outputs)
{
    struct ps_guess guess = {outlet->kind, outlet->count, outputs};
    ps_guess_choose(&guess);
    ps_guess_normalise(&guess);
    double shift = outlet->kind == PS_OUTLET_CLASSES ? outputs[guess.best] + log(guess.total) : 0;
    for (size_t k = 0; k < sum_count(outlet); k++) {
        double term = outlet->kind == PS_OUTLET_BINARY
                          ? -add_logarithms(0, k % 2 ? -outputs[k / 2] : outputs[k / 2])
                          : outputs[k] - shift;
        sums[k] = is_first             ? term
                  : classifies(outlet) ? add_logarithms(sums[k], term)
                                       : sums[k] + term;
    }
}

void ps_ensemble_add(struct ps_ensemble *e, const struct ps_executor *engine)
{
    for (size_t i = 0; i < e->model->outlet_count; i++) {
        const struct ps_output_spec *outlet = &engine->model.outlets[i];
        for (size_t r = 0; r < engine->batch.count; r++)
            add_record(e->sums[i] + r * sum_count(outlet), e->member_count == 0, outlet,
                       engine->outputs[i] + r * outlet->count);
    }
    e->member_count++;
}

static double loss_of(struct ps_guess guess)
{
    double sum = 0;
    ps_guess_normalise(&guess);
    for (size_t part = 0; part < ps_guess_part_count(&guess); part++) {
        double miss = ps_guess_prediction(&guess, part) - ps_guess_label(&guess, part);
        sum += guess.kind == PS_OUTLET_VALUES ? miss * miss : ps_guess_log_loss(&guess, part);
    }
    return sum / (double)ps_guess_part_count(&guess);
}

void ps_ensemble_finish(struct ps_ensemble *e, size_t count, const struct ps_batch *labelled)
{
    double members = (double)e->member_count;
    memset(e->losses, 0, count * sizeof *e->losses);
    for (size_t i = 0; i < e->model->outlet_count; i++) {
        const struct ps_output_spec *outlet = &e->model->outlets[i];
        const double *sums = e->sums[i];
        for (size_t k = 0; k < count * outlet->count; k++)
            e->outputs[i][k] =
                (float)(outlet->kind == PS_OUTLET_BINARY ? sums[2 * k + 1] - sums[2 * k]
                        : classifies(outlet)             ? sums[k] - log(members)
                                                         : sums[k] / members);
        for (size_t r = 0; labelled && outlet->kind != PS_OUTLET_PLAIN && r < count; r++)
            e->losses[r] += (float)loss_of(
                ps_metrics_update_judge(e->model, outlet, labelled, e->outputs[i], r));
    }
    e->member_count = 0;
}
