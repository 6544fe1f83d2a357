/* Chooses the storage type (fp32 or bf16), the region and the offset of each value on a GPU. */
#include "backend/cuda/schedule.h"

#include <stdlib.h>

/* Our kernels and cuDNN's count in 32 bits. */
#define NUMBERS_MAX (((size_t)1 << 31) - 1)

static size_t reserve(struct ps_cuda_schedule *s, enum ps_cuda_region region, size_t size)
{
    size_t offset = s->sizes[region];
    s->sizes[region] += ps_round_up(size, PS_GPU_ALIGNMENT);
    return offset;
}

static bool takes_bf16(const struct ps_fused_op *fused)
{
    if (fused->kind == PS_FUSED_CHAIN)
        return true;
    enum ps_op_code op = fused->node->op;
    enum ps_op_family family = ps_op_of(op)->family;
    return family == PS_FAMILY_CONV || family == PS_FAMILY_POOLING ||
           op == PS_OP_FROZEN_NORM_GRADIENT || op == PS_OP_DROPOUT || op == PS_OP_GELU ||
           op == PS_OP_GELU_GRADIENT;
}

static void keep_fp32(struct ps_cuda_schedule *s, const ps_value_id *ids)
{
    for (; *ids; ids++)
        s->locations[*ids].is_bf16 = false;
}

/* With --precision bf16, an image is stored in bf16 if every op that touches it supports that. */
static void choose_types(struct ps_cuda_schedule *s)
{
    for (size_t id = 1; id < s->graph->value_count; id++) {
        const struct ps_value *value = &s->graph->values[id];
        s->locations[id].is_bf16 = s->config.precision == PS_BF16 && value->kind == PS_VALUE_WORK &&
                                   value->is_batched && value->shape.rank == 3;
    }
    for (size_t k = 0; k < s->ops.count; k++) {
        const struct ps_fused_op *fused = &s->ops.items[k];
        if (takes_bf16(fused))
            continue;
        keep_fp32(s, fused->reads);
        if (ps_op_of(fused->node->op)->family != PS_FAMILY_AUGMENT)
            keep_fp32(s, fused->writes);
    }
    for (struct ps_fused_op *fused = s->ops.items; fused < s->ops.items + s->ops.count; fused++)
        for (size_t i = 0; i < PS_COUNT_OF(fused->reusable); i++)
            if (s->locations[fused->reusable[i]].is_bf16 != s->locations[fused->result].is_bf16)
                fused->reusable[i] = 0;
}

static int plan_work(struct ps_cuda_schedule *s, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_graph stored = *s->graph;
    struct ps_stage *stages = ps_arena_allocate(arena, s->ops.count, sizeof *stages, err);
    struct ps_memory_plan plan;
    stored.values = ps_arena_allocate(arena, stored.value_count, sizeof *stored.values, err);
    if (!stages || !stored.values)
        return -1;
    for (size_t id = 0; id < stored.value_count; id++) {
        stored.values[id] = s->graph->values[id];
        if (s->locations[id].is_bf16)
            stored.values[id].dtype = PS_I16; /* for its size */
    }
    for (size_t k = 0; k < s->ops.count; k++)
        stages[k] = (struct ps_stage){k, k + 1};
    if (ps_memory_plan_make(&plan, arena, &stored, s->ops.items, stages, s->ops.count,
                            s->config.capacity, PS_GPU_ALIGNMENT, err) < 0)
        return -1;
    for (size_t id = 0; id < stored.value_count; id++)
        s->locations[id].offset = plan.offsets[id].offset;
    s->sizes[PS_REGION_WORK] = plan.shared_size;
    return 0;
}

static int compare_places(const void *left, const void *right)
{
    size_t a = ((const struct ps_cuda_tensor *)left)->place;
    size_t b = ((const struct ps_cuda_tensor *)right)->place;
    return (a > b) - (a < b);
}

static int list_tensors(struct ps_cuda_schedule *s, struct ps_arena *arena, enum ps_value_kind kind,
                        struct ps_cuda_tensors *list, struct ps_error *err)
{
    enum ps_cuda_region region = kind == PS_VALUE_WEIGHT ? PS_REGION_WEIGHTS : PS_REGION_GRADIENT;
    for (ps_value_id id = 1; id < s->graph->value_count; id++) {
        const struct ps_value *value = &s->graph->values[id];
        struct ps_cuda_tensor tensor = {id, value->place, ps_shape_count(&value->shape)};
        if (value->kind == kind && s->locations[id].is_used &&
            PS_ARENA_APPEND(arena, list->items, list->count, tensor, err) < 0)
            return -1;
    }
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, compare_places);
    for (size_t i = 0; i < list->count; i++) {
        struct ps_cuda_location *location = &s->locations[list->items[i].id];
        size_t count = list->items[i].count;
        location->region = PS_REGION_PACKED;
        location->is_bf16 = location->is_filter && s->config.precision == PS_BF16;
        location->offset = reserve(s, PS_REGION_PACKED,
                                   count * (location->is_bf16 ? sizeof(uint16_t) : sizeof(float)));
        s->sizes[region] = PS_MAX(s->sizes[region], (list->items[i].place + count) * sizeof(float));
    }
    return 0;
}

static int place_value(struct ps_cuda_schedule *s, ps_value_id id, struct ps_error *err)
{
    const struct ps_value *value = &s->graph->values[id];
    struct ps_cuda_location *location = &s->locations[id];
    size_t copies = value->is_batched ? s->config.capacity : 1;
    if (value->kind == PS_VALUE_INDICES)
        s->lookup_count = PS_MAX(s->lookup_count, value->place + 1);
    if (value->kind == PS_VALUE_INDICES || value->kind == PS_VALUE_ROWS)
        return 0;
    if (ps_shape_count(&value->shape) > NUMBERS_MAX / copies)
        return ps_fail(err, "%zu x %s numbers are over the limit of 2^31 for a tensor on a GPU",
                       copies, ps_shape_to_text(&value->shape).text);
    if (value->kind == PS_VALUE_FIELD || value->kind == PS_VALUE_NUMBERS)
        location->region = PS_REGION_INPUT;
    else if (value->kind == PS_VALUE_OUTPUT || value->kind == PS_VALUE_LOSS)
        location->region = PS_REGION_OUTPUT;
    else
        return 0;
    location->offset = reserve(s, location->region, copies * ps_value_size(value));
    return 0;
}

static void note_node(struct ps_cuda_schedule *s, const struct ps_node *node)
{
    const struct ps_value *values = s->graph->values;
    struct ps_extent y = node->attributes.out;
    if (node->op == PS_OP_EMBED) {
        size_t table = values[node->inputs[1]].place;
        s->lookups[values[node->inputs[0]].place] =
            (struct ps_cuda_lookup){table, ps_extent_pixels(y)};
        s->table_widths[table] = y.channels;
    } else if (node->op == PS_OP_EMBED_GRADIENT) {
        s->lookups[values[node->inputs[1]].place].has_gradient = true;
        s->trains_table[values[node->inputs[2]].place] = true;
    } else if (node->op == PS_OP_CONV) {
        s->locations[node->inputs[1]].is_filter = true;
    } else if (node->op == PS_OP_CONV_WEIGHT_GRADIENT) {
        s->locations[node->outputs[0]].is_filter = true;
    }
}

int ps_cuda_memory_plan(struct ps_cuda_schedule *s, struct ps_arena *arena, struct ps_error *err)
{
    for (size_t k = 0; k < s->ops.count; k++) {
        for (const ps_value_id *id = s->ops.items[k].reads; *id; id++)
            s->locations[*id].is_used = true;
        for (const ps_value_id *id = s->ops.items[k].writes; *id; id++)
            s->locations[*id].is_used = true;
    }
    choose_types(s);
    if (plan_work(s, arena, err) < 0)
        return -1;
    for (ps_value_id id = 1; id < s->graph->value_count; id++)
        if (s->locations[id].is_used && place_value(s, id, err) < 0)
            return -1;
    s->lookups = ps_arena_allocate(arena, s->lookup_count, sizeof *s->lookups, err);
    if (!s->lookups)
        return -1;
    for (size_t n = 0; n < s->graph->node_count; n++)
        note_node(s, &s->graph->nodes[n]);
    s->keys_offset = reserve(s, PS_REGION_INPUT, s->config.capacity * sizeof(uint64_t));
    s->views_offset = reserve(s, PS_REGION_INPUT, s->lookup_count * sizeof(struct ps_lookup_view));
    if (list_tensors(s, arena, PS_VALUE_WEIGHT, &s->weights, err) < 0)
        return -1;
    return list_tensors(s, arena, PS_VALUE_GRADIENT, &s->gradients, err);
}
