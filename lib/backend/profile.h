/* Where a process's time went, by phase and by op. */
#pragma once

#include "graph/fuse.h"

/* What the computing thread does, or waits for. */
enum ps_profile_phase {
    PS_PHASE_INPUT,
    PS_PHASE_COMPUTE,
    PS_PHASE_WIRE,    /* weights are arriving, or the gradient is leaving */
    PS_PHASE_WAITING, /* for a task, and so for the other workers and the servers' update */
    PS_PHASE_COUNT,
};

enum { PS_COSTS_MAX = 256 };

/* All the units of one kind and shape. */
struct ps_cost {
    char name[96];
    double ms, flop; /* a convolution counts as direct, whatever the method */
};

/* Starts zeroed. */
struct ps_profile {
    double phase_ms[PS_PHASE_COUNT];
    uint64_t record_count;
    size_t cost_count;
    struct ps_cost costs[PS_COSTS_MAX]; /* the last takes all that find no room */
};

const char *ps_phase_name(enum ps_profile_phase phase);

/* method may be NULL. */
void ps_profile_add_unit(struct ps_profile *profile, const struct ps_unit *unit, const char *method,
                         size_t record_count, double ms);

/* Puts the costliest first. */
void ps_profile_sort(struct ps_profile *profile);
