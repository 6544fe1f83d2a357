#include "convert/onnx/export/blob_writer.h"

#include "convert/named_array.h"
#include "convert/protobuf_write.h"

enum { BLOCK_SIZE = 1 << 20 };

static const struct ps_layout *layout_of(const struct ps_onnx_blob_writer *w)
{
    return &ps_checkpoint_manifest(w->scan.checkpoint)->layout;
}

/* Of one item of an `ints` attribute: a byte for the tag, and one for each 7 bits. */
static size_t item_size(uint64_t value)
{
    return 1 + ps_divide_up(64 - (uint64_t)__builtin_clzll(value | 1), 7);
}

static int count_rows(struct ps_onnx_blob_writer *w, size_t table, struct ps_error *err)
{
    struct ps_onnx_table_size *table_size = &w->table_sizes[table];
    int result = ps_weights_reader_seek_table(&w->scan, table, err);
    for (; result == 0 && w->scan.row; result = ps_weights_reader_next_row(&w->scan, err)) {
        table_size->keys_size += item_size(w->scan.key);
        table_size->indices_size += item_size(++table_size->row_count);
    }
    return result;
}

int ps_onnx_blobs_prepare(struct ps_onnx_blob_writer *w, struct ps_error *err)
{
    w->scan.may_go_back = true;
    if (ps_file_open_temporary(&w->weights, err) < 0 ||
        ps_weights_reader_copy(&w->scan, &w->weights, err) < 0)
        return -1;
    for (size_t t = 0; t < layout_of(w)->table_count; t++)
        if (count_rows(w, t, err) < 0)
            return -1;
    return 0;
}

void ps_onnx_blobs_close(struct ps_onnx_blob_writer *w)
{
    ps_weights_reader_free(&w->scan);
    ps_file_close(&w->weights);
    ps_buffer_free(&w->pending);
}

int ps_onnx_blobs_get_dense(const struct ps_onnx_blob_writer *w, float *out, size_t offset,
                            size_t count, struct ps_error *err)
{
    return ps_file_read_at(&w->weights, out, count * sizeof *out, offset * sizeof *out, err);
}

static int write_floats(struct ps_onnx_blob_writer *w, const struct ps_onnx_blob *blob,
                        const struct ps_file *out, struct ps_error *err)
{
    for (uint64_t done = 0; done < blob->size; done += BLOCK_SIZE) {
        size_t size = PS_MIN(blob->size - done, BLOCK_SIZE);
        uint8_t *room = ps_buffer_extend(&w->pending, size);
        if (ps_buffer_check(&w->pending, err) < 0 ||
            ps_file_read_at(&w->weights, room, size, blob->place * sizeof(float) + done, err) < 0 ||
            ps_file_flush_buffer(out, &w->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return 0;
}

static int write_conv_weight(struct ps_onnx_blob_writer *w, const struct ps_onnx_blob *blob,
                             const struct ps_file *out, struct ps_error *err)
{
    const struct ps_shape *shape = &ps_layout_at(layout_of(w), blob->place)->shape;
    const size_t sizes[] = {shape->sizes[0] * shape->sizes[1], shape->sizes[2], shape->sizes[3]};
    struct ps_array weight = {.file = &w->weights, .offset = blob->place * sizeof(float)};
    /* The transposed copy goes behind the parameters in the scratch file. */
    struct ps_onnx_blob copy = {.place = layout_of(w)->count, .size = blob->size};
    if (ps_array_transpose(&weight, sizes, &w->weights, copy.place * sizeof(float), err) < 0)
        return -1;
    return write_floats(w, &copy, out, err);
}

static int write_row_indices(struct ps_onnx_blob_writer *w, const struct ps_onnx_blob *blob,
                             const struct ps_file *out, struct ps_error *err)
{
    for (uint64_t number = 1; number <= w->table_sizes[blob->place].row_count; number++) {
        ps_protobuf_put_integer(&w->pending, ATTRIBUTE_INTS, number);
        if (ps_file_flush_buffer(out, &w->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return 0;
}

/* Writes a table's keys, or its rows. */
static int write_table(struct ps_onnx_blob_writer *w, const struct ps_onnx_blob *blob,
                       const struct ps_file *out, struct ps_error *err)
{
    size_t width = layout_of(w)->tables[blob->place].width;
    for (size_t i = 0; blob->kind == PS_BLOB_ROWS && i < width; i++)
        ps_put_u32(&w->pending, 0);
    int result = ps_weights_reader_seek_table(&w->scan, blob->place, err);
    for (; result == 0 && w->scan.row; result = ps_weights_reader_next_row(&w->scan, err)) {
        if (blob->kind == PS_BLOB_KEYS)
            ps_protobuf_put_integer(&w->pending, ATTRIBUTE_INTS, w->scan.key);
        else
            ps_put_bytes_fast(&w->pending, w->scan.row, width * sizeof(float));
        if (ps_file_flush_buffer(out, &w->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return result;
}

static int (*const writers[])(struct ps_onnx_blob_writer *, const struct ps_onnx_blob *,
                              const struct ps_file *,
                              struct ps_error *) = {[PS_BLOB_WEIGHT] = write_floats,
                                                    [PS_BLOB_CONV_WEIGHT] = write_conv_weight,
                                                    [PS_BLOB_KEYS] = write_table,
                                                    [PS_BLOB_ROW_INDICES] = write_row_indices,
                                                    [PS_BLOB_ROWS] = write_table};

int ps_onnx_blobs_write(struct ps_onnx_blob_writer *w, const struct ps_onnx_builder *b,
                        const struct ps_file *out, struct ps_error *err)
{
    size_t done = 0;
    for (size_t i = 0; i < b->blob_count; i++) {
        ps_put_bytes(&w->pending, b->bytes.data + done, b->blobs[i].offset - done);
        done = b->blobs[i].offset;
        if (writers[b->blobs[i].kind](w, &b->blobs[i], out, err) < 0)
            return -1;
    }
    ps_put_bytes(&w->pending, b->bytes.data + done, b->bytes.size - done);
    return ps_file_flush_buffer(out, &w->pending, 0, err);
}
