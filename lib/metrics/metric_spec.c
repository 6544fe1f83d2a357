#include "metrics/metric_spec.h"

#include <string.h>

enum {
    CLASSES = 1 << PS_OUTLET_CLASSES,
    CHOICES = CLASSES | 1 << PS_OUTLET_BINARY,
    VALUES = 1 << PS_OUTLET_VALUES,
};

static const struct ps_formula_step accuracy[] = {{PS_FORMULA_MEAN, 1}, {PS_FORMULA_IS_CORRECT}};
static const struct ps_formula_step log_loss[] = {{PS_FORMULA_MEAN, 1}, {PS_FORMULA_LOG_LOSS}};
static const struct ps_formula_step top_5[] = {
    {PS_FORMULA_MEAN, 3}, {PS_FORMULA_RANK}, {PS_FORMULA_NUMBER, 5}, {PS_FORMULA_LESS}};
static const struct ps_formula_step mae[] = {{PS_FORMULA_MEAN, 4},
                                             {PS_FORMULA_PREDICTION},
                                             {PS_FORMULA_LABEL},
                                             {PS_FORMULA_SUBTRACT},
                                             {PS_FORMULA_ABS}};
static const struct ps_formula_step rmse[] = {
    {PS_FORMULA_MEAN, 5},   {PS_FORMULA_PREDICTION}, {PS_FORMULA_LABEL}, {PS_FORMULA_SUBTRACT},
    {PS_FORMULA_NUMBER, 2}, {PS_FORMULA_POWER},      {PS_FORMULA_SQRT}};

#define FORMULA(steps) .formula = {steps, PS_COUNT_OF(steps)}

const struct ps_metric_spec ps_builtin_metrics[] = {
    {"accuracy", PS_METRIC_FORMULA, PS_SENSE_HIGHER, CHOICES, FORMULA(accuracy)},
    {"top_5", PS_METRIC_FORMULA, PS_SENSE_HIGHER, CLASSES, FORMULA(top_5), .is_minor = true},
    {"log_loss", PS_METRIC_FORMULA, PS_SENSE_LOWER, CHOICES, FORMULA(log_loss), .is_minor = true},
    {"auc", PS_METRIC_AUC, PS_SENSE_HIGHER, CHOICES},
    {"precision", PS_METRIC_PRECISION, PS_SENSE_HIGHER, CHOICES, .is_minor = true},
    {"recall", PS_METRIC_RECALL, PS_SENSE_HIGHER, CHOICES, .is_minor = true},
    {"f1", PS_METRIC_F1, PS_SENSE_HIGHER, CHOICES, .is_minor = true},
    {"confusion", PS_METRIC_SPEC_CONFUSION, PS_SENSE_UNKNOWN, CHOICES},
    {"mae", PS_METRIC_FORMULA, PS_SENSE_LOWER, VALUES, FORMULA(mae)},
    {"rmse", PS_METRIC_FORMULA, PS_SENSE_LOWER, VALUES, FORMULA(rmse)},
    {0},
};

enum { KNOWN_COUNT = PS_COUNT_OF(ps_builtin_metrics) - 1, USUAL_PAIRED_CLASSES_MAX = 32 };

size_t ps_metric_spec_class_count(const struct ps_output_spec *outlet)
{
    return outlet->kind == PS_OUTLET_BINARY && outlet->count == 1 ? 2 : outlet->count;
}

struct ps_metric_spec ps_metric_spec_for_output(const struct ps_metric_spec *known,
                                                const struct ps_output_spec *outlets, size_t outlet)
{
    struct ps_metric_spec gauge = *known;
    gauge.outlet = outlet;
    bool is_pair = ps_output_is_two_class(outlets[outlet].kind, outlets[outlet].count);
    gauge.first = is_pair && known->kind != PS_METRIC_SPEC_CONFUSION;
    gauge.count = ps_metric_spec_class_count(&outlets[outlet]) - gauge.first;
    return gauge;
}

/* What would say nothing, or take memory for each class of each record, must be asked for. */
static bool is_usual(const struct ps_metric_spec *gauge, const struct ps_output_spec *outlet)
{
    if (!(gauge->outlet_kinds >> outlet->kind & 1))
        return false;
    if (gauge->kind == PS_METRIC_SPEC_CONFUSION)
        return (outlet->kind != PS_OUTLET_BINARY || outlet->count == 1) &&
               gauge->count <= USUAL_PAIRED_CLASSES_MAX;
    if (gauge->kind == PS_METRIC_FORMULA)
        return gauge->formula.steps != top_5 || outlet->count > 5;
    return gauge->count <= (gauge->kind == PS_METRIC_AUC ? 1 : PS_COUNTED_CLASSES_MAX);
}

static bool is_replaced(const struct ps_metric_specs *gauges, const struct ps_metric_spec *usual)
{
    for (size_t i = 0; i < gauges->count; i++)
        if (gauges->items[i].outlet == usual->outlet &&
            strcmp(gauges->items[i].name, usual->name) == 0)
            return true;
    return gauges->choosers >> usual->outlet & 1;
}

bool ps_metric_specs_next(const struct ps_metric_specs *gauges,
                          const struct ps_output_spec *outlets, size_t outlet_count,
                          size_t *position, struct ps_metric_spec *gauge)
{
    size_t row_count = KNOWN_COUNT + gauges->count;
    while (*position < outlet_count * row_count) {
        size_t outlet = *position / row_count, row = *position % row_count;
        ++*position;
        if (row < KNOWN_COUNT) {
            *gauge = ps_metric_spec_for_output(&ps_builtin_metrics[row], outlets, outlet);
            if (is_usual(gauge, &outlets[outlet]) && !is_replaced(gauges, gauge))
                return true;
        } else if ((*gauge = gauges->items[row - KNOWN_COUNT]).outlet == outlet) {
            return true;
        }
    }
    return false;
}
