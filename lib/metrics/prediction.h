/* One output of a model for one record, with its label: the per-record quantities from which the
 * metrics are computed. A prediction borrows its arrays. */
#pragma once

#include "metrics/output_spec.h"

/* A *part* is what is evaluated on its own: a whole softmax, or else each number of the output. */
struct ps_guess {
    enum ps_output_kind kind;
    size_t count;
    const float *outputs; /* [count] */
    const float *targets; /* [count], or NULL if `label` has the label */
    size_t label;
    double loss; /* the model's, for the whole record */

    /* For a softmax, set by ps_guess_choose and then by ps_guess_normalise. */
    size_t best;  /* the class with the highest logit; the first of equals */
    double total; /* of exp(logit - the highest logit) */
};

void ps_guess_choose(struct ps_guess *prediction);
void ps_guess_normalise(struct ps_guess *prediction);

size_t ps_guess_part_count(const struct ps_guess *prediction);
double ps_guess_label(const struct ps_guess *prediction, size_t part);

/* The predicted class of a softmax, 0 or 1 for a sigmoid, or a regression's estimate. */
double ps_guess_prediction(const struct ps_guess *prediction, size_t part);

double ps_guess_log_loss(const struct ps_guess *prediction, size_t part);

/* `position` is an index into `outputs`. A soft label counts as positive from 0.5 up. */
double ps_guess_probability(const struct ps_guess *prediction, size_t position);
bool ps_guess_is_true(const struct ps_guess *prediction, size_t position);

/* Whether every part is predicted as it is labelled. */
bool ps_guess_is_right(const struct ps_guess *prediction);

/* How many classes of a softmax rank above the label's class. Among ties the last class ranks
 * first, as in scikit-learn's top-k accuracy. */
double ps_guess_rank(const struct ps_guess *prediction);
