/* One server's slice of the weights and the optimizer's slots.
 *
 * The store has no policy: it applies what it is given, reads, and pins. It belongs to one thread
 * and does no I/O. */
#pragma once

#include "optim/optimizer.h"
#include "tensor/layout.h"

struct ps_store;

/* One batch's gradient over the slice, and its share of the step's records. */
struct ps_addend {
    const float *gradient;
    float share;
};

/* Starts at the layout's first values. The layout is borrowed. */
PS_MUST_CHECK struct ps_store *ps_store_new(const struct ps_layout *layout, struct ps_slice slice,
                                            const struct ps_optimizer *optimizer, uint64_t seed,
                                            bool will_pin, struct ps_error *err);
void ps_store_free(struct ps_store *store);

/* For a store whose slots start empty, whatever the tensors' prior steps. */
void ps_store_ignore_history(struct ps_store *store);

/* Plane 0 is the weights, and the others are the slots. It starts at the slice's first float, and
 * may be written while nothing is pinned. NULL if there is no such plane. */
float *ps_store_plane(struct ps_store *store, size_t plane);

/* The sum of squares of the step's gradient, for clipping. They are added in the order given. */
void ps_store_measure(const struct ps_store *store, const struct ps_addend *addends,
                      size_t addend_count, struct ps_exact_sum *squares);

/* Takes the optimizer's step-th step after each tensor's prior steps, with the gradient multiplied
 * by scale, and moves the statistics. Without addends the next state equals this one. It fails, and
 * changes nothing, only for lack of memory. */
PS_MUST_CHECK int ps_store_apply(struct ps_store *store, const struct ps_addend *addends,
                                 size_t addend_count, float scale, double rate, uint64_t step,
                                 struct ps_error *err);

/* The same step, but no float changes yet: each must be passed to ps_store_update once, before it
 * is read, and all before any other call that changes the store. The addends are borrowed so long.
 */
PS_MUST_CHECK int ps_store_begin(struct ps_store *store, const struct ps_addend *addends,
                                 size_t addend_count, float scale, double rate, uint64_t step,
                                 struct ps_error *err);

/* Several threads may call this at once, on ranges that do not overlap. */
void ps_store_update(struct ps_store *store, struct ps_slice range);

/* Writes the floats `range` of the weights as they will be after step_count more steps at that
 * rate, if no gradient comes. step is the last one taken. The optimizer must have momentum. */
void ps_store_foresee(const struct ps_store *store, struct ps_slice range, double rate,
                      uint64_t step, double step_count, float *out);

/* Keeps the present state readable under a number until each pin is taken off. It copies
 * nothing: the next step writes its result elsewhere. */
void ps_store_pin(struct ps_store *store, uint64_t version, size_t pin_count);
void ps_store_unpin(struct ps_store *store, uint64_t version);

/* NULL if there is no such pin or plane. */
const float *ps_store_pinned(const struct ps_store *store, uint64_t version, size_t plane);
