/* The op cases. Each is a small model, so one list serves every back end and the gradient check. */
#pragma once

#include "backend/backend.h"
#include "model/model.h"

struct op_case {
    char body[512]; /* from x, the input, to x */
    enum ps_dtype dtype;
    struct ps_shape shape;
    size_t count; /* of records */
};

/* The listed cases, and then as many random convolutions and networks as are asked for. */
struct op_case op_case_at(size_t index);
size_t op_listed_count(void);

/* A case with its graph, weights and batch. */
struct op_trial {
    struct ps_arena arena;
    struct ps_field fields[2];
    struct ps_model model;
    const uint8_t *columns[2];
    struct ps_batch batch;
    float *weights;
};

void op_trial_open(struct op_trial *trial, const struct op_case *c, enum ps_purpose purpose,
                   uint64_t seed);

/* Room for the results, and a pass that fills it. */
struct ps_pass op_trial_pass(struct op_trial *trial);
