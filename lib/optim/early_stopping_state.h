/* What early stopping, reduce-on-plateau and --keep-best remember between evaluations, and its
 * bytes in a checkpoint, which pskit-checkpoint(5) gives.
 *
 * The rules are in job/early_stopping.h. The state is here, below both, because checkpoint
 * retention reads the best step from it too. */
#pragma once

#include "base/bytes.h"

struct ps_best_score {
    uint64_t version; /* the global step of the best score so far; 0 before there is any */
    double value;
    uint64_t subject; /* in the stored form: a digest of the metric and the validation data */
};

/* Starts zeroed. */
struct ps_early_stopping {
    uint64_t evaluated_version;     /* the last step whose evaluation has been counted */
    struct ps_best_score best;      /* by --keep-best */
    struct ps_best_score monitored; /* by --monitor */
    uint64_t stale_count;           /* of evaluations since the monitored best */
    uint64_t plateau_count;         /* likewise, or since the learning rate was last reduced */
    uint64_t reduction_count;
    double rate_scale; /* the learning rate's factor, once it has been reduced */
};

/* Before the first evaluation the state has no bytes. */
void ps_early_stopping_encode(struct ps_buffer *buffer, const struct ps_early_stopping *state);

/* Returns whether the bytes are valid. */
bool ps_early_stopping_decode(struct ps_early_stopping *state, struct ps_span bytes);
