/* The backward pass, from the rules in the op table. */
#pragma once

#include "graph/graph.h"

/* Adds the nodes that write the gradient of the batch's mean loss for every weight and table that
 * needs one. Each of those must lead to the loss, and each value of them feed one node. */
PS_MUST_CHECK int ps_graph_differentiate(struct ps_graph *graph, struct ps_error *err);
