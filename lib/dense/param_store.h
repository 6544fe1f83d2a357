/* One parameter server's slice of the dense weights and their optimizer state.
 *
 * The store has no policy: it applies the gradients that it is given, and keeps copy-on-write
 * snapshots so that a checkpoint or an evaluation can read one global step while training goes on.
 * It belongs to one thread, but for ps_param_store_update, and does no I/O. */
#pragma once

#include "dense/gradient_sum.h"
#include "optim/optimizer.h"
#include "tensor/param_layout.h"

struct ps_param_store;

/* The weights start at the layout's initial values. The layout is borrowed. With takes_snapshots,
 * the room for a second copy is allocated at once. */
PS_MUST_CHECK struct ps_param_store *ps_param_store_new(const struct ps_layout *layout,
                                                        struct ps_slice slice,
                                                        const struct ps_optimizer *optimizer,
                                                        uint64_t seed, bool takes_snapshots,
                                                        struct ps_error *err);
void ps_param_store_free(struct ps_param_store *store);

/* For a store whose optimizer state starts at 0, though a warm start gave the tensors prior steps.
 */
void ps_param_store_ignore_prior_steps(struct ps_param_store *store);

/* Vector 0 is the weights, and the others are the optimizer state. Each starts at the slice's first
 * float, and may be written while there is no snapshot. NULL if there is no such vector. */
float *ps_param_store_vector(struct ps_param_store *store, size_t vector);

/* Adds the squared norm of the step's gradient, for clipping. A gradient starts at the slice's
 * first float. */
void ps_param_store_add_norm(const struct ps_param_store *store, struct ps_gradient_sum sum,
                             struct ps_exact_sum *squares);

/* Takes one optimizer step with the sum of the gradients times scale, and moves the running
 * statistics. Each tensor's prior steps are added to `step`. Without gradients nothing changes. It
 * fails only for lack of memory, and then changes nothing. */
PS_MUST_CHECK int ps_param_store_apply(struct ps_param_store *store, struct ps_gradient_sum sum,
                                       float scale, double rate, uint64_t step,
                                       struct ps_error *err);

/* ps_param_store_apply in parts. Each float must then be passed to ps_param_store_update once,
 * before it is read and before any other call changes the store. The gradients are borrowed until
 * then. */
PS_MUST_CHECK int ps_param_store_begin_step(struct ps_param_store *store,
                                            struct ps_gradient_sum sum, float scale, double rate,
                                            uint64_t step, struct ps_error *err);

/* Several threads may call this at once, on ranges that do not overlap. */
void ps_param_store_update(struct ps_param_store *store, struct ps_slice range);

/* Writes a range of the weights as momentum alone will leave them after step_count more steps at
 * that learning rate. `step` is the last one taken. The optimizer must have momentum. */
void ps_param_store_look_ahead(const struct ps_param_store *store, struct ps_slice range,
                               double rate, uint64_t step, double step_count, float *out);

/* Keeps the current state readable as `version` until it has been released reference_count times.
 * Nothing is copied: the next step writes its result elsewhere. */
void ps_param_store_snapshot(struct ps_param_store *store, uint64_t version,
                             size_t reference_count);
void ps_param_store_release(struct ps_param_store *store, uint64_t version);

/* NULL if there is no such snapshot or vector. */
const float *ps_param_store_read_snapshot(const struct ps_param_store *store, uint64_t version,
                                          size_t vector);
