/* What setup.c shares with setup_model.c, which finds the job's model or its declared tensors, and
 * with setup_first.c, which holds the job to its first start. */
#pragma once

#include "model/model.h"
#include "runtime/setup/first_start.h"
#include "runtime/setup/setup.h"

/* What the steps of ps_setup_open pass on. */
struct ps_setup_state {
    struct ps_setup *setup;
    struct ps_arena *arena;
    struct ps_setup_config config;
    struct ps_settings given;
    struct ps_job_options options;
    struct ps_checkpoint *checkpoint; /* to resume from, or to take first weights from */
    const struct ps_manifest *saved;  /* if it is to resume from */
    struct ps_model_source source;
    struct ps_first_start first;
    struct ps_texts shards[PS_DATA_SET_COUNT]; /* of this start */
};

/* setup.c */

/* Makes and claims the folder of a new job, unless it was there and is claimed already. */
PS_MUST_CHECK int ps_setup_claim_run(struct ps_setup_state *draft, struct ps_error *err);

/* setup_model.c */

PS_MUST_CHECK int ps_setup_choose_model(struct ps_setup_state *draft, struct ps_error *err);

/* Once the data is open. */
PS_MUST_CHECK int ps_setup_build_job(struct ps_setup_state *draft, struct ps_error *err);

/* setup_first.c */

/* Fills in `first`, once `saved` is known. */
PS_MUST_CHECK int ps_setup_recall_first_start(struct ps_setup_state *draft, struct ps_error *err);

/* For a job that starts over: adds the grads-to-wait or lanes that it had, unless one is given. */
PS_MUST_CHECK int ps_setup_recall_slots(struct ps_setup_state *draft, struct ps_error *err);

/* Then nobody has had the chance to mean a change, as this start is likely a supervisor's. */
bool ps_setup_follows_crash(const struct ps_setup_state *draft);

/* Fills in `shards`: a folder that is still the job's gives the files that it had at first. */
PS_MUST_CHECK int ps_setup_list_shards(struct ps_setup_state *draft, enum ps_data_set set,
                                       struct ps_error *err);

/* Each fails if --init is not the first start's. The first opens it as `checkpoint`, for a job that
 * has none of its own; the second is for one that has. */
PS_MUST_CHECK int ps_setup_open_init(struct ps_setup_state *draft, struct ps_error *err);
PS_MUST_CHECK int ps_setup_check_init(struct ps_setup_state *draft, struct ps_error *err);

/* Writes the first-start of a job that is sound, in a folder that is claimed. */
PS_MUST_CHECK int ps_setup_fix_job(struct ps_setup_state *draft, struct ps_error *err);
