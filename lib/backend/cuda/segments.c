/* Cuts a GPU's steps into segments, between which weights are uploaded and gradients downloaded. */
#include "backend/cuda/schedule.h"

#include <stdlib.h>

/* A segment costs a launch, so it transfers half a MiB at least, and each pass has few segments. */
enum { SEGMENT_FLOATS_MIN = 128 << 10, SEGMENTS_PER_PASS = 32 };

/* Returns the end, in the parameter layout, of the last tensor of that kind that a fused op
 * touches. */
static size_t end_of(const struct ps_cuda_schedule *s, size_t k, enum ps_value_kind kind)
{
    const ps_value_id *lists[] = {s->ops.items[k].reads, s->ops.items[k].writes};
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

static struct ps_transpose_item transpose_of(const struct ps_cuda_schedule *s,
                                             const struct ps_cuda_tensor *tensor)
{
    const struct ps_cuda_location *location = &s->locations[tensor->id];
    uint32_t outs = (uint32_t)ps_shape_channels(&s->graph->values[tensor->id].shape);
    uint32_t ins = (uint32_t)(tensor->count / outs);
    size_t ours = location->offset / sizeof(float);
    size_t theirs = location->filter_offset /
                    (s->config.precision == PS_BF16 ? sizeof(uint16_t) : sizeof(float));
    if (location->region == PS_REGION_WEIGHTS)
        return (struct ps_transpose_item){ours, theirs, .row_count = ins, .column_count = outs};
    return (struct ps_transpose_item){theirs, ours, .row_count = outs, .column_count = ins};
}

static struct ps_cuda_transfer make_transfer(struct ps_cuda_schedule *s,
                                             const struct ps_cuda_tensor *list, size_t first,
                                             size_t end)
{
    struct ps_cuda_transfer transfer = {first, end};
    struct ps_buffer transposes = {0};
    if (first == end)
        return transfer;
    transfer.offset = s->locations[list[first].id].offset;
    transfer.size = s->locations[list[end - 1].id].offset + list[end - 1].count * sizeof(float) -
                    transfer.offset;
    for (const struct ps_cuda_tensor *tensor = list + first; tensor < list + end; tensor++) {
        if (!s->locations[tensor->id].is_filter)
            continue;
        struct ps_transpose_item item = transpose_of(s, tensor);
        item.first_tile = (uint32_t)transfer.tile_count;
        ps_put_bytes(&transposes, &item, sizeof item);
        transfer.transpose_count++;
        transfer.tile_count += ps_divide_up(item.row_count, PS_TILE_SIDE) *
                               ps_divide_up(item.column_count, PS_TILE_SIDE);
    }
    if (transposes.size > 0)
        transfer.transposes_offset =
            ps_cuda_schedule_add_constants(s, transposes.data, transposes.size);
    s->constants.failed |= transposes.failed;
    ps_buffer_free(&transposes);
    return transfer;
}

/* How far the weights and gradients have come at a boundary between two fused ops. */
struct boundary {
    size_t fused;
    size_t weights_end;    /* earlier ops read no weight from there on */
    size_t gradient_first; /* later ops touch no gradient from there on */
};

static void add_segment(struct ps_cuda_schedule *s, struct boundary from, struct boundary to)
{
    struct ps_cuda_segment *segment = &s->segments[s->segment_count++];
    *segment = (struct ps_cuda_segment){from.fused, to.fused};
    segment->upload =
        make_transfer(s, s->weights, count_below(s->weights, s->weight_count, from.weights_end),
                      count_below(s->weights, s->weight_count, to.weights_end));
    segment->download = make_transfer(
        s, s->gradients, count_below(s->gradients, s->gradient_count, to.gradient_first),
        count_below(s->gradients, s->gradient_count, from.gradient_first));
    segment->ends_embedding = s->ops.items[to.fused - 1].attributes->ends_embedding;
}

/* No gradient is downloaded before the backward pass: cuDNN writes a batch norm's statistics later
 * than their op stands in the schedule. */
static void find_boundaries(const struct ps_cuda_schedule *s, struct boundary *boundaries)
{
    size_t count = s->ops.count, first_backward = count;
    for (size_t k = 0; k < count; k++) {
        const struct ps_node *node = s->ops.items[k].node;
        first_backward = node && node->op == PS_OP_MEAN_GRADIENT ? k : first_backward;
        boundaries[k + 1] = (struct boundary){
            k + 1, PS_MAX(boundaries[k].weights_end, end_of(s, k, PS_VALUE_WEIGHT))};
    }
    for (size_t k = count; k-- > 0;)
        boundaries[k].gradient_first =
            PS_MAX(boundaries[k + 1].gradient_first, end_of(s, k, PS_VALUE_GRADIENT));
    for (size_t k = 0; k < first_backward; k++)
        boundaries[k].gradient_first = boundaries[0].gradient_first;
}

int ps_cuda_segments_make(struct ps_cuda_schedule *s, struct ps_arena *arena, struct ps_error *err)
{
    size_t count = s->ops.count;
    s->segments = ps_arena_allocate(arena, count, sizeof *s->segments, err);
    if (!s->segments)
        return -1;
    struct boundary *boundaries = ps_allocate(count + 1, sizeof *boundaries, err);
    if (!boundaries)
        return -1;
    find_boundaries(s, boundaries);
    size_t load = s->config.segment_floats;
    if (load == 0)
        load = PS_MAX(SEGMENT_FLOATS_MIN, boundaries[count].weights_end / SEGMENTS_PER_PASS);
    const struct boundary *from = boundaries;
    for (const struct boundary *to = boundaries + 1; to <= boundaries + count; to++) {
        if (to->fused == count || s->ops.items[to->fused - 1].attributes->ends_embedding ||
            from->gradient_first - to->gradient_first >= load ||
            (to->weights_end - from->weights_end >= load && to[1].weights_end > to->weights_end)) {
            add_segment(s, *from, *to);
            from = to;
        }
    }
    free(boundaries);
    return 0;
}
