/* Streams a checkpoint's weights and embedding tables into the blobs of an ONNX graph.
 *
 * Protobuf puts a size before its contents, so the checkpoint is read once before anything is
 * written. The dense weights wait in a scratch file, and the tables are read again. */
#pragma once

#include "checkpoint/weights_reader.h"
#include "convert/onnx/export/graph_builder.h"

struct ps_onnx_table_size {
    uint64_t row_count;
    uint64_t keys_size, indices_size; /* in bytes, of the two blobs of the table's LabelEncoder */
};

/* Starts zeroed, except that the scan has its checkpoint and `weights` is PS_FILE_CLOSED. */
struct ps_onnx_blob_writer {
    struct ps_weights_reader scan;
    struct ps_file weights;
    struct ps_onnx_table_size table_sizes[PS_TABLES_MAX];
    struct ps_buffer pending;
};

/* Reads and verifies the whole checkpoint, and measures its tables. The writer must be closed even
 * after a failure. */
PS_MUST_CHECK int ps_onnx_blobs_prepare(struct ps_onnx_blob_writer *writer, struct ps_error *err);
void ps_onnx_blobs_close(struct ps_onnx_blob_writer *writer);

/* Copies dense parameters from that offset of the layout. */
PS_MUST_CHECK int ps_onnx_blobs_get_dense(const struct ps_onnx_blob_writer *writer, float *out,
                                          size_t offset, size_t count, struct ps_error *err);

/* Writes the builder's bytes and blobs. Each blob of a table that is not later in the checkpoint
 * than the previous blob's table costs another pass over the checkpoint. */
PS_MUST_CHECK int ps_onnx_blobs_write(struct ps_onnx_blob_writer *writer,
                                      const struct ps_onnx_builder *builder,
                                      const struct ps_file *out, struct ps_error *err);
