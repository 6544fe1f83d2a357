/* A checkpoint's weights and rows, on their way into the gaps of a draft.
 *
 * Protobuf puts a size before its contents, so all is read once before anything is written. The
 * weights wait in a scratch file, and the rows are read again. */
#pragma once

#include "checkpoint/weights_reader.h"
#include "convert/onnx/export_draft.h"

struct ps_onnx_census {
    uint64_t row_count;
    uint64_t keys_size, numbers_size; /* of those gaps */
};

/* Starts zeroed but for its scan's checkpoint, and a closed file. */
struct ps_onnx_state {
    struct ps_scan scan;
    struct ps_file weights;
    struct ps_onnx_census censuses[PS_TABLES_MAX];
    struct ps_buffer pending;
};

/* Reads and checks the whole checkpoint. Whether it fails or not, the state must be closed. */
PS_MUST_CHECK int ps_onnx_state_read(struct ps_onnx_state *state, struct ps_error *err);
void ps_onnx_state_close(struct ps_onnx_state *state);

PS_MUST_CHECK int ps_onnx_state_get(const struct ps_onnx_state *state, float *out, size_t offset,
                                    size_t count, struct ps_error *err);

/* Writes the draft with its gaps filled. The rows are read anew for each gap of a table that does
 * not come after that of the gap before. */
PS_MUST_CHECK int ps_onnx_state_write(struct ps_onnx_state *state,
                                      const struct ps_onnx_draft *draft, const struct ps_file *out,
                                      struct ps_error *err);
