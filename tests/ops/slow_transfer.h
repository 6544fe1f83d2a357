/* Pass callbacks that simulate slow transfers: they supply weights only as those are asked for, and
 * copy the gradient as it is offered. */
#pragma once

#include "trial.h"

struct op_transfer {
    struct ps_pass_callbacks flow;
    struct op_trial *trial;
    const struct ps_pass *pass;
    struct ps_pass taken;
    const float *weights;
    float *given;
    size_t given_end, taken_first;
    size_t asked_count, early_count, rows_offer_count;
    size_t cancel_at; /* unless 0, that request for weights cancels the run */
};

/* Gives the pass these callbacks, and weights that are NaN until they are asked for. */
void op_transfer_attach(struct op_transfer *trickle, struct op_trial *trial, struct ps_pass *pass);

/* After a run: all of the gradient was offered, and nothing changed once it was. */
void op_transfer_check(const struct op_transfer *trickle);
