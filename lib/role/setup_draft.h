/* What setup.c shares with setup_model.c, which finds the job's model or its declared tensors. */
#pragma once

#include "model/model.h"
#include "role/setup.h"

/* What the steps of ps_setup_open pass on. */
struct ps_setup_draft {
    struct ps_setup *setup;
    struct ps_arena *arena;
    struct ps_setup_terms terms;
    struct ps_settings given;
    struct ps_job_options options;
    struct ps_checkpoint *checkpoint; /* to resume from, or to take first weights from */
    const struct ps_manifest *saved;  /* if it is to resume from */
    struct ps_model_source source;
};

PS_MUST_CHECK int ps_setup_choose_model(struct ps_setup_draft *draft, struct ps_error *err);

/* Once the data is open. */
PS_MUST_CHECK int ps_setup_build_job(struct ps_setup_draft *draft, struct ps_error *err);
