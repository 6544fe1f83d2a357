/* Decides when the servers pin a consistent snapshot, and hands it to whoever wanted it: the
 * checkpointer, the validating workers or the sidecar evaluator. Training goes on meanwhile. */
#pragma once

#include "coordinator/coordinator.h"

/* Each use holds one pin on every server. */
enum ps_snapshot_use {
    PS_SNAPSHOT_FOR_SAVE = 1,
    PS_SNAPSHOT_FOR_VALIDATION = 2,
    PS_SNAPSHOT_FOR_SIDECAR = 4,
    PS_SNAPSHOT_FOR_CHECK = 8,
};

struct ps_pins {
    unsigned wanted, pinning; /* sets of ps_snapshot_use; the latter await the servers' answers */
    bool is_saving;
    uint64_t saving_version, saved_version; /* they are equal unless a save is under way */
    double saved_at_ms;
};

/* These request what is due at the new step, and by the clock. */
void ps_pins_note_step(struct ps_coordinator *c);
void ps_pins_tick(struct ps_coordinator *c);

/* While training is paused: pins the snapshot that is wanted. Returns whether training may go on.
 */
bool ps_pins_advance(struct ps_coordinator *c);

/* Once every server has answered: starts what the pins are for. */
void ps_pins_use_pins(struct ps_coordinator *c);
void ps_pins_unpin(struct ps_coordinator *c, uint64_t version);
