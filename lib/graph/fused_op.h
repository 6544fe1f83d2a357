/* A fused op: some nodes of a graph that run as one kernel, and the values that it loads and
 * stores. graph/fusion.h forms them. A fused op points into the graph, and owns nothing. */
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
    ps_value_id source;                               /* 0 if it is the result of the op's node */
    ps_value_id addend;
    ps_value_id result; /* 0 if only the op's node reads it */
};

enum ps_fused_kind {
    PS_FUSED_NODE,           /* node */
    PS_FUSED_CHAIN,          /* epilogue */
    PS_FUSED_DENSE,          /* node, for y or dx; then an epilogue of bias, ReLU or its gradient */
    PS_FUSED_EMBED,          /* node, then perhaps pooling */
    PS_FUSED_EMBED_GRADIENT, /* perhaps pooling and then a prologue that only adds; node */
    PS_FUSED_CONV,           /* prologue, node, epilogue */
    PS_FUSED_CONV_GRADIENT,  /* prologue, then weight_node, or node and epilogue, or both */
};

/* A chain loads at most 17 values and stores 3. A convolution adds its x and weights to two chains,
 * and the weights' gradient. */
enum { PS_FUSED_READS_MAX = 2 * 17 + 2, PS_FUSED_WRITES_MAX = 2 * 3 + 1 };

struct ps_fused_op {
    enum ps_fused_kind kind;
    const struct ps_node *node, *weight_node;
    const struct ps_node *pooling; /* a sum over a lookup's slots, their pairs, or its gradient */
    const struct ps_attributes *attributes;
    struct ps_elementwise_chain prologue, epilogue;
    ps_value_id slots; /* a lookup's result; 0 if only its pooling reads it */

    /* The values that the fused op loads and stores. Both lists end with 0. */
    ps_value_id reads[PS_FUSED_READS_MAX + 1], writes[PS_FUSED_WRITES_MAX + 1];
    size_t record_size; /* of the largest batched one, in bytes */
    /* `result` may overwrite one of these inputs, if no later op reads that input. */
    ps_value_id result, reusable[2];

    /* Offsets in the parameter layout, so that a pass can overlap with its pull and its push. */
    size_t weights_end;  /* this op and earlier ones read no weight from here on */
    size_t gradient_end; /* later ops touch no gradient from here on */
};

/* Returns a mask with the bit 1 << step for each step that the chain has. */
unsigned ps_chain_step_mask(const struct ps_elementwise_chain *chain);

/* Returns how many inputs of the op's nodes are that value. */
size_t ps_fused_op_count_reads(const struct ps_fused_op *fused, ps_value_id id);

/* Fills in what follows from the op's nodes: the members from `reads` on. It only raises
 * `weights_end`, and `gradient_end` is that of this op alone. */
void ps_fused_op_list_values(struct ps_fused_op *fused, const struct ps_graph *graph);
