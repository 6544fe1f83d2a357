#include "convert/onnx/export/blob_writer.h"

#include "convert/named_array.h"
#include "convert/protobuf_write.h"

enum { BLOCK_SIZE = 1 << 20 };

static const struct ps_layout *layout_of(const struct ps_onnx_blob_writer *w)
{
    return &ps_checkpoint_manifest(w->scan.checkpoint)->layout;
}

/* Appends an item of an `ints` attribute to a blob of the table. A table that is too large for ONNX
 * is only measured from then on, so that it cannot fill the disk before it is refused. */
static int spool_item(struct ps_onnx_blob_writer *w, size_t table, struct ps_onnx_blob *blob,
                      uint64_t value, struct ps_error *err)
{
    const struct ps_onnx_table_index *index = &w->tables[table];
    size_t start = w->pending.size;
    ps_protobuf_put_integer(&w->pending, ATTRIBUTE_INTS, value);
    blob->size += w->pending.size - start;
    uint64_t rows_size = index->row_count * layout_of(w)->tables[table].width * sizeof(float);
    if (rows_size + index->keys.size > PS_ONNX_FILE_SIZE_MAX)
        w->pending.size = start;
    return ps_file_flush_buffer(&w->scratch, &w->pending, BLOCK_SIZE, err);
}

static int index_table(struct ps_onnx_blob_writer *w, size_t table, struct ps_error *err)
{
    struct ps_onnx_table_index *index = &w->tables[table];
    index->keys.place = (uint64_t)ps_file_size(&w->scratch);
    if (ps_weights_reader_seek_table(&w->scan, table, err) < 0)
        return -1;
    for (; w->scan.row; index->row_count++)
        if (spool_item(w, table, &index->keys, w->scan.key, err) < 0 ||
            ps_weights_reader_next_row(&w->scan, err) < 0)
            return -1;
    index->indices.place = index->keys.place + index->keys.size;
    for (uint64_t number = 1; number <= index->row_count; number++)
        if (spool_item(w, table, &index->indices, number, err) < 0)
            return -1;
    return ps_file_flush_buffer(&w->scratch, &w->pending, 0, err);
}

int ps_onnx_blobs_prepare(struct ps_onnx_blob_writer *w, struct ps_error *err)
{
    w->scan.may_go_back = true;
    if (ps_file_open_temporary(&w->scratch, err) < 0 ||
        ps_weights_reader_copy(&w->scan, &w->scratch, err) < 0)
        return -1;
    for (size_t t = 0; t < layout_of(w)->table_count; t++)
        if (index_table(w, t, err) < 0)
            return -1;
    return 0;
}

void ps_onnx_blobs_close(struct ps_onnx_blob_writer *w)
{
    ps_weights_reader_free(&w->scan);
    ps_file_close(&w->scratch);
    ps_buffer_free(&w->pending);
}

static int write_rows(struct ps_onnx_blob_writer *w, size_t table, const struct ps_file *out,
                      struct ps_error *err)
{
    size_t width = layout_of(w)->tables[table].width;
    for (size_t i = 0; i < width; i++)
        ps_put_u32(&w->pending, 0);
    int result = ps_weights_reader_seek_table(&w->scan, table, err);
    for (; result == 0 && w->scan.row; result = ps_weights_reader_next_row(&w->scan, err)) {
        ps_put_bytes_fast(&w->pending, w->scan.row, width * sizeof(float));
        if (ps_file_flush_buffer(out, &w->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return result;
}

/* Each transposed weight in turn is at spare_offset of the scratch file. */
static int write_blob(struct ps_onnx_blob_writer *w, struct ps_onnx_blob blob,
                      uint64_t spare_offset, const struct ps_file *out, struct ps_error *err)
{
    if (blob.kind == PS_BLOB_ROWS)
        return write_rows(w, blob.place, out, err);
    if (blob.kind == PS_BLOB_CONV_WEIGHT) {
        const size_t *n = ps_layout_at(layout_of(w), blob.place / sizeof(float))->shape.sizes;
        const size_t sizes[] = {n[0] * n[1], n[2], n[3]};
        struct ps_array weight = {.file = &w->scratch, .offset = blob.place};
        if (ps_array_transpose(&weight, sizes, &w->scratch, spare_offset, err) < 0)
            return -1;
        blob.place = spare_offset;
    }
    for (uint64_t done = 0; done < blob.size; done += BLOCK_SIZE) {
        size_t size = PS_MIN(blob.size - done, BLOCK_SIZE);
        uint8_t *block = ps_buffer_extend(&w->pending, size);
        if (ps_buffer_check(&w->pending, err) < 0 ||
            ps_file_read_at(&w->scratch, block, size, blob.place + done, err) < 0 ||
            ps_file_flush_buffer(out, &w->pending, BLOCK_SIZE, err) < 0)
            return -1;
    }
    return 0;
}

int ps_onnx_blobs_write(struct ps_onnx_blob_writer *w, const struct ps_onnx_builder *b,
                        const struct ps_file *out, struct ps_error *err)
{
    uint64_t spare_offset = (uint64_t)ps_file_size(&w->scratch);
    size_t done = 0;
    for (size_t i = 0; i < b->blob_count; i++) {
        ps_put_bytes(&w->pending, b->bytes.data + done, b->blobs[i].offset - done);
        done = b->blobs[i].offset;
        if (write_blob(w, b->blobs[i], spare_offset, out, err) < 0)
            return -1;
    }
    ps_put_bytes(&w->pending, b->bytes.data + done, b->bytes.size - done);
    return ps_file_flush_buffer(out, &w->pending, 0, err);
}
