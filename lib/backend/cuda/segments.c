/* Cuts a GPU's steps into segments, between which weights are uploaded and gradients downloaded. */
#include "backend/cuda/schedule.h"

/* A segment costs a launch, so it transfers half a MiB at least, and each pass has few segments. */
enum { SEGMENT_FLOATS_MIN = 128 << 10, SEGMENTS_PER_PASS = 32 };

static void add_transpose(struct ps_cuda_schedule *s, struct ps_cuda_transfer *transfer,
                          const struct ps_cuda_tensor *filter)
{
    const struct ps_cuda_location *location = &s->locations[filter->id];
    uint32_t outs = (uint32_t)ps_shape_channels(&s->graph->values[filter->id].shape);
    uint32_t ins = (uint32_t)(filter->count / outs);
    size_t ours = location->offset / sizeof(float);
    size_t theirs = location->filter_offset /
                    (s->config.precision == PS_BF16 ? sizeof(uint16_t) : sizeof(float));
    struct ps_transpose_item item = {ours, theirs, .row_count = ins, .column_count = outs};
    if (location->region == PS_REGION_GRADIENT)
        item = (struct ps_transpose_item){theirs, ours, .row_count = outs, .column_count = ins};
    item.first_tile = (uint32_t)transfer->tile_count;
    ps_put_bytes(&s->constants, &item, sizeof item);
    transfer->transpose_count++;
    transfer->tile_count += ps_divide_up(ins, PS_TILE_SIDE) * ps_divide_up(outs, PS_TILE_SIDE);
}

/* Takes the tensors of a list that begin at the offsets [first, end) of the parameter layout. */
static struct ps_cuda_transfer make_transfer(struct ps_cuda_schedule *s,
                                             struct ps_cuda_tensors list, size_t first, size_t end)
{
    struct ps_cuda_transfer transfer = {.transposes_offset = s->constants.size};
    for (size_t i = 0; i < list.count && list.items[i].place < end; i++) {
        const struct ps_cuda_location *location = &s->locations[list.items[i].id];
        if (list.items[i].place < first)
            continue;
        if (transfer.tensors.count == 0) {
            transfer.tensors.items = &list.items[i];
            transfer.offset = location->offset;
        }
        transfer.tensors.count++;
        transfer.size = location->offset + list.items[i].count * sizeof(float) - transfer.offset;
        if (location->is_filter)
            add_transpose(s, &transfer, &list.items[i]);
    }
    return transfer;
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
    bool may_download = false;
    for (size_t end = 1; end <= count; end++) {
        const struct ps_fused_op *last = &ops[end - 1], *next = &ops[end];
        /* No gradient is downloaded before the backward pass: cuDNN writes a batch norm's
         * statistics later than their op stands in the schedule. */
        may_download |= end == count || (next->node && next->node->op == PS_OP_MEAN_GRADIENT);
        size_t ready = may_download ? last->gradient_end : downloaded;
        if (end < count && !last->attributes->ends_embedding && downloaded - ready < load &&
            (last->weights_end - uploaded < load || next->weights_end == last->weights_end))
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
