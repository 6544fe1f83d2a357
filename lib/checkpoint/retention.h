/* Checkpoint retention: which of a run's checkpoints stay, by --keep and --keep-best.
 *
 * An interim checkpoint is one that an undisturbed job would not have saved: that of a pause, a
 * signal or a pull. It serves for a resume, and does not count towards --keep. Only the process
 * that has claimed the run folder may change it. */
#pragma once

#include "checkpoint/run_folder.h"

/* The empty file in an interim checkpoint's folder. */
#define PS_INTERIM_FILE "interim"

#define PS_BEST "best"

/* Records that this global step is the best, if it has a checkpoint. */
PS_MUST_CHECK int ps_run_folder_mark_best(struct ps_dirfd_path run, uint64_t version,
                                          struct ps_error *err);

/* Gives 0 if the run has no best checkpoint. */
PS_MUST_CHECK int ps_run_folder_find_best(uint64_t *version, struct ps_dirfd_path run,
                                          struct ps_error *err);

/* Makes an interim checkpoint a regular one. A regular one stays as it is. */
PS_MUST_CHECK int ps_run_folder_make_regular(struct ps_dirfd_path run, uint64_t version,
                                             struct ps_error *err);

/* Removes all but the best, the newest, and the newest keep_count regular checkpoints; 0 keeps all.
 * A model can diverge while its weights are still finite, so it also spares the newest checkpoint
 * below trained_version, from which a step has succeeded. */
PS_MUST_CHECK int ps_run_folder_prune(struct ps_dirfd_path run, size_t keep_count,
                                      uint64_t trained_version, struct ps_error *err);
