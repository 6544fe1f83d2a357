/* Runs the trials of a hyperparameter search as ps-run processes, one rung at a time. All state is
 * in the trials' folders, so a search can be killed at any moment and resumed. No child outlives
 * the call or the caller. The runner belongs to the main thread. */
#pragma once

#include "base/log.h"
#include "metrics/metric_spec.h"
#include "tune/experiment.h"
#include "tune/successive_halving.h"

#include <jansson.h>

/* All is borrowed. */
struct ps_trial_runner_config {
    const struct ps_log *log;
    const char *launcher; /* a shell command to put before ps-run, or NULL */
    size_t parallel_count;
    struct ps_settings passed; /* further options for ps-run */
};

struct ps_trial_run {
    const char *folder, *job_text;
    struct ps_settings values;
    json_t *summary;   /* of its highest rung, or NULL */
    const char *cause; /* of its failure */
    pid_t pid;
    unsigned try_count; /* at this rung, since this start */
};

struct ps_trial_runner {
    const struct ps_experiment *experiment;
    struct ps_trial_runner_config config;
    struct ps_arena arena;
    struct ps_trial_run *trials;
    struct ps_halving halving;
    const char *metric;
    enum ps_metric_direction sense;

    size_t running_count;
};

/* Returns 0 when the search is finished, the number of a signal that stopped it, or -1. Close the
 * runner in each case. */
PS_MUST_CHECK int ps_trial_runner_run(struct ps_trial_runner *runner,
                                      const struct ps_experiment *experiment,
                                      struct ps_trial_runner_config config, struct ps_error *err);
void ps_trial_runner_close(struct ps_trial_runner *runner);

/* The trial's metric at its highest rung, or NaN if there is none. */
double ps_trial_runner_value(const struct ps_trial_runner *runner, size_t trial);
