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

size_t ps_cuda_schedule_add_constants(struct ps_cuda_schedule *s, const void *bytes, size_t size)
{
    size_t offset = reserve(s, PS_REGION_CONSTANTS, size);
    size_t padded_size = s->sizes[PS_REGION_CONSTANTS] - offset;
    uint8_t *memory = ps_buffer_extend(&s->constants, padded_size);
    if (memory)
        memcpy(memset(memory, 0, padded_size), bytes, size);
    return offset;
}

static void mark_used(struct ps_cuda_schedule *s, const ps_value_id *ids)
{
    for (; *ids; ids++)
        s->locations[*ids].is_used = true;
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

static int plan_work(struct ps_cuda_schedule *s, struct ps_arena *scratch, struct ps_error *err)
{
    struct ps_graph stored = *s->graph;
    struct ps_stage *stages = ps_arena_allocate(scratch, s->ops.count, sizeof *stages, err);
    struct ps_memory_plan plan;
    stored.values = ps_arena_allocate(scratch, stored.value_count, sizeof *stored.values, err);
    if (!stages || !stored.values)
        return -1;
    for (size_t id = 0; id < stored.value_count; id++) {
        stored.values[id] = s->graph->values[id];
        if (s->locations[id].is_bf16)
            stored.values[id].dtype = PS_I16; /* for its size */
    }
    for (size_t k = 0; k < s->ops.count; k++)
        stages[k] = (struct ps_stage){k, k + 1};
    if (ps_memory_plan_make(&plan, scratch, &stored, s->ops.items, stages, s->ops.count,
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
                        struct ps_cuda_tensor **list, size_t *count, struct ps_error *err)
{
    enum ps_cuda_region region = kind == PS_VALUE_WEIGHT ? PS_REGION_WEIGHTS : PS_REGION_GRADIENT;
    size_t filter_size = s->config.precision == PS_BF16 ? sizeof(uint16_t) : sizeof(float);
    for (ps_value_id id = 1; id < s->graph->value_count; id++) {
        const struct ps_value *value = &s->graph->values[id];
        if (value->kind != kind || !s->locations[id].is_used)
            continue;
        if (!ps_arena_push(arena, list, count, sizeof **list, err))
            return -1;
        (*list)[*count - 1] =
            (struct ps_cuda_tensor){id, value->place, ps_shape_count(&value->shape)};
    }
    if (*count > 0)
        qsort(*list, *count, sizeof **list, compare_places);
    for (size_t i = 0; i < *count; i++) {
        struct ps_cuda_location *location = &s->locations[(*list)[i].id];
        location->region = region;
        location->offset = reserve(s, region, (*list)[i].count * sizeof(float));
        if (location->is_filter)
            location->filter_offset = reserve(s, PS_REGION_FILTERS, (*list)[i].count * filter_size);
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
                       copies, ps_shape_text(&value->shape).text);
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
    if (node->op == PS_OP_EMBED)
        s->lookups[values[node->inputs[0]].place] =
            (struct ps_cuda_lookup){values[node->inputs[1]].place, y.channels, ps_extent_pixels(y)};
    else if (node->op == PS_OP_EMBED_GRADIENT)
        s->lookups[values[node->inputs[1]].place].has_gradient = true;
    else if (node->op == PS_OP_CONV)
        s->locations[node->inputs[1]].is_filter = true;
    else if (node->op == PS_OP_CONV_WEIGHT_GRADIENT)
        s->locations[node->outputs[0]].is_filter = true;
}

static int place_external(struct ps_cuda_schedule *s, struct ps_arena *arena, struct ps_error *err)
{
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
    if (list_tensors(s, arena, PS_VALUE_WEIGHT, &s->weights, &s->weight_count, err) < 0)
        return -1;
    return list_tensors(s, arena, PS_VALUE_GRADIENT, &s->gradients, &s->gradient_count, err);
}

int ps_cuda_memory_plan(struct ps_cuda_schedule *s, struct ps_arena *arena, struct ps_error *err)
{
    s->locations = ps_arena_allocate(arena, s->graph->value_count, sizeof *s->locations, err);
    if (!s->locations)
        return -1;
    for (size_t k = 0; k < s->ops.count; k++) {
        mark_used(s, s->ops.items[k].reads);
        mark_used(s, s->ops.items[k].writes);
    }
    choose_types(s);
    struct ps_arena scratch = {0};
    int result = plan_work(s, &scratch, err);
    ps_arena_free(&scratch);
    return result < 0 ? -1 : place_external(s, arena, err);
}
