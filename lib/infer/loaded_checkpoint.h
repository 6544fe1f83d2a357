/* A checkpoint's dense weights and embedding rows in memory, without optimizer state.
 *
 * It is what ps-eval and the C API run a model on. It holds no file open, and once it is loaded any
 * number of threads may read it. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "executor/executor.h"
#include "infer/frozen_table.h"

struct ps_loaded_checkpoint {
    float *dense; /* all dense tensors, as the checkpoint's layout places them */
    size_t table_count;
    struct ps_frozen_table tables[];
};

/* Reads and verifies the whole checkpoint, which may be closed afterwards. */
PS_MUST_CHECK struct ps_loaded_checkpoint *
ps_loaded_checkpoint_new(struct ps_checkpoint *checkpoint, struct ps_error *err);
void ps_loaded_checkpoint_free(struct ps_loaded_checkpoint *loaded);

/* All dense tensors, as the checkpoint's layout places them. */
const float *ps_loaded_checkpoint_dense(const struct ps_loaded_checkpoint *loaded);

/* The tables, for an executor to look keys up in. */
struct ps_row_source ps_loaded_checkpoint_rows(struct ps_loaded_checkpoint *loaded);
