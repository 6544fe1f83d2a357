/* Asynchronous successive halving (Li et al. 2020): which trial trains next. It does no I/O.
 *
 * A trial climbs rungs, each `reduction` times as far into the job as the one below. It may go on
 * once it is among the best 1 / reduction of those that have finished its rung. */
#pragma once

#include "base/compiler.h"

enum { PS_RUNGS_MAX = 12 };

/* Starts zeroed. */
struct ps_halving_trial {
    enum { PS_TRIAL_IDLE, PS_TRIAL_DUE, PS_TRIAL_RUNNING, PS_TRIAL_FAILED } state;
    size_t done_count;          /* of rungs */
    double costs[PS_RUNGS_MAX]; /* lower is better; INFINITY where the metric is undefined */
};

struct ps_halving {
    struct ps_halving_trial *trials;
    size_t trial_count, rung_count, reduction;
};

#define PS_NO_TRIAL SIZE_MAX

/* The trial that should climb its next rung now. If there is none and none runs, all is done. */
size_t ps_halving_next(const struct ps_halving *halving);

/* The share of the job that is done at a rung. */
double ps_halving_share(const struct ps_halving *halving, size_t rung);

/* Whether one trial ranks before another: sound before failed, then by rung and by cost. */
bool ps_halving_prefers(const struct ps_halving *halving, size_t trial, size_t other);
