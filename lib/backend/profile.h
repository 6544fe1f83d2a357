/* The data behind --profile: a process's time by phase, and its compute time by op.
 *
 * A profile is a plain value that one thread fills. */
#pragma once

#include "graph/fusion.h"

/* What the compute thread does, or waits for. */
enum ps_profile_phase {
    PS_PHASE_INPUT,
    PS_PHASE_COMPUTE,
    PS_PHASE_WIRE,    /* weights are arriving, or the gradient is leaving */
    PS_PHASE_WAITING, /* for a task, and so for the other workers and the servers' update */
    PS_PHASE_COUNT,
};

enum { PS_COSTS_MAX = 256 };

/* The total for all fused ops of one kind and shape. */
struct ps_op_cost {
    char name[96];
    double ms, flop; /* a convolution counts as direct, whatever the method */
};

/* Starts zeroed. */
struct ps_profile {
    double phase_ms[PS_PHASE_COUNT];
    uint64_t record_count;
    size_t cost_count;
    struct ps_op_cost costs[PS_COSTS_MAX]; /* the last sums all that do not fit */
};

const char *ps_phase_name(enum ps_profile_phase phase);

/* Adds a fused op's time and FLOPs. `method` names a convolution's algorithm, and may be NULL. */
void ps_profile_add_op(struct ps_profile *profile, const struct ps_fused_op *fused,
                       const char *method, size_t record_count, double ms);

/* Sorts the costs by time, the longest first. */
void ps_profile_sort(struct ps_profile *profile);
