/* One output of a model for one record, with its label: the per-record quantities from which the
 * metrics are computed. A prediction borrows its arrays. */
#pragma once

#include "metrics/output_spec.h"

#include <math.h>

/* A *part* is what is evaluated on its own: a whole softmax, or else each number of the output. */
struct ps_prediction {
    enum ps_output_kind kind;
    size_t count;
    const float *outputs; /* [count] */
    const float *targets; /* [count], or NULL if `label` has the label */
    size_t label;
    double loss;    /* the model's, for the whole record */
    uint64_t group; /* for GAUC, if has_group */
    bool has_group;

    /* For a softmax, set by ps_prediction_find_argmax and then by ps_prediction_normalise. */
    size_t argmax;  /* the class with the highest logit; the first of equals */
    double exp_sum; /* of exp(logit - the highest logit) */
};

void ps_prediction_find_argmax(struct ps_prediction *prediction);
void ps_prediction_normalise(struct ps_prediction *prediction);

static inline size_t ps_prediction_part_count(const struct ps_prediction *p)
{
    return p->kind == PS_OUTPUT_CLASSES ? 1 : p->count;
}

static inline double ps_prediction_label(const struct ps_prediction *p, size_t part)
{
    return p->targets ? p->targets[part] : (double)p->label;
}

/* The predicted class of a softmax, 0 or 1 for a sigmoid, or a regression's estimate. */
double ps_prediction_value(const struct ps_prediction *prediction, size_t part);

double ps_prediction_log_loss(const struct ps_prediction *prediction, size_t part);

/* The log loss of a sigmoid's logit, for a label from 0 to 1. */
double ps_logit_log_loss(double logit, double label);

/* The log-odds of one class against the rest. One logit under a sigmoid has two classes. */
double ps_prediction_log_odds(const struct ps_prediction *prediction, size_t class);

/* The label of that contest: 0 or 1, or a soft label in between. */
double ps_prediction_class_label(const struct ps_prediction *prediction, size_t class);

/* `position` is an index into `outputs`. A soft label counts as positive from 0.5 up. */
double ps_prediction_probability(const struct ps_prediction *prediction, size_t position);

static inline bool ps_prediction_has_label(const struct ps_prediction *p, size_t position)
{
    return p->kind == PS_OUTPUT_CLASSES ? p->label == position
                                        : ps_prediction_label(p, position) >= 0.5;
}

/* Whether every part is predicted as it is labelled. */
static inline bool ps_prediction_is_correct(const struct ps_prediction *p)
{
    if (p->kind == PS_OUTPUT_CLASSES)
        return p->argmax == p->label && !isnan(p->outputs[p->argmax]);
    bool is_correct = true; /* with no early exit, whose branch is as hard to predict as a label */
    for (size_t i = 0; i < p->count; i++)
        is_correct &=
            !isnan(p->outputs[i]) & ((p->outputs[i] > 0) == ps_prediction_has_label(p, i));
    return is_correct;
}

/* How many classes of a softmax rank above the label's class. Among ties the last class ranks
 * first, as in scikit-learn's top-k accuracy. */
double ps_prediction_rank(const struct ps_prediction *prediction);
