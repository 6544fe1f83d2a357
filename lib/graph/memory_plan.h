/* The memory plan: an offset for each intermediate value, chosen ahead so that a step allocates
 * nothing. Values whose lifetimes do not overlap share memory.
 *
 * A back end may group neighbouring ops into a stage, and take a sub-batch of a few records through
 * the whole stage before it starts the next sub-batch. A batched value that never leaves such a
 * stage is local: it needs memory for one sub-batch on each thread, and so stays in cache.
 *
 * A plan lives in the caller's arena, and is only read once it is made. */
#pragma once

#include "graph/fusion.h"

enum { PS_VALUE_ALIGNMENT = 64 };

/* The fused ops [first, end). */
struct ps_stage {
    size_t first, end;
    size_t sub_batch_records; /* 0 if the stage takes the whole batch at once */
};

struct ps_value_offset {
    size_t offset;
    bool is_local; /* the offset is in each thread's memory, not in the shared memory */
};

struct ps_memory_plan {
    struct ps_value_offset *offsets; /* by value; only those of PS_VALUE_WORK mean anything */
    size_t shared_size, local_size;
};

/* The stages must cover the fused ops in order. `capacity` is the most records in a batch. Offsets
 * are multiples of `alignment`. */
PS_MUST_CHECK int ps_memory_plan_make(struct ps_memory_plan *plan, struct ps_arena *arena,
                                      const struct ps_graph *graph, const struct ps_fused_op *ops,
                                      const struct ps_stage *stages, size_t stage_count,
                                      size_t capacity, size_t alignment, struct ps_error *err);
