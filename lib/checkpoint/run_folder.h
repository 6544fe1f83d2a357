/* A run folder (--dir): its lock, and the names of its checkpoints.
 *
 * One process claims the folder, and holds it by descriptor so that a move or a rename cannot send
 * checkpoints elsewhere. Any process may list and read it. retention.h says which checkpoints stay.
 */
#pragma once

#include "os/dirfd_path.h"

#define PS_CHECKPOINT_PREFIX "ckpt-"
#define PS_BEST_FILE "best-checkpoint"
#define PS_STORED_JOB_FILE "first-start"
#define PS_STREAM_FOLDER "stream"
#define PS_STREAM_SCHEMA_FILE "empty.shard" /* in that folder */

/* The global steps that have a checkpoint. */
struct ps_versions {
    uint64_t *items; /* oldest first */
    size_t count;
};

/* A run folder that one process has claimed. */
struct ps_run_folder {
    struct ps_dirfd_path folder; /* by descriptor once it is claimed, and by path until then */
    struct ps_file lock;
};

static inline struct ps_run_folder ps_run_folder_unclaimed(const char *path)
{
    return (struct ps_run_folder){ps_dirfd_path_of(path), PS_FILE_CLOSED};
}

static inline bool ps_run_folder_is_claimed(const struct ps_run_folder *run)
{
    return run->lock.descriptor >= 0;
}

/* Creates, opens and locks the folder, and removes temporary checkpoints that a crash left. It does
 * nothing the second time. If another process has claimed the folder, errno is EWOULDBLOCK. Whether
 * it fails or not, the folder must be released. */
PS_MUST_CHECK int ps_run_folder_claim(struct ps_run_folder *run, struct ps_arena *arena,
                                      struct ps_error *err);
void ps_run_folder_release(struct ps_run_folder *run);

/* Fails if the folder has been deleted, or if another process has put its own lock there. */
PS_MUST_CHECK int ps_run_folder_check_claim(const struct ps_run_folder *run, struct ps_error *err);

/* A path for others to find a claimed folder by, also after it was moved. NULL if there is none. */
const char *ps_run_folder_current_path(const struct ps_run_folder *run, struct ps_arena *arena,
                                       struct ps_error *err);

struct ps_dirfd_path ps_run_folder_checkpoint(struct ps_dirfd_path run, uint64_t version,
                                              struct ps_arena *arena, struct ps_error *err);
PS_MUST_CHECK const char *ps_run_folder_checkpoint_path(struct ps_arena *arena, const char *run,
                                                        uint64_t version, struct ps_error *err);

/* Whether `name` is that of a checkpoint's folder, and of which global step. */
bool ps_run_folder_parse_name(const char *name, uint64_t *version);

/* The temporary name of a checkpoint while it is written or removed. */
struct ps_dirfd_path ps_run_folder_temporary(struct ps_dirfd_path run, uint64_t version,
                                             struct ps_arena *arena, struct ps_error *err);

PS_MUST_CHECK int ps_run_folder_list_at(struct ps_versions *versions, struct ps_arena *arena,
                                        struct ps_dirfd_path run, struct ps_error *err);
PS_MUST_CHECK int ps_run_folder_list(struct ps_versions *versions, struct ps_arena *arena,
                                     const char *run, struct ps_error *err);

/* The checkpoint of the wanted global step, or for NULL the newest. Its path is NULL if there is
 * none. */
struct ps_dirfd_path ps_run_folder_find(struct ps_dirfd_path run, const uint64_t *wanted,
                                        struct ps_arena *arena, struct ps_error *err);

/* Turns a run folder, RUN@VERSION or RUN@best into a checkpoint's folder. Other names come back as
 * copies. */
PS_MUST_CHECK const char *ps_run_folder_resolve(struct ps_arena *arena, const char *name,
                                                struct ps_error *err);

/* Removes a checkpoint. The caller has claimed the folder. */
PS_MUST_CHECK int ps_run_folder_remove(struct ps_dirfd_path run, uint64_t version,
                                       struct ps_error *err);

/* Renames an entry of the run to NAME.REASON-N, so that it is out of the way but can still be
 * looked at. */
PS_MUST_CHECK int ps_run_folder_set_aside(struct ps_dirfd_path run, const char *name,
                                          const char *reason, struct ps_error *err);
