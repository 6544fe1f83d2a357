/* What a search is to do, as its user gave it or as its folder keeps it. */
#pragma once

#include "checkpoint/run_folder.h"
#include "tune/space.h"

enum { PS_TRIALS_MAX = 10000 };

/* The pieces that a command line gives; 0 or NULL where it does not. */
struct ps_experiment_config {
    const struct ps_settings *flags; /* the job's, with the search's folder as `dir` */
    struct ps_texts vary;
    const char *metric;
    uint64_t trial_count, rung_count, reduction;
};

/* It points into its own arena, and into the terms. */
struct ps_experiment {
    struct ps_arena arena;
    struct ps_experiment_config config; /* complete */
    const char *folder;
    const char *start_folder; /* the first working folder, for paths among the varied values */
    struct ps_run held;
    struct ps_settings job; /* what all trials share */
    uint64_t seed, worker_count;
    struct ps_space space;
};

/* The folder is made, and locked, only once all else is sound. Whether it fails or not, the plan
 * must be closed. */
PS_MUST_CHECK int ps_experiment_open(struct ps_experiment *plan, struct ps_experiment_config config,
                                     struct ps_error *err);
void ps_experiment_close(struct ps_experiment *plan);

/* Trials find the folder by its path, so this fails if that leads elsewhere by now. */
PS_MUST_CHECK int ps_experiment_check_folder(const struct ps_experiment *plan,
                                             struct ps_error *err);

/* Gives a trial's varied values, and returns its job file's text. */
PS_MUST_CHECK const char *ps_experiment_trial(const struct ps_experiment *plan, size_t trial,
                                              struct ps_settings *values, struct ps_arena *arena,
                                              struct ps_error *err);
