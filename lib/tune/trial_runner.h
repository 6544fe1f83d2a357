/* Runs a plan's trials, as ps-run commands. All that it knows is in their folders, so it can be
 * killed at any moment. No process of it outlives the call, or the caller. */
#pragma once

#include "base/log.h"
#include "metrics/metric_spec.h"
#include "tune/experiment.h"
#include "tune/successive_halving.h"

#include <jansson.h>

/* All is borrowed. */
struct ps_trial_runner_config {
    const struct ps_log *log;
    const char *launcher; /* words for the shell, or NULL */
    size_t parallel_count;
    struct ps_settings passed; /* options of ps-run */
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
    const struct ps_experiment *plan;
    struct ps_trial_runner_config config;
    struct ps_arena arena;
    struct ps_trial_run *trials;
    struct ps_halving halving;
    const char *metric;
    enum ps_sense sense;

    size_t running_count;
};

/* Returns 0 once every trial has had its turn, the number of a signal that stopped it, or -1. The
 * search must be closed. */
PS_MUST_CHECK int ps_trial_runner_run(struct ps_trial_runner *search,
                                      const struct ps_experiment *plan,
                                      struct ps_trial_runner_config config, struct ps_error *err);
void ps_trial_runner_close(struct ps_trial_runner *search);

/* At its highest rung; NaN if there is none. */
double ps_trial_runner_value(const struct ps_trial_runner *search, size_t trial);
