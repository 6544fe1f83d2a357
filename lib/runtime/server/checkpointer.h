/* Moves checkpoints between the servers and the run folder, on server 0.
 *
 * It is a client like any other: it pulls a pinned version while training goes on, and loads a
 * checkpoint onto however many servers there are now. So no other server needs a disk. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "coordinator/coordinator.h"
#include "rpc/blocking_client.h"
#include "runtime/setup/setup.h"

/* All is borrowed. */
struct ps_checkpointer {
    struct ps_setup *setup;
    struct ps_blocking_client_config config;
    const _Atomic uint64_t *trained_version; /* of the last step that had a gradient */
};

/* checkpoint/retention.h says what an interim checkpoint is. */
PS_MUST_CHECK int ps_checkpointer_save(const struct ps_checkpointer *checkpointer,
                                       const struct ps_cluster *cluster,
                                       const struct ps_position *position, bool is_interim,
                                       struct ps_error *err);

/* Marks the best checkpoint, and prunes as ps_run_prune does. Each save ends with this. */
PS_MUST_CHECK int ps_checkpointer_tidy(const struct ps_setup *setup,
                                       const struct ps_position *position, uint64_t trained_version,
                                       struct ps_error *err);

PS_MUST_CHECK int ps_checkpointer_restore(const struct ps_checkpointer *checkpointer,
                                          const struct ps_cluster *cluster,
                                          struct ps_position *position, struct ps_error *err);

/* Where the job stood at one of its checkpoints. */
PS_MUST_CHECK int ps_checkpointer_read_position(struct ps_position *position,
                                                const struct ps_checkpoint *checkpoint,
                                                const struct ps_setup *setup, struct ps_error *err);

/* Opens a run's newest checkpoint, or gives NULL if it has none. Given a finding, it reads it
 * through first; if it is damaged and an older one is not, it is set aside, and the finding says
 * so. */
PS_MUST_CHECK int ps_checkpointer_open_newest(struct ps_checkpoint **checkpoint,
                                              struct ps_location run, struct ps_error *finding,
                                              struct ps_error *err);
