#include "backend/profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *ps_phase_name(enum ps_profile_phase phase)
{
    static const char *const names[PS_PHASE_COUNT] = {"input", "compute", "wire", "waiting"};
    return names[phase];
}

static const char *conv_name(const struct ps_fused_op *fused)
{
    if (!fused->node)
        return ps_op_of(PS_OP_CONV_WEIGHT_GRADIENT)->name;
    return fused->weight_node ? "conv_gradients" : ps_op_of(fused->node->op)->name;
}

static struct ps_op_cost conv_cost(const struct ps_fused_op *fused, const char *method)
{
    const struct ps_attributes *a = fused->attributes;
    size_t product_count = fused->node && fused->weight_node ? 2 : 1;
    struct ps_op_cost cost = {.flop = 2 * (double)(product_count * a->size * a->size) *
                                      (double)a->in.channels * (double)ps_extent_count(a->out)};
    snprintf(cost.name, sizeof cost.name, "%s %zux%zu/%zu %zux%zux%zu to %zu, %s", conv_name(fused),
             a->size, a->size, a->stride, a->in.height, a->in.width, a->in.channels,
             a->out.channels, method ? method : "");
    return cost;
}

static struct ps_op_cost node_cost(const struct ps_node *node)
{
    struct ps_op_cost cost = {0};
    size_t ins = ps_extent_count(node->attributes.in), outs = node->attributes.out.channels;
    const char *name = ps_op_of(node->op)->name;
    if (ps_op_of(node->op)->family == PS_FAMILY_MATMUL) {
        cost.flop = 2 * (double)ins * (double)outs;
        snprintf(cost.name, sizeof cost.name, "%s %zu to %zu", name, ins, outs);
    } else {
        snprintf(cost.name, sizeof cost.name, "%s", name);
    }
    return cost;
}

static struct ps_op_cost chain_cost(const struct ps_elementwise_chain *chain)
{
    struct ps_op_cost cost = {0};
    for (size_t i = 0; i < PS_CHAIN_STEP_COUNT; i++) {
        size_t length = strlen(cost.name);
        if (chain->steps[i])
            snprintf(cost.name + length, sizeof cost.name - length, "%s%s", length ? " + " : "",
                     ps_op_of(chain->steps[i]->op)->name);
    }
    return cost;
}

static struct ps_op_cost cost_of(const struct ps_fused_op *fused, const char *method)
{
    if (fused->kind == PS_FUSED_CHAIN)
        return chain_cost(&fused->epilogue);
    if (fused->kind == PS_FUSED_NODE && ps_op_of(fused->node->op)->family != PS_FAMILY_CONV)
        return node_cost(fused->node);
    return conv_cost(fused, method);
}

void ps_profile_add_op(struct ps_profile *p, const struct ps_fused_op *fused, const char *method,
                       size_t record_count, double ms)
{
    struct ps_op_cost one = cost_of(fused, method);
    size_t i = 0;
    while (i < PS_MIN(p->cost_count, PS_COSTS_MAX - 1) && strcmp(p->costs[i].name, one.name) != 0)
        i++;
    if (i == p->cost_count)
        snprintf(p->costs[p->cost_count++].name, sizeof one.name, "%s",
                 i < PS_COSTS_MAX - 1 ? one.name : "all others");
    p->costs[i].ms += ms;
    p->costs[i].flop += one.flop * (double)record_count;
}

static int compare_costs(const void *left, const void *right)
{
    double a = ((const struct ps_op_cost *)left)->ms, b = ((const struct ps_op_cost *)right)->ms;
    return (a < b) - (a > b);
}

void ps_profile_sort(struct ps_profile *p)
{
    qsort(p->costs, p->cost_count, sizeof *p->costs, compare_costs);
}
