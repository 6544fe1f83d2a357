#include "backend/profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *ps_phase_name(enum ps_profile_phase phase)
{
    static const char *const names[PS_PHASE_COUNT] = {"input", "compute", "wire", "waiting"};
    return names[phase];
}

/* Names a fused op by its kind and shape, and counts its FLOPs for one record. */
static struct ps_op_cost cost_of(const struct ps_fused_op *fused, const char *method)
{
    struct ps_op_cost cost = {0};
    if (fused->kind == PS_FUSED_CHAIN) {
        for (size_t i = 0; i < PS_CHAIN_STEP_COUNT; i++) {
            size_t length = strlen(cost.name);
            if (fused->epilogue.steps[i])
                snprintf(cost.name + length, sizeof cost.name - length, "%s%s", length ? " + " : "",
                         ps_op_of(fused->epilogue.steps[i]->op)->name);
        }
        return cost;
    }
    const struct ps_attributes *a = fused->attributes;
    const struct ps_op *op = ps_op_of(fused->node ? fused->node->op : PS_OP_CONV_WEIGHT_GRADIENT);
    if (op->family == PS_FAMILY_CONV) {
        bool has_both = fused->node && fused->weight_node;
        cost.flop = (has_both ? 4 : 2) * (double)(a->size * a->size * a->in.channels) *
                    (double)ps_extent_count(a->out);
        snprintf(cost.name, sizeof cost.name, "%s %zux%zu/%zu %zux%zux%zu to %zu, %s",
                 has_both ? "conv_gradients" : op->name, a->size, a->size, a->stride, a->in.height,
                 a->in.width, a->in.channels, a->out.channels, method ? method : "");
    } else if (op->family == PS_FAMILY_MATMUL) {
        size_t ins = ps_extent_count(a->in);
        cost.flop = 2 * (double)ins * (double)a->out.channels;
        snprintf(cost.name, sizeof cost.name, "%s %zu to %zu", op->name, ins, a->out.channels);
    } else if (fused->pooling) {
        snprintf(cost.name, sizeof cost.name, "%s + %s", op->name,
                 ps_op_of(fused->pooling->op)->name);
    } else {
        snprintf(cost.name, sizeof cost.name, "%s", op->name);
    }
    return cost;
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
