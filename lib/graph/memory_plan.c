#include "graph/memory_plan.h"

#include <string.h>

struct lifetime {
    size_t last_op; /* the last op that reads the value */
    const struct ps_stage *first_stage, *last_stage;
};

/* The blocks in use, in order of offset. Each is free again after the op `until`. */
struct region {
    struct block {
        size_t offset, size, until;
    } * blocks;
    size_t block_count, size;
};

struct planner {
    const struct ps_graph *graph;
    const struct ps_fused_op *ops;
    struct ps_value_offset *offsets;
    struct lifetime *lifetimes;
    struct region shared, local;
    size_t alignment;
};

static void trace_stage(struct planner *p, const struct ps_stage *stage)
{
    for (size_t k = stage->first; k < stage->end; k++) {
        for (const ps_value_id *id = p->ops[k].reads; *id; id++) {
            p->lifetimes[*id].last_op = k;
            p->lifetimes[*id].last_stage = stage;
        }
        for (const ps_value_id *id = p->ops[k].writes; *id; id++)
            p->lifetimes[*id] = (struct lifetime){k, stage, stage};
    }
}

static void evict_before(struct region *region, size_t fused)
{
    size_t kept = 0;
    for (size_t i = 0; i < region->block_count; i++)
        if (region->blocks[i].until >= fused)
            region->blocks[kept++] = region->blocks[i];
    region->block_count = kept;
}

static size_t take_first_gap(struct region *region, size_t size, size_t until)
{
    struct block *blocks = region->blocks;
    size_t at = 0, offset = 0;
    for (; at < region->block_count && blocks[at].offset - offset < size; at++)
        offset = blocks[at].offset + blocks[at].size;
    memmove(&blocks[at + 1], &blocks[at], (region->block_count - at) * sizeof *blocks);
    region->block_count++;
    blocks[at] = (struct block){offset, size, until};
    region->size = PS_MAX(region->size, offset + size);
    return offset;
}

static size_t take_over(struct region *region, size_t offset, size_t until)
{
    for (size_t i = 0; i < region->block_count; i++)
        if (region->blocks[i].offset == offset)
            region->blocks[i].until = until;
    return offset;
}

static ps_value_id find_reusable(const struct planner *p, size_t k, ps_value_id id, bool is_local)
{
    const struct ps_fused_op *fused = &p->ops[k];
    for (size_t i = 0; id == fused->result && i < PS_COUNT_OF(fused->reusable); i++) {
        ps_value_id x = fused->reusable[i];
        if (x && p->graph->values[x].kind == PS_VALUE_WORK && p->lifetimes[x].last_op == k &&
            p->offsets[x].is_local == is_local)
            return x;
    }
    return 0;
}

static void place(struct planner *p, size_t k, ps_value_id id, size_t capacity)
{
    const struct ps_value *value = &p->graph->values[id];
    const struct lifetime *lifetime = &p->lifetimes[id];
    size_t sub_batch_records = PS_MIN(lifetime->first_stage->sub_batch_records, capacity);
    bool is_local =
        value->is_batched && lifetime->first_stage == lifetime->last_stage && sub_batch_records > 0;
    size_t record_count = is_local ? sub_batch_records : capacity;
    size_t copies = value->is_batched ? record_count : 1;
    size_t size = ps_round_up(ps_value_size(value) * copies, p->alignment);
    /* Values that are read side by side should not fall into the same sets of a cache. */
    size += size % 1024 == 0 ? 5 * p->alignment : 0;

    /* Early records reach a stage's end before late ones enter. So a shared value keeps its block
     * for the whole of every stage that touches the value. */
    struct region *region = is_local ? &p->local : &p->shared;
    size_t until = is_local ? lifetime->last_op : lifetime->last_stage->end - 1;
    evict_before(region, is_local ? k : lifetime->first_stage->first);

    ps_value_id reused = find_reusable(p, k, id, is_local);
    size_t offset = reused ? take_over(region, p->offsets[reused].offset, until)
                           : take_first_gap(region, size, until);
    p->offsets[id] = (struct ps_value_offset){offset, is_local};
}

int ps_memory_plan_make(struct ps_memory_plan *plan, struct ps_arena *arena,
                        const struct ps_graph *graph, const struct ps_fused_op *ops,
                        const struct ps_stage *stages, size_t stage_count, size_t capacity,
                        size_t alignment, struct ps_error *err)
{
    size_t count = graph->value_count;
    struct planner p = {
        .graph = graph,
        .ops = ops,
        .alignment = alignment,
        .offsets = ps_arena_allocate(arena, count, sizeof *p.offsets, err),
        .lifetimes = ps_arena_allocate(arena, count, sizeof *p.lifetimes, err),
        .shared.blocks = ps_arena_allocate(arena, count, sizeof(struct block), err),
        .local.blocks = ps_arena_allocate(arena, count, sizeof(struct block), err),
    };
    if (!p.offsets || !p.lifetimes || !p.shared.blocks || !p.local.blocks)
        return -1;
    for (size_t s = 0; s < stage_count; s++)
        trace_stage(&p, &stages[s]);
    for (size_t k = 0; k < stages[stage_count - 1].end; k++)
        for (const ps_value_id *id = ops[k].writes; *id; id++)
            if (graph->values[*id].kind == PS_VALUE_WORK)
                place(&p, k, *id, capacity);
    *plan = (struct ps_memory_plan){p.offsets, p.shared.size, p.local.size};
    return 0;
}
