/* A test fixture: an op case with its graph, weights, embedding rows and batch. The trial's arena
 * owns all of them. */
#pragma once

#include "cases.h"

#include "backend/backend.h"
#include "model/model.h"

struct op_trial {
    struct ps_arena arena;
    struct ps_model model;
    enum ps_model_mode purpose;
    struct ps_batch batch;
    float *weights;
    struct ps_features *features;
    struct ps_feature_batch feature_batch;
    struct ps_batch_rows *rows; /* without memory for a gradient */
};

void op_trial_open(struct op_trial *trial, const struct op_case *c, enum ps_model_mode purpose,
                   uint64_t seed);
/* A whole model in place of the case's body. Without all fields, there are just x and the label. */
void op_trial_open_model(struct op_trial *trial, const struct ps_model_source *source,
                         const struct op_case *c, bool has_all_fields, enum ps_model_mode purpose,
                         uint64_t seed);
void op_trial_close(struct op_trial *trial);

/* Returns zeroed memory that the trial owns. */
void *op_trial_allocate(struct op_trial *trial, size_t count, size_t size);

/* Returns a pass with new memory for its results. The rows' gradients start as NaN. */
struct ps_pass op_trial_pass(struct op_trial *trial);
/* Likewise, for some of another pass's records. */
struct ps_pass op_trial_part(struct op_trial *trial, const struct ps_pass *whole, size_t first,
                             size_t count);

void op_trial_run_reference(struct op_trial *trial, const struct ps_pass *pass);
