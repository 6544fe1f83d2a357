/* Metric definitions: the built-in metrics, and which metrics a model wants for each output. A spec
 * is a plain description; metrics/accumulator.h holds the sums. */
#pragma once

#include "base/text.h"
#include "metrics/formula.h"

enum {
    PS_METRIC_SPECS_MAX = 256,
    PS_METRIC_NAME_MAX = 63,
    PS_SLICED_FIELDS_MAX = 64,
    PS_COUNTED_CLASSES_MAX = 1 << 16,   /* for precision, recall and F1 */
    PS_CONFUSION_CLASSES_MAX = 1 << 10, /* for a confusion matrix, and areas under curves */
};

/* The numbers of these three go over the wire. */
enum ps_metric_kind {
    PS_METRIC_FORMULA,
    PS_METRIC_PRECISION,
    PS_METRIC_RECALL,
    PS_METRIC_F1,
    PS_METRIC_CONFUSION,
    PS_METRIC_AUC,
    PS_METRIC_GAUC,
    PS_METRIC_PR_AUC,
    PS_METRIC_NORMALIZED_ENTROPY,
    PS_METRIC_CALIBRATION,
    PS_METRIC_CALIBRATION_CURVE,
    PS_METRIC_KIND_COUNT,
};

enum ps_average { PS_AVERAGE_MACRO, PS_AVERAGE_WEIGHTED, PS_AVERAGE_MICRO, PS_AVERAGE_COUNT };

/* Whether a higher or a lower value is better, like `mode` in Keras's callbacks. */
enum ps_metric_direction {
    PS_METRIC_NO_DIRECTION,
    PS_METRIC_MAXIMIZE,
    PS_METRIC_MINIMIZE,
    PS_METRIC_NEAREST_ONE, /* for a ratio that should be 1 */
    PS_METRIC_DIRECTION_COUNT
};

/* It owns nothing. */
struct ps_metric_spec {
    const char *name;
    enum ps_metric_kind kind;
    enum ps_metric_direction direction;
    unsigned output_kinds; /* the kinds of output that it applies to, as a bit mask */
    struct ps_formula formula;
    size_t output;
    bool is_minor; /* the one-line summary leaves it out */

    /* Every kind but a formula evaluates these classes, each one-vs-rest. */
    size_t first, count;
    enum ps_average average;
    double threshold; /* the logit above which the second of two classes is predicted */
    size_t group;     /* of GAUC: a position in ps_metric_specs.fields */
};

/* A field of the data by which records are grouped or sliced. The model need not read it. */
struct ps_metric_field {
    const char *name;
    bool is_slice;
    size_t column; /* in the model's schema, or 0 until model/metric_request.h has added it */
};

/* Starts zeroed. */
struct ps_metric_specs {
    struct ps_metric_spec *items;
    size_t count;
    uint64_t only_mask;       /* bit i: output i has `metric only`, and so no default metrics */
    size_t replaceable_count; /* the first items, the model's own, give way to those of --metric */
    struct ps_metric_field *fields;
    size_t field_count;
};

/* What the options --metric and --slice add to a model's metrics. It owns nothing. */
struct ps_metric_request {
    struct ps_texts statements; /* each as it would follow the keyword `metric` */
    struct ps_texts slices;     /* names of fields */
};

/* Whether the metric is an area under a curve, which keeps every record's score. */
static inline bool ps_metric_is_area(enum ps_metric_kind kind)
{
    return kind == PS_METRIC_AUC || kind == PS_METRIC_GAUC || kind == PS_METRIC_PR_AUC;
}

/* Whether the metric's value is one number. */
static inline bool ps_metric_is_scalar(enum ps_metric_kind kind)
{
    return kind != PS_METRIC_CONFUSION && kind != PS_METRIC_CALIBRATION_CURVE;
}

/* A metric's value as a number that is lower for a better model. */
double ps_metric_cost(enum ps_metric_direction direction, double value);

_Static_assert(PS_OUTPUTS_MAX <= 64, "only_mask has a bit for each output");

/* Ends with a row without a name. */
extern const struct ps_metric_spec ps_builtin_metrics[];

/* One logit under a sigmoid has two classes; otherwise each logit is a class. */
size_t ps_metric_spec_class_count(const struct ps_output_spec *output);

/* The most steps of a formula, or the most classes of any other kind of metric. */
size_t ps_metric_width_max(enum ps_metric_kind kind);

/* A built-in metric with its default arguments for one output: it evaluates the second of two
 * classes, and otherwise all classes. */
struct ps_metric_spec ps_metric_spec_for_output(const struct ps_metric_spec *builtin,
                                                const struct ps_output_spec *outputs,
                                                size_t output);

/* Whether a key of a `step`, `epoch` or `score` event is a metric. */
static inline bool ps_key_is_metric(const char *key)
{
    static const char *const others[] = {"time", "event",           "version", "records",
                                         "who",  "records_omitted", "epoch",   "unknown_keys"};
    for (size_t i = 0; i < PS_COUNT_OF(others); i++)
        if (strcmp(key, others[i]) == 0)
            return false;
    return true;
}

/* Iterates over the default and the declared metrics of all outputs. *position starts at 0. */
bool ps_metric_specs_next(const struct ps_metric_specs *specs, const struct ps_output_spec *outputs,
                          size_t output_count, size_t *position, struct ps_metric_spec *spec);
