/* Private to this folder: the state that the steps of ps_setup_open share, and the steps that are
 * not in setup.c. */
#pragma once

#include "model/warm_start_schema.h"
#include "runtime/setup/setup.h"
#include "runtime/setup/stored_job.h"

struct ps_setup_state {
    struct ps_setup *setup;
    struct ps_arena *arena;
    struct ps_setup_config config;
    struct ps_settings given; /* to this start, by flags or a job file */
    struct ps_job_options options;
    struct ps_checkpoint *checkpoint;  /* to resume from, or to take initial weights from */
    struct ps_manifest manifest;       /* of a resume or --init, in the arena; else zeroed */
    const struct ps_manifest *resumed; /* that manifest, for a resume; else NULL */
    struct ps_model_source source;
    struct ps_widening widening; /* of --init, in the arena */
    struct ps_stored_job stored;
    struct ps_texts shards[PS_DATA_SET_COUNT]; /* of this start */
};

/* setup.c */

/* Makes and locks a new job's run folder, unless the lock is held already. */
PS_MUST_CHECK int ps_setup_lock_run(struct ps_setup_state *state, struct ps_error *err);

/* Fills in `manifest` from `checkpoint`, which the job outlives. */
PS_MUST_CHECK int ps_setup_copy_manifest(struct ps_setup_state *state, struct ps_error *err);

/* build_job.c */

PS_MUST_CHECK int ps_setup_choose_model(struct ps_setup_state *state, struct ps_error *err);

/* Checks that the data options suit the chosen model, or the lack of one. */
PS_MUST_CHECK int ps_setup_check_sources(const struct ps_setup_state *state, struct ps_error *err);

/* The data sets must be open. */
PS_MUST_CHECK int ps_setup_build_job(struct ps_setup_state *state, struct ps_error *err);

/* new_features.c */

/* Adds the parameters whose names start so to the job's --set, unless it has them. */
PS_MUST_CHECK int ps_setup_inherit_parameters(struct ps_setup_state *state,
                                              const struct ps_settings *parameters,
                                              const char *prefix, struct ps_error *err);

/* Fills in `widening`, once the job has its schema. Unless --init-except is given, it fails if the
 * model would not start as the same function. */
PS_MUST_CHECK int ps_setup_change_inputs(struct ps_setup_state *state,
                                         const struct ps_warm_start *start,
                                         const struct ps_input_changes *changes,
                                         struct ps_error *err);

/* resume_check.c */

/* Fills in `stored`, once `resumed` is known. */
PS_MUST_CHECK int ps_setup_read_stored_job(struct ps_setup_state *state, struct ps_error *err);

/* For a job that starts over: restores its grads-to-wait or lanes, unless the option is given. */
PS_MUST_CHECK int ps_setup_restore_micro_batches(struct ps_setup_state *state,
                                                 struct ps_error *err);

/* Whether the last start crashed. This start is then probably a supervisor's, so an input that has
 * changed on disk is not the user's wish. */
bool ps_setup_follows_crash(const struct ps_setup_state *state);

/* Also fills in `shards`. A folder that the job was started with gives the files that it had then.
 */
PS_MUST_CHECK struct ps_dataset *ps_setup_open_shards(struct ps_setup_state *state,
                                                      enum ps_data_set set, struct ps_error *err);

/* Both fail if --init differs from the stored job's. ps_setup_open_init is for a job without a
 * checkpoint of its own, and opens --init as `checkpoint`; ps_setup_check_init is for a resume. */
PS_MUST_CHECK int ps_setup_open_init(struct ps_setup_state *state, struct ps_error *err);
PS_MUST_CHECK int ps_setup_check_init(struct ps_setup_state *state, struct ps_error *err);

/* Stores the definition of a checked job in its locked run folder. */
PS_MUST_CHECK int ps_setup_store_job(struct ps_setup_state *state, struct ps_error *err);
