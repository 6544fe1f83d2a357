/* Runs one candidate, a checkpoint or an ensemble, over records in this process, and produces
 * metrics and prediction rows. ps-eval and its workers both compute with it, which is why their
 * results agree. An evaluator belongs to one thread. */
#pragma once

#include "base/dictionary.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "eval/ensemble.h"
#include "eval/predictions.h"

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

/* It must not move. */
struct ps_model_runner {
    struct ps_arena arena;
    const struct ps_eval_request *request;
    const struct ps_model_runner *original;
    enum ps_model_mode purpose;
    struct ps_loaded_member *members;
    size_t member_count;
    struct ps_ensemble ensemble;
    const struct ps_model *model;       /* of the first member */
    struct ps_prediction_format format; /* if the request predicts */
    struct ps_loader *id_loader;
};

/* Loads and verifies each member's checkpoint in full, or shares the weights of `original`, an open
 * runner of the same candidate, unless that is NULL. Every argument is borrowed. Close the
 * evaluator even if this fails. */
PS_MUST_CHECK int ps_model_runner_open(struct ps_model_runner *evaluator,
                                       struct ps_device_config device, struct ps_dataset *data,
                                       const struct ps_eval_request *request,
                                       struct ps_eval_candidate candidate,
                                       const struct ps_model_runner *original,
                                       struct ps_error *err);
void ps_model_runner_close(struct ps_model_runner *evaluator);

/* Evaluates one batch, and adds its metrics and rows to an open result. */
PS_MUST_CHECK int ps_model_runner_run(struct ps_model_runner *evaluator, uint64_t first,
                                      size_t count, struct ps_eval_result *result,
                                      struct ps_error *err);

/* Builds the member's model for evaluation. The model points into the arena and the checkpoint. */
PS_MUST_CHECK int ps_eval_member_model(struct ps_model *model, struct ps_arena *arena,
                                       struct ps_eval_member member, struct ps_error *err);

/* As ps_model_warn_of_changes, for the member's model. */
PS_MUST_CHECK int ps_eval_member_warn_of_changes(struct ps_eval_member member,
                                                 const struct ps_catalog *catalog, bool predicts,
                                                 struct ps_dictionary *said,
                                                 const struct ps_log *log, struct ps_error *err);
