#include "exchange/onnx/export_state.h"

#include "tensor/recast.h"

#include <stdlib.h>

enum { BLOCK_SIZE = 1 << 20 };

/* What is done with a table's rows. Without a file they are counted, or passed over. */
struct pass {
    struct ps_onnx_census *census;
    const struct ps_file *out;
    enum ps_onnx_gap_kind kind;
};

static int flush(struct ps_onnx_state *s, const struct ps_file *out, size_t size_min,
                 struct ps_error *err)
{
    size_t size = s->pending.size;
    if (ps_buffer_check(&s->pending, err) < 0)
        return -1;
    if (size < size_min)
        return 0;
    s->pending.size = 0;
    return ps_file_write(out, s->pending.data, size, err);
}

static int take_entry(struct ps_onnx_state *s, struct pass pass, const struct ps_entry *entry,
                      size_t row_size, struct ps_error *err)
{
    if (pass.census) {
        pass.census->keys_size += ps_onnx_item_size(entry->key);
        pass.census->numbers_size += ps_onnx_item_size(++pass.census->row_count);
    }
    if (!pass.out)
        return 0;
    if (pass.kind == PS_GAP_KEYS)
        ps_onnx_put_item(&s->pending, entry->key);
    else
        ps_put_short(&s->pending, entry->row, row_size);
    return flush(s, pass.out, BLOCK_SIZE, err);
}

static int read_next_table(struct ps_onnx_state *s, struct pass pass, struct ps_error *err)
{
    size_t table = s->next_table++;
    struct ps_row_form form = ps_checkpoint_manifest(s->checkpoint)->tables[table].form;
    struct ps_recast recast = {s->entries, form, {form.width}};
    int got = ps_recast_begin(&recast, table, err);
    for (struct ps_entry entry; got >= 0 && (got = ps_recast_next(&recast, &entry, err)) > 0;)
        got = take_entry(s, pass, &entry, form.width * sizeof(float), err);
    ps_recast_free(&recast);
    return got;
}

static int read_table(struct ps_onnx_state *s, size_t table, struct pass pass, struct ps_error *err)
{
    if (table < s->next_table || !s->entries.next) {
        s->next_table = 0;
        if (ps_checkpoint_rows(s->checkpoint, &s->entries, err) < 0)
            return -1;
    }
    while (s->next_table < table)
        if (read_next_table(s, (struct pass){0}, err) < 0)
            return -1;
    return read_next_table(s, pass, err);
}

int ps_onnx_state_read(struct ps_onnx_state *s, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(s->checkpoint);
    if (ps_file_open_scratch(&s->weights, err) < 0)
        return -1;
    for (struct ps_piece piece = {0}; ps_manifest_next_piece(m, &piece);) {
        const float *values = ps_checkpoint_read(s->checkpoint, &piece, err);
        size_t size = (piece.slice.end - piece.slice.first) * sizeof *values;
        if (!values || (piece.plane == 0 && ps_file_write(&s->weights, values, size, err) < 0))
            return -1;
    }
    if (m->layout.table_count > 0 && ps_checkpoint_hold_rows(s->checkpoint, err) < 0)
        return -1;
    for (size_t t = 0; t < m->layout.table_count; t++)
        if (read_table(s, t, (struct pass){&s->censuses[t]}, err) < 0)
            return -1;
    return 0;
}

void ps_onnx_state_close(struct ps_onnx_state *s)
{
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
            flush(s, out, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return 0;
}

static int write_kernels(struct ps_onnx_state *s, const struct ps_onnx_gap *gap,
                         const struct ps_file *out, struct ps_error *err)
{
    const struct ps_shape *shape =
        &ps_layout_at(&ps_checkpoint_manifest(s->checkpoint)->layout, gap->place)->shape;
    size_t taps = shape->sizes[0] * shape->sizes[1], ins = shape->sizes[2], outs = shape->sizes[3];
    float *weight = ps_allocate(taps * ins * outs, sizeof *weight, err);
    int result = weight ? ps_onnx_state_get(s, weight, gap->place, taps * ins * outs, err) : -1;
    for (size_t o = 0; result == 0 && o < outs; o++) {
        for (size_t i = 0; i < ins; i++)
            for (size_t tap = 0; tap < taps; tap++)
                ps_put_short(&s->pending, &weight[(tap * ins + i) * outs + o], sizeof *weight);
        result = flush(s, out, BLOCK_SIZE, err);
    }
    free(weight);
    return result;
}

static int write_numbers(struct ps_onnx_state *s, const struct ps_onnx_gap *gap,
                         const struct ps_file *out, struct ps_error *err)
{
    for (uint64_t number = 1; number <= s->censuses[gap->place].row_count; number++) {
        ps_onnx_put_item(&s->pending, number);
        if (flush(s, out, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return 0;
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
    size_t width = ps_checkpoint_manifest(s->checkpoint)->layout.tables[gap->place].width;
    for (size_t i = 0; gap->kind == PS_GAP_ROWS && i < width; i++)
        ps_put_u32(&s->pending, 0);
    return read_table(s, gap->place, (struct pass){.out = out, .kind = gap->kind}, err);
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
    return flush(s, out, 1, err);
}
