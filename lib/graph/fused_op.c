#include "graph/fused_op.h"

#include <assert.h>

enum { MEMBERS_MAX = 2 * PS_CHAIN_STEP_COUNT + 2 };

unsigned ps_chain_step_mask(const struct ps_elementwise_chain *chain)
{
    unsigned mask = 0;
    for (unsigned i = 0; i < PS_CHAIN_STEP_COUNT; i++)
        mask |= chain->steps[i] ? 1U << i : 0;
    return mask;
}

static size_t list_members(const struct ps_fused_op *fused, const struct ps_node **members)
{
    size_t count = 0;
    for (size_t i = 0; i < PS_CHAIN_STEP_COUNT; i++) {
        if (fused->prologue.steps[i])
            members[count++] = fused->prologue.steps[i];
        if (fused->epilogue.steps[i])
            members[count++] = fused->epilogue.steps[i];
    }
    if (fused->node)
        members[count++] = fused->node;
    if (fused->weight_node)
        members[count++] = fused->weight_node;
    if (fused->pooling)
        members[count++] = fused->pooling;
    return count;
}

size_t ps_fused_op_count_reads(const struct ps_fused_op *fused, ps_value_id id)
{
    const struct ps_node *members[MEMBERS_MAX];
    size_t count = 0;
    for (size_t m = list_members(fused, members); id && m-- > 0;)
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            count += members[m]->inputs[i] == id;
    return count;
}

static void find_reusable(struct ps_fused_op *fused)
{
    const struct ps_attributes *a = fused->attributes;
    if (fused->kind == PS_FUSED_NODE) {
        fused->result = fused->node->outputs[0];
        fused->reusable[0] = ps_op_of(fused->node->op)->in_place ? fused->node->inputs[0] : 0;
        return;
    }
    fused->result = fused->epilogue.result;
    fused->reusable[0] = fused->epilogue.source;
    fused->reusable[1] = fused->epilogue.addend;
    /* With padding, a record is copied to a padded buffer before its result is written. */
    if (fused->kind >= PS_FUSED_CONV && a->pad > 0 && a->in.height == a->out.height &&
        a->in.width == a->out.width && a->in.channels == a->out.channels)
        fused->reusable[0] = fused->prologue.source;
    for (size_t i = 0; i < PS_COUNT_OF(fused->reusable); i++)
        if (fused->weight_node && fused->reusable[i] == fused->weight_node->inputs[1])
            fused->reusable[i] = 0;
}

/* Returns the position of a value in a list that ends with 0, or else the position of that 0. */
static size_t find(const ps_value_id *ids, ps_value_id id)
{
    size_t position = 0;
    while (ids[position] && ids[position] != id)
        position++;
    return position;
}

/* Adds a value to one of the op's lists. */
static void add_value(const struct ps_graph *graph, struct ps_fused_op *fused, ps_value_id *list,
                      ps_value_id id)
{
    const struct ps_value *value = &graph->values[id];
    size_t end = value->place + ps_shape_count(&value->shape);
    list[find(list, id)] = id;
    if (value->is_batched)
        fused->record_size = PS_MAX(fused->record_size, ps_value_size(value));
    if (value->kind == PS_VALUE_WEIGHT)
        fused->weights_end = PS_MAX(fused->weights_end, end);
    if (value->kind == PS_VALUE_GRADIENT)
        fused->gradient_end = PS_MAX(fused->gradient_end, end);
}

static bool stores(const struct ps_fused_op *fused, ps_value_id id)
{
    if (fused->kind == PS_FUSED_EMBED)
        return id == fused->slots || id != fused->node->outputs[0];
    return fused->kind == PS_FUSED_NODE || id == fused->prologue.result ||
           id == fused->epilogue.result;
}

void ps_fused_op_list_values(struct ps_fused_op *fused, const struct ps_graph *graph)
{
    find_reusable(fused);
    const struct ps_node *members[MEMBERS_MAX];
    ps_value_id produced[MEMBERS_MAX * PS_OP_OUTPUTS_MAX + 1] = {0};
    size_t member_count = list_members(fused, members);
    for (size_t m = 0; m < member_count; m++) {
        for (size_t i = 0; i < PS_OP_OUTPUTS_MAX && members[m]->outputs[i]; i++) {
            ps_value_id id = members[m]->outputs[i];
            produced[find(produced, id)] = id;
            if (!graph->values[id].is_batched || stores(fused, id))
                add_value(graph, fused, fused->writes, id);
        }
    }
    for (size_t m = 0; m < member_count; m++)
        for (size_t i = 0; i < PS_OP_INPUTS_MAX && members[m]->inputs[i]; i++)
            if (!produced[find(produced, members[m]->inputs[i])])
                add_value(graph, fused, fused->reads, members[m]->inputs[i]);
    assert(!fused->reads[PS_FUSED_READS_MAX] && !fused->writes[PS_FUSED_WRITES_MAX]);
}
