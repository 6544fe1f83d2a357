/* Checkpoints made of other checkpoints' weights alone. */
#pragma once

#include "checkpoint/checkpoint.h"

enum { PS_AVERAGED_MAX = 128 };

/* Writes a stream with the mean of their weights, statistics and rows, and no optimizer state; so
 * the mean of one is that one stripped. A row that a checkpoint lacks counts as zeros, which is how
 * it scores. All else is as in the one of the highest version. */
PS_MUST_CHECK int ps_checkpoint_average(const struct ps_file *out,
                                        struct ps_checkpoint *const *checkpoints, size_t count,
                                        struct ps_error *err);
