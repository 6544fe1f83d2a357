/* One output of a model for one record, beside its label. */
#pragma once

#include "metrics/output_spec.h"

/* A *part* is what is judged on its own: all of a softmax, and else each number. */
struct ps_guess {
    enum ps_output_spec_kind kind;
    size_t count;
    const float *outputs; /* [count] */
    const float *targets; /* [count], or NULL if `label` has the label */
    size_t label;
    double loss; /* the model's, for the whole record */

    /* Of a softmax, by ps_guess_choose and then ps_guess_normalise. */
    size_t best;  /* the class with the highest logit; the first of equals */
    double total; /* of exp(logit - the best logit) */
};

void ps_guess_choose(struct ps_guess *guess);
void ps_guess_normalise(struct ps_guess *guess);

size_t ps_guess_part_count(const struct ps_guess *guess);
double ps_guess_label(const struct ps_guess *guess, size_t part);

/* A class, 0 or 1, or the estimate. */
double ps_guess_prediction(const struct ps_guess *guess, size_t part);

double ps_guess_log_loss(const struct ps_guess *guess, size_t part);

/* `position` is among the outputs. A soft label counts as true from 0.5 up. */
double ps_guess_probability(const struct ps_guess *guess, size_t position);
bool ps_guess_is_true(const struct ps_guess *guess, size_t position);

/* Whether every part is predicted as it is labelled. */
bool ps_guess_is_right(const struct ps_guess *guess);

/* How many classes of a softmax come before the label's. Of equals the last comes first, as in
 * scikit-learn's top-k accuracy. */
double ps_guess_rank(const struct ps_guess *guess);
