/* The snapshots that wait for the sidecar evaluator, which evaluates each checkpoint's step on its
 * own and never holds training up. If it falls too far behind, steps are left out with a warning.
 */
#pragma once

#include "coordinator/coordinator.h"

enum { PS_SIDECAR_QUEUE_MAX = 256 };

struct ps_sidecar {
    uint64_t versions[PS_SIDECAR_QUEUE_MAX]; /* pinned, the oldest first */
    size_t count;
    double absent_since_ms; /* NaN while an evaluator is ready */
    uint64_t hang_version;
    unsigned hang_count; /* on that version */
};

/* After a restore, which has lost all pins: requests the snapshot that is still owed. */
void ps_sidecar_start(struct ps_coordinator *c);

/* The current version has been pinned. */
void ps_sidecar_enqueue(struct ps_coordinator *c);

/* Empties the queue once the evaluator has been gone for too long. */
void ps_sidecar_tick(struct ps_coordinator *c);

/* Ends the oldest version's wait. `metrics` is NULL if it was not evaluated, for that reason. */
void ps_sidecar_take_result(struct ps_coordinator *c, const struct ps_metrics *metrics,
                            const char *reason);
void ps_sidecar_note_hang(struct ps_coordinator *c, uint64_t version);
