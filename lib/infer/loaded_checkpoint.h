/* A checkpoint's weights and rows, in this process's memory. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "executor/executor.h"

struct ps_weights;

/* It reads and checks the whole checkpoint, which may be closed afterwards. */
PS_MUST_CHECK struct ps_weights *ps_weights_load(struct ps_checkpoint *checkpoint,
                                                 struct ps_error *err);
void ps_weights_free(struct ps_weights *weights);

const float *ps_weights_block(const struct ps_weights *weights);

/* Several threads may use it at once. */
struct ps_row_source ps_weights_rows(struct ps_weights *weights);
