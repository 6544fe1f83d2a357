/* Serves chunks and checkpoints to the workers that cannot see their files, on a thread of its own.
 *
 * A PS_FETCH with PS_FETCH_CHECKPOINT asks for the bytes from `offset` on of the checkpoint whose
 * number is `attempt`, as a stream. It gets some, or none at the end. */
#pragma once

#include "eval/evaluator.h"
#include "runtime/role_process.h"

struct ps_depot;

/* From now on the depot alone reads the data's chunks. */
PS_MUST_CHECK struct ps_depot *ps_depot_new(struct ps_role_process *station,
                                            const struct ps_key *key, struct ps_dataset *data,
                                            struct ps_error *err);

/* Stop it before the station is closed, and free it afterwards. */
void ps_depot_stop(struct ps_depot *depot);
void ps_depot_free(struct ps_depot *depot);

/* The depot alone reads the checkpoint, until it is withdrawn. */
PS_MUST_CHECK int ps_depot_offer(struct ps_depot *depot, struct ps_checkpoint *checkpoint,
                                 uint64_t *number, struct ps_error *err);
void ps_depot_withdraw(struct ps_depot *depot, const struct ps_checkpoint *checkpoint);
