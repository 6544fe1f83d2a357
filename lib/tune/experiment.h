/* The definition of a hyperparameter search: the base job, the search space and the number of
 * trials. The definition is saved in the search's folder, so that `ps-tune --dir` resumes with the
 * same trials and refuses a changed search. An experiment belongs to one thread. */
#pragma once

#include "checkpoint/run_folder.h"
#include "tune/search_space.h"

#define PS_EXPERIMENT_FILE "search" /* the definition, in the search's folder */

enum { PS_TRIALS_MAX = 10000 };

/* From the command line. 0 or NULL stands for the saved value, or else the default. */
struct ps_experiment_config {
    struct ps_texts vary;
    const char *metric;
    uint64_t trial_count, rung_count, reduction;

    /* These are not saved. */
    uint64_t parallel_count;
    const char *launcher; /* a shell command to put before each trial's ps-run, or NULL */
};

/* Stores into the config. The command line and the saved definition share these keys. */
extern const struct ps_option ps_experiment_option_table[];

/* Points into its own arena and into the config. */
struct ps_experiment {
    struct ps_arena arena;
    struct ps_experiment_config config; /* complete */
    const char *folder;
    const char *start_folder;   /* the first working folder, for paths among the varied values */
    struct ps_run_folder claim; /* the folder's lock */
    struct ps_settings job;     /* what all trials share */
    uint64_t seed, worker_count;
    struct ps_search_space space;
};

/* `flags` are the job's, with the search's folder as `dir`. Creates and locks that folder, but only
 * after every trial has been validated. Close the experiment even after a failure. */
PS_MUST_CHECK int ps_experiment_open(struct ps_experiment *experiment,
                                     const struct ps_experiment_config *config,
                                     const struct ps_settings *flags, struct ps_error *err);
void ps_experiment_close(struct ps_experiment *experiment);

/* Adds a trial's hyperparameters to `values`, and returns the text of the trial's job file. */
PS_MUST_CHECK const char *ps_experiment_trial(const struct ps_experiment *experiment, size_t trial,
                                              struct ps_settings *values, struct ps_arena *arena,
                                              struct ps_error *err);
