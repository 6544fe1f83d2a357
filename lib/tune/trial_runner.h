/* Runs the trials of a hyperparameter search as ps-run processes, one rung at a time. All state is
 * in the trials' folders, so a search can be killed at any moment and resumed. No child outlives
 * the call or the caller. The runner belongs to the main thread. */
#pragma once

#include "base/log.h"
#include "metrics/metric_spec.h"
#include "tune/experiment.h"
#include "tune/successive_halving.h"

#include <jansson.h>

struct ps_trial_run {
    const char *folder, *job_text;
    struct ps_settings values;
    json_t *summary;   /* of its highest rung, or NULL */
    double value;      /* of the metric in that summary, or NaN */
    const char *cause; /* of its failure */
    pid_t pid;
    unsigned try_count; /* at this rung, since this start */
};

struct ps_trial_runner {
    /* The caller sets these, which are borrowed, and zeroes the rest. */
    const struct ps_experiment *experiment;
    const struct ps_log *log;
    struct ps_settings passed; /* further options for ps-run */

    struct ps_arena arena;
    struct ps_trial_run *trials;
    struct ps_halving halving;
    const char *metric;
    enum ps_metric_direction direction;

    size_t running_count;
};

/* Returns 0 when the search is finished, the number of a signal that stopped it, or -1. Close the
 * runner in each case. */
PS_MUST_CHECK int ps_trial_runner_run(struct ps_trial_runner *runner, struct ps_error *err);
void ps_trial_runner_close(struct ps_trial_runner *runner);
