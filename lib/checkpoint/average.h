/* Checkpoint averaging (as in stochastic weight averaging), and stripping the optimizer state. */
#pragma once

#include "checkpoint/checkpoint.h"

enum { PS_AVERAGED_MAX = 128 };

/* Writes a checkpoint stream with the mean of the checkpoints' weights, running statistics and
 * embedding rows, and no optimizer state; so the mean of one checkpoint is that one stripped. A row
 * that a checkpoint lacks counts as zeros, as it does in evaluation. The rest of the manifest is
 * that of the highest global step. */
PS_MUST_CHECK int ps_checkpoint_average(const struct ps_file *out,
                                        struct ps_checkpoint *const *checkpoints, size_t count,
                                        struct ps_error *err);
