/* Cuts a GPU's steps into segments, between which weights are uploaded and gradients downloaded. */
#include "backend/cuda/schedule.h"

#include <stdlib.h>

/* A segment costs a launch, so it transfers half a MiB at least, and each pass has few segments. */
enum { SEGMENT_FLOATS_MIN = 128 << 10, SEGMENTS_A_WAY = 32 };

/* Returns the end, in the parameter layout, of the last tensor of that kind that a fused op
 * touches. */
static size_t reach_of(const struct ps_cuda_schedule *s, size_t u, enum ps_value_kind kind)
{
    const ps_value_id *lists[] = {s->units.items[u].reads, s->units.items[u].writes};
    size_t end = 0;
    for (size_t i = 0; i < PS_COUNT_OF(lists); i++) {
        for (const ps_value_id *id = lists[i]; *id; id++) {
            const struct ps_value *value = &s->graph->values[*id];
            if (value->kind == kind)
                end = PS_MAX(end, value->place + ps_shape_count(&value->shape));
        }
    }
    return end;
}

static size_t count_below(const struct ps_cuda_tensor *list, size_t count, size_t place)
{
    size_t first = 0;
    while (first < count) {
        size_t middle = (first + count) / 2;
        if (list[middle].place < place)
            first = middle + 1;
        else
            count = middle;
    }
    return first;
}

static struct ps_transposal transposal_of(const struct ps_cuda_schedule *s,
                                          const struct ps_cuda_tensor *tensor)
{
    const struct ps_cuda_home *home = &s->homes[tensor->id];
    uint32_t outs = (uint32_t)ps_shape_channels(&s->graph->values[tensor->id].shape);
    uint32_t ins = (uint32_t)(tensor->count / outs);
    size_t ours = home->offset / sizeof(float);
    size_t theirs =
        home->filter_offset / (s->config.precision == PS_BF16 ? sizeof(uint16_t) : sizeof(float));
    if (home->region == PS_REGION_WEIGHTS)
        return (struct ps_transposal){ours, theirs, .row_count = ins, .column_count = outs};
    return (struct ps_transposal){theirs, ours, .row_count = outs, .column_count = ins};
}

static struct ps_cuda_parcel wrap(struct ps_cuda_schedule *s, const struct ps_cuda_tensor *list,
                                  size_t first, size_t end)
{
    struct ps_cuda_parcel parcel = {first, end};
    struct ps_buffer transposals = {0};
    if (first == end)
        return parcel;
    parcel.offset = s->homes[list[first].id].offset;
    parcel.size =
        s->homes[list[end - 1].id].offset + list[end - 1].count * sizeof(float) - parcel.offset;
    for (const struct ps_cuda_tensor *tensor = list + first; tensor < list + end; tensor++) {
        if (!s->homes[tensor->id].is_filter)
            continue;
        struct ps_transposal item = transposal_of(s, tensor);
        item.first_tile = (uint32_t)parcel.tile_count;
        ps_put_bytes(&transposals, &item, sizeof item);
        parcel.transposal_count++;
        parcel.tile_count += ps_divide_up(item.row_count, PS_TILE_SIDE) *
                             ps_divide_up(item.column_count, PS_TILE_SIDE);
    }
    if (transposals.size > 0)
        parcel.transposals_offset =
            ps_cuda_schedule_add_constants(s, transposals.data, transposals.size);
    s->constants.failed |= transposals.failed;
    ps_buffer_free(&transposals);
    return parcel;
}

/* How far the weights and gradients have come at a boundary between two fused ops. */
struct front {
    size_t unit;
    size_t weights_end;    /* earlier ops read no weight from there on */
    size_t gradient_first; /* later ops touch no gradient from there on */
};

static void add_segment(struct ps_cuda_schedule *s, struct front from, struct front to)
{
    struct ps_cuda_segment *segment = &s->segments[s->segment_count++];
    *segment = (struct ps_cuda_segment){from.unit, to.unit};
    segment->arriving =
        wrap(s, s->weights, count_below(s->weights, s->weight_count, from.weights_end),
             count_below(s->weights, s->weight_count, to.weights_end));
    segment->leaving =
        wrap(s, s->gradients, count_below(s->gradients, s->gradient_count, to.gradient_first),
             count_below(s->gradients, s->gradient_count, from.gradient_first));
    segment->ends_rows = s->units.items[to.unit - 1].attributes->ends_rows;
}

/* No gradient is downloaded before the backward pass: cuDNN writes a batch norm's statistics later
 * than their op stands in the schedule. */
static void find_fronts(const struct ps_cuda_schedule *s, struct front *fronts)
{
    size_t count = s->units.count, first_backward = count;
    for (size_t u = 0; u < count; u++) {
        const struct ps_node *node = s->units.items[u].node;
        first_backward = node && node->op == PS_OP_SHARE ? u : first_backward;
        fronts[u + 1] =
            (struct front){u + 1, PS_MAX(fronts[u].weights_end, reach_of(s, u, PS_VALUE_WEIGHT))};
    }
    for (size_t u = count; u-- > 0;)
        fronts[u].gradient_first =
            PS_MAX(fronts[u + 1].gradient_first, reach_of(s, u, PS_VALUE_GRADIENT));
    for (size_t u = 0; u < first_backward; u++)
        fronts[u].gradient_first = fronts[0].gradient_first;
}

int ps_cuda_segments_make(struct ps_cuda_schedule *s, struct ps_arena *arena, struct ps_error *err)
{
    size_t count = s->units.count;
    s->segments = ps_arena_allocate(arena, count, sizeof *s->segments, err);
    if (!s->segments)
        return -1;
    struct front *fronts = ps_allocate(count + 1, sizeof *fronts, err);
    if (!fronts)
        return -1;
    find_fronts(s, fronts);
    size_t load = s->config.segment_count;
    if (load == 0)
        load = PS_MAX(SEGMENT_FLOATS_MIN, fronts[count].weights_end / SEGMENTS_A_WAY);
    const struct front *from = fronts;
    for (const struct front *to = fronts + 1; to <= fronts + count; to++) {
        if (to->unit == count || s->units.items[to->unit - 1].attributes->ends_rows ||
            from->gradient_first - to->gradient_first >= load ||
            (to->weights_end - from->weights_end >= load && to[1].weights_end > to->weights_end)) {
            add_segment(s, *from, *to);
            from = to;
        }
    }
    free(fronts);
    return 0;
}
