/* A case with its graph, weights, rows and batch. */
#pragma once

#include "cases.h"

#include "backend/backend.h"
#include "model/model.h"

struct op_trial {
    struct ps_arena arena;
    struct ps_model model;
    struct ps_batch batch;
    float *weights;
    struct ps_features *features;
    struct ps_feature_batch feature_batch;
    struct ps_row_set *rows; /* without room for a gradient */
};

void op_trial_open(struct op_trial *trial, const struct op_case *c, enum ps_purpose purpose,
                   uint64_t seed);
void op_trial_close(struct op_trial *trial);

/* Room for the results, and a pass that fills it. The rows' gradients start as NaN. */
struct ps_pass op_trial_pass(struct op_trial *trial);
