/* Streams a checkpoint's weights and embedding tables into the blobs of an ONNX graph.
 *
 * Protobuf puts a size before its contents, so the checkpoint is read once before anything is
 * written. The dense weights, and each table's encoded keys and row indices, wait in a scratch
 * file. Only the rows are read again. */
#pragma once

#include "checkpoint/weights_reader.h"
#include "convert/onnx/export/graph_builder.h"

struct ps_onnx_table_index {
    uint64_t row_count;
    struct ps_onnx_blob keys, indices; /* for the table's LabelEncoder; indices count from 1 */
};

/* Starts zeroed, except that the scan has its checkpoint and `scratch` is PS_FILE_CLOSED. */
struct ps_onnx_blob_writer {
    struct ps_weights_reader scan;
    struct ps_file scratch; /* starts with the dense weights, as the layout has them */
    struct ps_onnx_table_index tables[PS_TABLES_MAX];
    struct ps_buffer pending;
};

/* Reads and verifies the whole checkpoint, and indexes its tables. The writer must be closed even
 * after a failure. */
PS_MUST_CHECK int ps_onnx_blobs_prepare(struct ps_onnx_blob_writer *writer, struct ps_error *err);
void ps_onnx_blobs_close(struct ps_onnx_blob_writer *writer);

/* Writes the builder's bytes and blobs. Unless the tables' rows are in the checkpoint's order,
 * they cost more than one pass over the checkpoint. */
PS_MUST_CHECK int ps_onnx_blobs_write(struct ps_onnx_blob_writer *writer,
                                      const struct ps_onnx_builder *builder,
                                      const struct ps_file *out, struct ps_error *err);
