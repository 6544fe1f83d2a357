/* A run folder: one job's checkpoints, its events.jsonl, and its lock. */
#pragma once

#include "os/file.h"

struct ps_versions {
    uint64_t *items; /* oldest first */
    size_t count;
};

PS_MUST_CHECK const char *ps_run_checkpoint_path(struct ps_arena *arena, const char *run,
                                                 uint64_t version, struct ps_error *err);

/* Where a checkpoint is while it is written or removed. */
PS_MUST_CHECK const char *ps_run_draft_path(struct ps_arena *arena, const char *run,
                                            uint64_t version, struct ps_error *err);

PS_MUST_CHECK int ps_run_list(struct ps_versions *versions, struct ps_arena *arena, const char *run,
                              struct ps_error *err);

/* Turns a run folder, RUN@VERSION or RUN@best into a checkpoint's folder. Other names come back as
 * copies. */
PS_MUST_CHECK const char *ps_run_resolve(struct ps_arena *arena, const char *name,
                                         struct ps_error *err);

/* Makes the folder, claims it until the lock is closed, and removes drafts that a crash left. If
 * another has claimed it, errno is EWOULDBLOCK. */
PS_MUST_CHECK int ps_run_lock(struct ps_file *lock, struct ps_arena *arena, const char *run,
                              struct ps_error *err);

/* Points the link RUN/best at that version's checkpoint, if there is one. */
PS_MUST_CHECK int ps_run_mark_best(const char *run, uint64_t version, struct ps_error *err);

/* Gives the version that RUN/best points at, if there is that link. */
bool ps_run_find_best(struct ps_arena *arena, const char *run, uint64_t *version);

/* The caller holds the lock. */
PS_MUST_CHECK int ps_run_remove(struct ps_arena *arena, const char *run, uint64_t version,
                                struct ps_error *err);

/* Removes all but the best and the newest keep_count checkpoints; 0 keeps all. Finite weights can
 * still be past saving, so it also spares the newest below trained_version, from which a step has
 * worked. */
PS_MUST_CHECK int ps_run_prune(const char *run, size_t keep_count, uint64_t trained_version,
                               struct ps_error *err);

/* Renames a damaged checkpoint, so that it is no longer listed but can still be looked at. */
PS_MUST_CHECK int ps_run_set_aside(const char *run, uint64_t version, struct ps_error *err);
