/* Asynchronous successive halving (ASHA, Li et al. 2020): decides which trial trains next. It does
 * no I/O, and the caller owns the trials.
 *
 * A trial climbs rungs, each `reduction` times as far into the job as the rung below. A trial is
 * promoted once it is among the best 1 / reduction of the trials that have finished its rung. */
#pragma once

#include "base/compiler.h"

enum { PS_RUNGS_MAX = 12 };

/* One trial's progress. Starts zeroed. A trial is DUE if its last rung was interrupted. */
struct ps_halving_trial {
    enum { PS_TRIAL_IDLE, PS_TRIAL_DUE, PS_TRIAL_RUNNING, PS_TRIAL_FAILED } state;
    size_t done_count;          /* of finished rungs */
    double costs[PS_RUNGS_MAX]; /* lower is better; INFINITY where the metric is undefined */
};

struct ps_halving {
    struct ps_halving_trial *trials;
    size_t trial_count, rung_count, reduction;
};

#define PS_NO_TRIAL SIZE_MAX

/* The trial to run next, or PS_NO_TRIAL. If no trial runs either, the search is finished. */
size_t ps_halving_next(const struct ps_halving *halving);

/* The fraction of the job that is done at a rung. */
double ps_halving_share(const struct ps_halving *halving, size_t rung);

/* For qsort_r on trial numbers (size_t): failed trials last, then by rung and by cost. */
int ps_halving_compare(const void *trial, const void *other, void *halving);
