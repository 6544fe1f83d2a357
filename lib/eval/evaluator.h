/* One checkpoint, or an ensemble, run over records in this process. It belongs to one thread. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "eval/request.h"
#include "executor/executor.h"

struct ps_candidate {
    struct ps_checkpoint *checkpoint;
    const char *name; /* for messages */
};

/* What is scored in one pass: one candidate, or all those of an ensemble. */
struct ps_entrant {
    struct ps_candidate *candidates;
    size_t count;
};

struct ps_evaluator;

/* All is borrowed. It reads and checks the whole of each checkpoint. */
PS_MUST_CHECK struct ps_evaluator *
ps_evaluator_new(struct ps_device device, struct ps_dataset *data, const struct ps_brief *brief,
                 struct ps_entrant entrant, struct ps_error *err);
void ps_evaluator_free(struct ps_evaluator *scorer);

/* Adds one batch to an open yield. */
PS_MUST_CHECK int ps_evaluator_run(struct ps_evaluator *scorer, uint64_t first, size_t count,
                                   struct ps_yield *yield, struct ps_error *err);

/* A candidate's model, as it is scored. It points into the arena and the checkpoint. */
PS_MUST_CHECK int ps_candidate_model(struct ps_model *model, struct ps_arena *arena,
                                     struct ps_candidate candidate, struct ps_error *err);
