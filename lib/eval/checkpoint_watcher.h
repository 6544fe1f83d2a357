/* ps-eval --follow: gives each checkpoint of a running job once, as the checkpoints appear.
 *
 * Results are appended to a history file (--remember), so that a restart evaluates only what is
 * new. The job's events.jsonl tells when the job has ended, and which checkpoints were pruned
 * unseen. A watcher belongs to one thread. */
#pragma once

#include "eval/evaluation.h"
#include "runtime/json_encode.h"

/* Everything is borrowed. */
struct ps_checkpoint_watcher_config {
    const char *run;
    const char *history; /* the history file, or NULL for RUN/scores.jsonl */
    uint64_t data_id;    /* identifies the data, and how much of it is evaluated */
    double wait_ms;      /* the timeout for a job that shows no activity */
    const struct ps_log *log;
};

struct ps_checkpoint_watcher;

PS_MUST_CHECK struct ps_checkpoint_watcher *
ps_checkpoint_watcher_new(struct ps_checkpoint_watcher_config config, struct ps_error *err);
void ps_checkpoint_watcher_free(struct ps_checkpoint_watcher *watcher);

/* The results that the history file held at the start, as a borrowed JSON array. */
json_t *ps_checkpoint_watcher_history(const struct ps_checkpoint_watcher *watcher);

/* Opens the oldest checkpoint that has no result. Warns of checkpoints that were pruned first. */
enum ps_eval_candidate_event ps_checkpoint_watcher_next(struct ps_checkpoint_watcher *watcher,
                                                        struct ps_checkpoint **checkpoint,
                                                        struct ps_error *err);

/* Appends a checkpoint's result to the history file. A failure is only a warning. */
void ps_checkpoint_watcher_remember(struct ps_checkpoint_watcher *watcher,
                                    const struct ps_checkpoint *checkpoint, const json_t *result);
