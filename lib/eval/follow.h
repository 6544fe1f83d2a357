/* A run folder's checkpoints as they appear, each once, and a file that remembers their scores. */
#pragma once

#include "eval/evaluation.h"
#include "runtime/json_encode.h"

/* All is borrowed. */
struct ps_follower_config {
    const char *run;
    const char *memory; /* the file, or NULL for one in the run folder */
    uint64_t subject;   /* stands for the data, and for how much of it is scored */
    double wait_ms;     /* for a sign of life */
    const struct ps_log *log;
};

struct ps_follower;

PS_MUST_CHECK struct ps_follower *ps_follower_new(struct ps_follower_config config,
                                                  struct ps_error *err);
void ps_follower_free(struct ps_follower *follower);

/* The scores of earlier starts, as a list. It is borrowed. */
json_t *ps_follower_past(const struct ps_follower *follower);

/* Opens the oldest checkpoint that has no score, and warns of those that were pruned first. */
enum ps_entrant_event ps_follower_next(struct ps_follower *follower,
                                       struct ps_checkpoint **checkpoint, struct ps_error *err);

void ps_follower_remember(struct ps_follower *follower, const struct ps_checkpoint *checkpoint,
                          const json_t *score);
