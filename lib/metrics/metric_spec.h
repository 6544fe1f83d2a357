/* Which metrics a model wants of each output. */
#pragma once

#include "metrics/formula.h"

enum {
    PS_METRIC_SPECS_MAX = 256,
    PS_METRIC_NAME_MAX = 63,
    PS_COUNTED_CLASSES_MAX = 1 << 16, /* for precision, recall and F1 */
    PS_PAIRED_CLASSES_MAX = 1 << 10,  /* for a confusion matrix, and AUC */
};

/* The numbers of these three go over the wire. */
enum ps_metric_kind {
    PS_METRIC_FORMULA,
    PS_METRIC_PRECISION,
    PS_METRIC_RECALL,
    PS_METRIC_F1,
    PS_METRIC_SPEC_CONFUSION,
    PS_METRIC_AUC,
    PS_METRIC_KIND_COUNT,
};

enum ps_average { PS_AVERAGE_MACRO, PS_AVERAGE_WEIGHTED, PS_AVERAGE_MICRO, PS_AVERAGE_COUNT };

/* Which way is better. */
enum ps_sense { PS_SENSE_UNKNOWN, PS_SENSE_HIGHER, PS_SENSE_LOWER, PS_SENSE_COUNT };

/* It owns nothing. */
struct ps_metric_spec {
    const char *name;
    enum ps_metric_kind kind;
    enum ps_sense sense;
    unsigned outlet_kinds; /* that it suits, as a set of bits */
    struct ps_formula formula;
    size_t outlet;
    bool is_minor; /* text for people leaves it out */

    /* All but a formula judge these classes, each against the rest. */
    size_t first, count;
    enum ps_average average;
    double threshold; /* the logit above which the second of two classes is predicted */
};

/* Starts zeroed. */
struct ps_metric_specs {
    struct ps_metric_spec *items;
    size_t count;
    uint64_t choosers; /* the outlets that go without the usual gauges, as a set of bits */
};

_Static_assert(PS_OUTLETS_MAX <= 64, "choosers has a bit for each");

/* It ends with a row without a name. */
extern const struct ps_metric_spec ps_builtin_metrics[];

/* One logit under a sigmoid chooses between two classes, and of several each is a class. */
size_t ps_metric_spec_class_count(const struct ps_output_spec *outlet);

/* A row of that table as it is meant for that outlet, without further words: of two classes it
 * judges the second, and else all. */
struct ps_metric_spec ps_metric_spec_for_output(const struct ps_metric_spec *known,
                                                const struct ps_output_spec *outlets,
                                                size_t outlet);

/* Goes through the usual and the chosen gauges of all outlets. *position starts at 0. */
bool ps_metric_specs_next(const struct ps_metric_specs *gauges,
                          const struct ps_output_spec *outlets, size_t outlet_count,
                          size_t *position, struct ps_metric_spec *gauge);
