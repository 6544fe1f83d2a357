/* Runs one candidate, a checkpoint or an ensemble, over records in this process, and produces
 * metrics and prediction rows. ps-eval and its workers both compute with it, which is why their
 * results agree. An evaluator belongs to one thread. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "eval/request.h"
#include "executor/executor.h"

/* One checkpoint of a candidate. */
struct ps_eval_member {
    struct ps_checkpoint *checkpoint;
    const char *name; /* for messages */
};

/* What one pass over the data evaluates: one checkpoint, or all the members of an ensemble. */
struct ps_eval_candidate {
    struct ps_eval_member *members;
    size_t count;
};

struct ps_evaluator;

/* Loads and verifies each member's checkpoint in full. Every argument is borrowed. */
PS_MUST_CHECK struct ps_evaluator *ps_evaluator_new(struct ps_device_config device,
                                                    struct ps_dataset *data,
                                                    const struct ps_eval_request *request,
                                                    struct ps_eval_candidate candidate,
                                                    struct ps_error *err);
void ps_evaluator_free(struct ps_evaluator *evaluator);

/* Evaluates one batch, and adds its metrics and rows to an open result. */
PS_MUST_CHECK int ps_evaluator_run(struct ps_evaluator *evaluator, uint64_t first, size_t count,
                                   struct ps_eval_result *result, struct ps_error *err);

/* Builds the member's model for evaluation. The model points into the arena and the checkpoint. */
PS_MUST_CHECK int ps_eval_member_model(struct ps_model *model, struct ps_arena *arena,
                                       struct ps_eval_member member, struct ps_error *err);
