/* Cuts a GPU's steps into segments, between which weights are uploaded and gradients downloaded. */
#include "backend/cuda/schedule.h"

/* A segment costs a launch, so most transfer half a MiB at least, and each pass has few. Nothing
 * hides a pass's first upload or its last download, so near those ends segments are smaller. */
enum { END_FLOATS_MIN = 32 << 10, SEGMENT_FLOATS_MIN = 128 << 10, SEGMENTS_PER_PASS = 32 };

static void add_item(struct ps_cuda_schedule *s, struct ps_cuda_transfer *transfer,
                     const struct ps_cuda_tensor *tensor)
{
    const struct ps_cuda_location *location = &s->locations[tensor->id];
    const struct ps_value *value = &s->graph->values[tensor->id];
    struct ps_repack_item item = {.place = tensor->place,
                                  .offset = location->offset,
                                  .row_count = 1,
                                  .first_tile = (uint32_t)transfer->tile_count,
                                  .is_bf16 = location->is_bf16};
    if (location->is_filter) {
        size_t outs = ps_shape_channels(&value->shape);
        item.row_count = (uint32_t)(value->kind == PS_VALUE_WEIGHT ? tensor->count / outs : outs);
    }
    item.column_count = (uint32_t)(tensor->count / item.row_count);
    ps_put_bytes(&s->constants, &item, sizeof item);
    transfer->item_count++;
    if (item.row_count == 1)
        transfer->tile_count += ps_divide_up(item.column_count, PS_TILE_SIZE);
    else
        transfer->tile_count += ps_divide_up(item.row_count, PS_TILE_SIDE) *
                                ps_divide_up(item.column_count, PS_TILE_SIDE);
}

/* Takes the tensors of a list that begin at the offsets [first, end) of the parameter layout. */
static struct ps_cuda_transfer make_transfer(struct ps_cuda_schedule *s,
                                             struct ps_cuda_tensors list, size_t first, size_t end)
{
    struct ps_cuda_transfer transfer = {.items_offset = s->constants.size};
    for (size_t i = 0; i < list.count && list.items[i].place < end; i++) {
        const struct ps_cuda_tensor *tensor = &list.items[i];
        if (tensor->place < first)
            continue;
        if (transfer.item_count == 0)
            transfer.offset = tensor->place * sizeof(float);
        transfer.size = (tensor->place + tensor->count) * sizeof(float) - transfer.offset;
        add_item(s, &transfer, tensor);
    }
    return transfer;
}

/* Whether the floats [first, end) are enough for a transfer. */
static bool is_full(size_t first, size_t end, size_t load)
{
    return end - first >= PS_MIN(load, PS_MAX(first, END_FLOATS_MIN));
}

void ps_cuda_segments_make(struct ps_cuda_schedule *s)
{
    const struct ps_fused_op *ops = s->ops.items;
    size_t count = s->ops.count, load = s->config.settings.segment_floats;
    if (load == 0)
        load = PS_MAX(SEGMENT_FLOATS_MIN, ops[count - 1].weights_end / SEGMENTS_PER_PASS);
    /* Earlier segments have the ops below `first`, the weights below `uploaded`, and the gradients
     * from `downloaded` on. */
    size_t first = 0, uploaded = 0, downloaded = s->ops.gradient_end;
    for (size_t end = 1; end <= count; end++) {
        const struct ps_fused_op *last = &ops[end - 1], *next = &ops[end];
        size_t ready = last->gradient_end;
        if (end < count && !last->attributes->ends_embedding && !is_full(ready, downloaded, load) &&
            (!is_full(uploaded, last->weights_end, load) || next->weights_end == last->weights_end))
            continue;
        struct ps_cuda_segment *segment = &s->segments[s->segment_count++];
        *segment = (struct ps_cuda_segment){first, end};
        segment->upload = make_transfer(s, s->weights, uploaded, last->weights_end);
        segment->download = make_transfer(s, s->gradients, ready, downloaded);
        segment->ends_embedding = last->attributes->ends_embedding;
        first = end;
        uploaded = last->weights_end;
        downloaded = ready;
    }
}
