/* Operator fusion: groups a graph's nodes into fused ops, each of which makes one pass over memory.
 *
 * Batch norm, bias, ReLU, residual adds and their gradients are elementwise, and their statistics
 * are sums by channel. A chain of such nodes runs as one loop. A convolution takes one chain as its
 * prologue and one as its epilogue. The values between the nodes of a fused op are never stored.
 *
 * Fused ops live in the caller's arena, point into the graph, and are then only read. */
#pragma once

#include "graph/graph.h"

/* The steps of an elementwise chain, in execution order. */
enum ps_chain_step {
    PS_CHAIN_NORM_GRADIENT,
    PS_CHAIN_BIAS,
    PS_CHAIN_NORM,
    PS_CHAIN_ADD,
    PS_CHAIN_RELU,
    PS_CHAIN_RELU_GRADIENT,
    PS_CHAIN_SUM, /* by channel: moments, or the gradient of a bias or of a gain */
    PS_CHAIN_STEP_COUNT,
};

struct ps_elementwise_chain {
    const struct ps_node *steps[PS_CHAIN_STEP_COUNT]; /* any may be NULL */
    ps_value_id source;                               /* 0 if it is the convolution's result */
    ps_value_id addend;
    ps_value_id result; /* 0 if only the convolution reads it */
};

enum ps_fused_kind {
    PS_FUSED_NODE,          /* node */
    PS_FUSED_CHAIN,         /* epilogue */
    PS_FUSED_CONV,          /* prologue, node, epilogue */
    PS_FUSED_CONV_GRADIENT, /* prologue, then weight_node, or node and epilogue, or both */
};

/* A chain loads at most 17 values and stores 3. A convolution adds its x and weights to two chains,
 * and the weights' gradient. */
enum { PS_FUSED_READS_MAX = 2 * 17 + 2, PS_FUSED_WRITES_MAX = 2 * 3 + 1 };

struct ps_fused_op {
    enum ps_fused_kind kind;
    const struct ps_node *node, *weight_node;
    const struct ps_attributes *attributes;
    struct ps_elementwise_chain prologue, epilogue;

    /* The values that the fused op loads and stores. Both lists end with 0. */
    ps_value_id reads[PS_FUSED_READS_MAX + 1], writes[PS_FUSED_WRITES_MAX + 1];
    size_t record_size; /* of the largest batched one, in bytes */
    /* `result` may overwrite one of these inputs, if no later op reads that input. */
    ps_value_id result, reusable[2];

    /* Offsets in the parameter layout, so that a pass can overlap with its pull and its push. */
    size_t weights_end;  /* this op and earlier ones read no weight from here on */
    size_t gradient_end; /* later ops touch no gradient from here on */
};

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

/* Returns a mask with the bit 1 << step for each step that the chain has. */
unsigned ps_chain_step_mask(const struct ps_elementwise_chain *chain);
