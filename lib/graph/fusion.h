/* Operator fusion: groups a graph's nodes into fused ops, each of which makes one pass over memory.
 *
 * Batch norm, bias, ReLU, residual adds and their gradients are elementwise, and their statistics
 * are sums by channel. A chain of such nodes runs as one loop. A convolution takes one chain as its
 * prologue and one as its epilogue. A dense layer takes its bias and ReLU, and an embedding lookup
 * the sum or the pairwise interaction of its slots; their gradients do likewise. The values between
 * the nodes of a fused op are never stored.
 *
 * Fused ops live in the caller's arena, point into the graph, and are then only read. */
#pragma once

#include "graph/fused_op.h"

struct ps_fused_ops {
    struct ps_fused_op *items;  /* in execution order */
    size_t count, gradient_end; /* no op touches a gradient from the latter offset on */
};

enum ps_fusion_level { PS_FUSE_ALL, PS_FUSE_ELEMENTWISE, PS_FUSE_NOTHING };

struct ps_fuse_rules {
    /* Optional. Whether a convolution's weight gradient is to follow as an op of its own. */
    bool (*splits)(const void *context, const struct ps_fused_op *fused);
    const void *context;
    enum ps_fusion_level level; /* the nodes that it leaves out become ops of their own */
};

PS_MUST_CHECK int ps_graph_fuse(const struct ps_graph *graph, struct ps_fuse_rules rules,
                                struct ps_arena *arena, struct ps_fused_ops *ops,
                                struct ps_error *err);
