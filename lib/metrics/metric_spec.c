#include "metrics/metric_spec.h"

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
    {"accuracy", PS_METRIC_FORMULA, PS_METRIC_MAXIMIZE, PS_CLASSIFIER_MASK, FORMULA(accuracy)},
    {"top_5", PS_METRIC_FORMULA, PS_METRIC_MAXIMIZE, PS_MULTICLASS_MASK, FORMULA(top_5),
     .is_minor = true},
    {"log_loss", PS_METRIC_FORMULA, PS_METRIC_MINIMIZE, PS_CLASSIFIER_MASK, FORMULA(log_loss),
     .is_minor = true},
    {"auc", PS_METRIC_AUC, PS_METRIC_MAXIMIZE, PS_CLASSIFIER_MASK},
    {"precision", PS_METRIC_PRECISION, PS_METRIC_MAXIMIZE, PS_CLASSIFIER_MASK, .is_minor = true},
    {"recall", PS_METRIC_RECALL, PS_METRIC_MAXIMIZE, PS_CLASSIFIER_MASK, .is_minor = true},
    {"f1", PS_METRIC_F1, PS_METRIC_MAXIMIZE, PS_CLASSIFIER_MASK, .is_minor = true},
    {"confusion", PS_METRIC_CONFUSION, PS_METRIC_NO_DIRECTION, PS_CLASSIFIER_MASK},
    {"mae", PS_METRIC_FORMULA, PS_METRIC_MINIMIZE, PS_REGRESSION_MASK, FORMULA(mae)},
    {"rmse", PS_METRIC_FORMULA, PS_METRIC_MINIMIZE, PS_REGRESSION_MASK, FORMULA(rmse)},
    {"gauc", PS_METRIC_GAUC, PS_METRIC_MAXIMIZE, PS_CLASSIFIER_MASK},
    {"pr_auc", PS_METRIC_PR_AUC, PS_METRIC_MAXIMIZE, PS_CLASSIFIER_MASK},
    {"normalized_entropy", PS_METRIC_NORMALIZED_ENTROPY, PS_METRIC_MINIMIZE, PS_CLASSIFIER_MASK},
    {"calibration", PS_METRIC_CALIBRATION, PS_METRIC_NEAREST_ONE,
     PS_CLASSIFIER_MASK | PS_REGRESSION_MASK},
    {"calibration_curve", PS_METRIC_CALIBRATION_CURVE, PS_METRIC_NO_DIRECTION, PS_CLASSIFIER_MASK},
    {0},
};

enum { BUILTIN_COUNT = PS_COUNT_OF(ps_builtin_metrics) - 1, DEFAULT_CONFUSION_CLASSES_MAX = 32 };

size_t ps_metric_width_max(enum ps_metric_kind kind)
{
    if (kind == PS_METRIC_FORMULA)
        return PS_FORMULA_STEPS_MAX;
    if (kind >= PS_METRIC_NORMALIZED_ENTROPY)
        return 1;
    return kind >= PS_METRIC_CONFUSION ? PS_CONFUSION_CLASSES_MAX : PS_COUNTED_CLASSES_MAX;
}

double ps_metric_cost(enum ps_metric_direction direction, double value)
{
    if (direction == PS_METRIC_NEAREST_ONE)
        return fabs(value - 1);
    return direction == PS_METRIC_MAXIMIZE ? -value : value;
}

size_t ps_metric_spec_class_count(const struct ps_output_spec *output)
{
    return output->kind == PS_OUTPUT_BINARY && output->count == 1 ? 2 : output->count;
}

struct ps_metric_spec ps_metric_spec_for_output(const struct ps_metric_spec *builtin,
                                                const struct ps_output_spec *outputs, size_t output)
{
    struct ps_metric_spec spec = *builtin;
    spec.output = output;
    if (outputs[output].kind == PS_OUTPUT_VALUES) { /* its parts are pooled */
        spec.count = 1;
        return spec;
    }
    bool is_two_class = ps_output_is_two_class(outputs[output].kind, outputs[output].count);
    spec.first = is_two_class && builtin->kind != PS_METRIC_CONFUSION ? 1 : 0;
    spec.count = ps_metric_spec_class_count(&outputs[output]) - spec.first;
    return spec;
}

/* A metric is not a default if it would be trivial, or take memory for each class of each
 * record. */
static bool is_default(const struct ps_metric_spec *spec, const struct ps_output_spec *output)
{
    if (!(spec->output_kinds >> output->kind & 1))
        return false;
    if (spec->kind == PS_METRIC_CONFUSION)
        return (output->kind != PS_OUTPUT_BINARY || output->count == 1) &&
               spec->count <= DEFAULT_CONFUSION_CLASSES_MAX;
    if (spec->kind == PS_METRIC_FORMULA)
        return spec->formula.steps != top_5 || output->count > 5;
    if (spec->kind == PS_METRIC_AUC || spec->kind == PS_METRIC_CALIBRATION_CURVE)
        return spec->count == 1;
    return spec->kind <= PS_METRIC_F1 && spec->count <= PS_COUNTED_CLASSES_MAX;
}

static bool is_replaced(const struct ps_metric_specs *specs, const struct ps_metric_spec *builtin)
{
    for (size_t i = 0; i < specs->count; i++)
        if (specs->items[i].output == builtin->output &&
            strcmp(specs->items[i].name, builtin->name) == 0)
            return true;
    return specs->only_mask >> builtin->output & 1;
}

bool ps_metric_specs_next(const struct ps_metric_specs *specs, const struct ps_output_spec *outputs,
                          size_t output_count, size_t *position, struct ps_metric_spec *spec)
{
    size_t row_count = BUILTIN_COUNT + specs->count;
    while (*position < output_count * row_count) {
        size_t output = *position / row_count, row = *position % row_count;
        ++*position;
        if (row < BUILTIN_COUNT) {
            *spec = ps_metric_spec_for_output(&ps_builtin_metrics[row], outputs, output);
            if (is_default(spec, &outputs[output]) && !is_replaced(specs, spec))
                return true;
        } else if (specs->items[row - BUILTIN_COUNT].output == output) {
            *spec = specs->items[row - BUILTIN_COUNT];
            return true;
        }
    }
    return false;
}
