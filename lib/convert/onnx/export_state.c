#include "convert/onnx/export_state.h"

#include <stdlib.h>

enum { BLOCK_SIZE = 1 << 20 };

static const struct ps_layout *layout_of(const struct ps_onnx_state *s)
{
    return &ps_checkpoint_manifest(s->scan.checkpoint)->layout;
}

static int count_rows(struct ps_onnx_state *s, size_t table, struct ps_error *err)
{
    struct ps_onnx_census *census = &s->censuses[table];
    int result = ps_scan_table(&s->scan, table, err);
    for (; result == 0 && s->scan.row; result = ps_scan_next_row(&s->scan, err)) {
        census->keys_size += ps_onnx_item_size(s->scan.key);
        census->numbers_size += ps_onnx_item_size(++census->row_count);
    }
    return result;
}

int ps_onnx_state_read(struct ps_onnx_state *s, struct ps_error *err)
{
    s->scan.may_go_back = true;
    if (ps_file_open_scratch(&s->weights, err) < 0 || ps_scan_spool(&s->scan, &s->weights, err) < 0)
        return -1;
    for (size_t t = 0; t < layout_of(s)->table_count; t++)
        if (count_rows(s, t, err) < 0)
            return -1;
    return 0;
}

void ps_onnx_state_close(struct ps_onnx_state *s)
{
    ps_scan_free(&s->scan);
    ps_file_close(&s->weights);
    ps_buffer_free(&s->pending);
}

int ps_onnx_state_get(const struct ps_onnx_state *s, float *out, size_t offset, size_t count,
                      struct ps_error *err)
{
    return ps_file_read_at(&s->weights, out, count * sizeof *out, offset * sizeof *out, err);
}

static int write_floats(struct ps_onnx_state *s, const struct ps_onnx_gap *gap,
                        const struct ps_file *out, struct ps_error *err)
{
    for (uint64_t done = 0; done < gap->size; done += BLOCK_SIZE) {
        size_t size = PS_MIN(gap->size - done, BLOCK_SIZE);
        uint8_t *room = ps_buffer_extend(&s->pending, size);
        if (ps_buffer_check(&s->pending, err) < 0 ||
            ps_file_read_at(&s->weights, room, size, gap->place * sizeof(float) + done, err) < 0 ||
            ps_file_drain(out, &s->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return 0;
}

static int write_kernels(struct ps_onnx_state *s, const struct ps_onnx_gap *gap,
                         const struct ps_file *out, struct ps_error *err)
{
    const struct ps_shape *shape = &ps_layout_at(layout_of(s), gap->place)->shape;
    size_t taps = shape->sizes[0] * shape->sizes[1], ins = shape->sizes[2], outs = shape->sizes[3];
    float *weight = ps_allocate(taps * ins * outs, sizeof *weight, err);
    int result = weight ? ps_onnx_state_get(s, weight, gap->place, taps * ins * outs, err) : -1;
    for (size_t o = 0; result == 0 && o < outs; o++) {
        for (size_t i = 0; i < ins; i++)
            for (size_t tap = 0; tap < taps; tap++)
                ps_put_short(&s->pending, &weight[(tap * ins + i) * outs + o], sizeof *weight);
        result = ps_file_drain(out, &s->pending, BLOCK_SIZE, err);
    }
    free(weight);
    return result;
}

static int write_numbers(struct ps_onnx_state *s, const struct ps_onnx_gap *gap,
                         const struct ps_file *out, struct ps_error *err)
{
    for (uint64_t number = 1; number <= s->censuses[gap->place].row_count; number++) {
        ps_onnx_put_item(&s->pending, number);
        if (ps_file_drain(out, &s->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return 0;
}

/* Its keys, or its rows. */
static int write_table(struct ps_onnx_state *s, const struct ps_onnx_gap *gap,
                       const struct ps_file *out, struct ps_error *err)
{
    size_t width = layout_of(s)->tables[gap->place].width;
    for (size_t i = 0; gap->kind == PS_GAP_ROWS && i < width; i++)
        ps_put_u32(&s->pending, 0);
    int result = ps_scan_table(&s->scan, gap->place, err);
    for (; result == 0 && s->scan.row; result = ps_scan_next_row(&s->scan, err)) {
        if (gap->kind == PS_GAP_KEYS)
            ps_onnx_put_item(&s->pending, s->scan.key);
        else
            ps_put_short(&s->pending, s->scan.row, width * sizeof(float));
        if (ps_file_drain(out, &s->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return result;
}

static int fill(struct ps_onnx_state *s, const struct ps_onnx_gap *gap, const struct ps_file *out,
                struct ps_error *err)
{
    if (gap->kind == PS_GAP_FLOATS)
        return write_floats(s, gap, out, err);
    if (gap->kind == PS_GAP_KERNELS)
        return write_kernels(s, gap, out, err);
    if (gap->kind == PS_GAP_NUMBERS)
        return write_numbers(s, gap, out, err);
    return write_table(s, gap, out, err);
}

int ps_onnx_state_write(struct ps_onnx_state *s, const struct ps_onnx_draft *d,
                        const struct ps_file *out, struct ps_error *err)
{
    size_t done = 0;
    for (size_t i = 0; i < d->gap_count; done = d->gaps[i++].offset) {
        ps_put_bytes(&s->pending, d->bytes.data + done, d->gaps[i].offset - done);
        if (fill(s, &d->gaps[i], out, err) < 0)
            return -1;
    }
    ps_put_bytes(&s->pending, d->bytes.data + done, d->bytes.size - done);
    return ps_file_drain(out, &s->pending, 0, err);
}
