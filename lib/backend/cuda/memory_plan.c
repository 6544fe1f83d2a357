/* Chooses the storage type (fp32 or bf16), the region and the offset of each value on a GPU. */
#include "backend/cuda/schedule.h"

#include <stdlib.h>

/* Our kernels and cuDNN's count in 32 bits. */
#define NUMBERS_MAX (((size_t)1 << 31) - 1)

static size_t take_room(struct ps_cuda_schedule *s, enum ps_cuda_region region, size_t size)
{
    size_t offset = s->sizes[region];
    s->sizes[region] += ps_round_up(size, PS_GPU_ALIGNMENT);
    return offset;
}

size_t ps_cuda_schedule_add_constants(struct ps_cuda_schedule *s, const void *bytes, size_t size)
{
    size_t offset = take_room(s, PS_REGION_CONSTANTS, size);
    size_t room_size = s->sizes[PS_REGION_CONSTANTS] - offset;
    uint8_t *room = ps_buffer_extend(&s->constants, room_size);
    if (room)
        memcpy(memset(room, 0, room_size), bytes, size);
    return offset;
}

static void mark_used(struct ps_cuda_schedule *s, const ps_value_id *ids)
{
    for (; *ids; ids++)
        s->homes[*ids].is_used = true;
}

static bool takes_bf16(const struct ps_unit *unit)
{
    if (unit->kind == PS_UNIT_BLEND)
        return true;
    enum ps_op_code op = unit->node->op;
    enum ps_op_family family = ps_op_of(op)->family;
    return family == PS_FAMILY_CONV || family == PS_FAMILY_POOLING ||
           op == PS_OP_FROZEN_NORM_GRADIENT || op == PS_OP_DROPOUT || op == PS_OP_GELU ||
           op == PS_OP_GELU_GRADIENT;
}

static void keep_wide(struct ps_cuda_schedule *s, const ps_value_id *ids)
{
    for (; *ids; ids++)
        s->homes[*ids].is_narrow = false;
}

/* With --precision bf16, an image is stored in bf16 if every op that touches it supports that. */
static void choose_types(struct ps_cuda_schedule *s)
{
    for (size_t id = 1; id < s->graph->value_count; id++) {
        const struct ps_value *value = &s->graph->values[id];
        s->homes[id].is_narrow = s->config.precision == PS_BF16 && value->kind == PS_VALUE_WORK &&
                                 value->is_batched && value->shape.rank == 3;
    }
    for (size_t u = 0; u < s->units.count; u++) {
        const struct ps_unit *unit = &s->units.items[u];
        if (takes_bf16(unit))
            continue;
        keep_wide(s, unit->reads);
        if (ps_op_of(unit->node->op)->family != PS_FAMILY_AUGMENT)
            keep_wide(s, unit->writes);
    }
    for (struct ps_unit *unit = s->units.items; unit < s->units.items + s->units.count; unit++)
        for (size_t i = 0; i < PS_COUNT_OF(unit->donors); i++)
            if (s->homes[unit->donors[i]].is_narrow != s->homes[unit->result].is_narrow)
                unit->donors[i] = 0;
}

static int plan_work(struct ps_cuda_schedule *s, struct ps_arena *scratch, struct ps_error *err)
{
    struct ps_graph stored = *s->graph;
    struct ps_stage *stages = ps_arena_allocate(scratch, s->units.count, sizeof *stages, err);
    struct ps_plan plan;
    stored.values = ps_arena_allocate(scratch, stored.value_count, sizeof *stored.values, err);
    if (!stages || !stored.values)
        return -1;
    for (size_t id = 0; id < stored.value_count; id++) {
        stored.values[id] = s->graph->values[id];
        if (s->homes[id].is_narrow)
            stored.values[id].dtype = PS_I16; /* for its size */
    }
    for (size_t u = 0; u < s->units.count; u++)
        stages[u] = (struct ps_stage){u, u + 1};
    if (ps_plan_make(&plan, scratch, &stored, s->units.items, stages, s->units.count,
                     s->config.capacity, PS_GPU_ALIGNMENT, err) < 0)
        return -1;
    for (size_t id = 0; id < stored.value_count; id++)
        s->homes[id].offset = plan.rooms[id].offset;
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
        if (value->kind != kind || !s->homes[id].is_used)
            continue;
        if (!ps_arena_push(arena, list, count, sizeof **list, err))
            return -1;
        (*list)[*count - 1] =
            (struct ps_cuda_tensor){id, value->place, ps_shape_count(&value->shape)};
    }
    if (*count > 0)
        qsort(*list, *count, sizeof **list, compare_places);
    for (size_t i = 0; i < *count; i++) {
        struct ps_cuda_home *home = &s->homes[(*list)[i].id];
        home->region = region;
        home->offset = take_room(s, region, (*list)[i].count * sizeof(float));
        if (home->is_filter)
            home->filter_offset = take_room(s, PS_REGION_FILTERS, (*list)[i].count * filter_size);
    }
    return 0;
}

static int place_value(struct ps_cuda_schedule *s, ps_value_id id, struct ps_error *err)
{
    const struct ps_value *value = &s->graph->values[id];
    struct ps_cuda_home *home = &s->homes[id];
    size_t copies = value->is_batched ? s->config.capacity : 1;
    if (value->kind == PS_VALUE_PICKS)
        s->lookup_count = PS_MAX(s->lookup_count, value->place + 1);
    if (value->kind == PS_VALUE_PICKS || value->kind == PS_VALUE_ROWS)
        return 0;
    if (ps_shape_count(&value->shape) > NUMBERS_MAX / copies)
        return ps_fail(err, "%zu x %s numbers are over the limit of 2^31 for a tensor on a GPU",
                       copies, ps_shape_text(&value->shape).text);
    if (value->kind == PS_VALUE_FIELD || value->kind == PS_VALUE_NUMBERS)
        home->region = PS_REGION_INPUT;
    else if (value->kind == PS_VALUE_OUTPUT || value->kind == PS_VALUE_LOSS)
        home->region = PS_REGION_OUTPUT;
    else
        return 0;
    home->offset = take_room(s, home->region, copies * ps_value_size(value));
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
        s->homes[node->inputs[1]].is_filter = true;
    else if (node->op == PS_OP_CONV_WEIGHT_GRADIENT)
        s->homes[node->outputs[0]].is_filter = true;
}

static int place_the_callers(struct ps_cuda_schedule *s, struct ps_arena *arena,
                             struct ps_error *err)
{
    for (ps_value_id id = 1; id < s->graph->value_count; id++)
        if (s->homes[id].is_used && place_value(s, id, err) < 0)
            return -1;
    s->lookups = ps_arena_allocate(arena, s->lookup_count, sizeof *s->lookups, err);
    if (!s->lookups)
        return -1;
    for (size_t n = 0; n < s->graph->node_count; n++)
        note_node(s, &s->graph->nodes[n]);
    s->keys_offset = take_room(s, PS_REGION_INPUT, s->config.capacity * sizeof(uint64_t));
    s->views_offset =
        take_room(s, PS_REGION_INPUT, s->lookup_count * sizeof(struct ps_lookup_view));
    if (list_tensors(s, arena, PS_VALUE_WEIGHT, &s->weights, &s->weight_count, err) < 0)
        return -1;
    return list_tensors(s, arena, PS_VALUE_GRADIENT, &s->gradients, &s->gradient_count, err);
}

int ps_cuda_memory_plan(struct ps_cuda_schedule *s, struct ps_arena *arena, struct ps_error *err)
{
    s->homes = ps_arena_allocate(arena, s->graph->value_count, sizeof *s->homes, err);
    if (!s->homes)
        return -1;
    for (size_t u = 0; u < s->units.count; u++) {
        mark_used(s, s->units.items[u].reads);
        mark_used(s, s->units.items[u].writes);
    }
    choose_types(s);
    struct ps_arena scratch = {0};
    int result = plan_work(s, &scratch, err);
    ps_arena_free(&scratch);
    return result < 0 ? -1 : place_the_callers(s, arena, err);
}
