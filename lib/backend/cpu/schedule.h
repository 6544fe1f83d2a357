/* The CPU's execution plan for a graph: a kernel for each fused op, the stages, and the memory
 * plan.
 *
 * A new stage begins wherever an op needs a result of the whole batch, such as batch norm's
 * moments, and wherever a stage's weights would outgrow the cache. Those of a large dense layer
 * are streamed from the L3 cache, so a tower of such layers is one stage. A schedule lives in the
 * caller's arena, and is only read once it is made. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernel.h"
#include "graph/memory_plan.h"

/* The most groups of records that keep partial sums of their own. */
enum { PS_CPU_GROUPS_MAX = 16 };

/* A fused op's kernel, and the offsets of that kernel's blocks within those of the stage. */
struct ps_cpu_step {
    const struct ps_cpu_kernel *kernel;
    struct ps_cpu_needs needs;
    size_t prepared_offset, partial_offset;
    size_t stash_offset; /* for each record of a round */
};

/* What the runner knows of a stage. Sizes are in bytes. */
struct ps_cpu_stage {
    struct ps_cpu_needs needs; /* of all its kernels */
    size_t record_size;        /* of its largest batched value */
    size_t streamed_size;      /* the part of needs.prepared that kernels prefetch themselves */
    size_t round_records;      /* the most in a round, if the stage stashes */
    size_t stash_records;      /* the same, or the capacity if that is less; even */
    bool has_convolution;
    size_t stream_count;
    ps_value_id streams[PS_PREFETCH_STREAMS_MAX]; /* the values to prefetch */
};

struct ps_cpu_schedule {
    struct ps_fused_ops ops;
    struct ps_cpu_step *steps; /* by fused op */
    struct ps_stage *stages;
    struct ps_cpu_stage *details; /* by stage */
    size_t stage_count;
    struct ps_memory_plan plan;
    struct ps_cpu_needs needs; /* the most that any stage has */
    size_t stash_size;
    size_t common_size, thread_size; /* in bytes: what all threads share, and what each has */
};

PS_MUST_CHECK int ps_cpu_schedule_make(struct ps_cpu_schedule *schedule, struct ps_arena *arena,
                                       const struct ps_cpu_isa *isa, const struct ps_graph *graph,
                                       struct ps_run_config config, struct ps_error *err);
