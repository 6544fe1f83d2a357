/* Reverse-mode automatic differentiation: appends the backward pass to a graph.
 *
 * The gradient rules come from the op table (graph/op.c), so this module knows no single op's
 * derivative. The new nodes live in the graph's arena. */
#pragma once

#include "graph/graph.h"

/* Adds the nodes that compute the gradient of the batch's mean loss for every trainable weight and
 * embedding table. Each such weight and table must lead to the loss, and each weight value must
 * feed one node only. */
PS_MUST_CHECK int ps_graph_differentiate(struct ps_graph *graph, struct ps_error *err);
