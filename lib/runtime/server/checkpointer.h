/* Saves the servers' state as checkpoints in the run folder, and restores it, on server 0.
 *
 * The checkpointer is an ordinary client: it pulls a pinned version while training goes on, and
 * loads a checkpoint onto any number of servers. So no other server needs a disk. Calls block, and
 * server 0 makes them on a background thread, one at a time. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "coordinator/coordinator.h"
#include "rpc/blocking_client.h"
#include "runtime/setup/setup.h"

/* The setup and the config are borrowed. */
struct ps_checkpointer {
    struct ps_setup *setup;
    struct ps_blocking_client_config config;
    _Atomic uint64_t trained_version; /* of the last step with a gradient; any thread may set it */
};

/* checkpoint/retention.h says what an interim checkpoint is. */
PS_MUST_CHECK int ps_checkpointer_save(const struct ps_checkpointer *checkpointer,
                                       const struct ps_cluster *cluster,
                                       const struct ps_training_state *position, bool is_interim,
                                       struct ps_error *err);

/* Marks the best checkpoint, and prunes as ps_run_folder_prune does. Each save ends with this. */
PS_MUST_CHECK int ps_checkpointer_prune(const struct ps_setup *setup,
                                        const struct ps_training_state *position,
                                        uint64_t trained_version, struct ps_error *err);

/* Loads the newest checkpoint, or else the state of --init. If the newest is damaged and an older
 * one is not, sets it aside and fails with PS_ERROR_PASSING, so that the caller tries again. */
PS_MUST_CHECK int ps_checkpointer_restore(const struct ps_checkpointer *checkpointer,
                                          const struct ps_cluster *cluster,
                                          struct ps_training_state *position, struct ps_error *err);

/* Reads the job's position from one of its checkpoints. */
PS_MUST_CHECK int ps_checkpointer_read_position(struct ps_training_state *position,
                                                const struct ps_checkpoint *checkpoint,
                                                const struct ps_setup *setup, struct ps_error *err);

/* Opens a run's newest checkpoint, or gives NULL if there is none. Given `warning`, first verifies
 * the checkpoint; damaged ones that have an intact predecessor are set aside, and `warning` says
 * so. It starts zeroed, which leaves the newest's rows to the restore, or as the damage that a
 * restore has found. */
PS_MUST_CHECK int ps_checkpointer_open_newest(struct ps_checkpoint **checkpoint,
                                              struct ps_dirfd_path run, struct ps_error *warning,
                                              struct ps_error *err);
