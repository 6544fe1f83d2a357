/* Exports a checkpoint as an ONNX model for inference. pskit-onnx(7) describes the file.
 *
 * Memory is bounded whatever the size of the embedding tables. */
#pragma once

#include "checkpoint/checkpoint.h"

/* Reads the whole checkpoint, from its start. The checkpoint and `out` may be pipes. Nothing is
 * written until the checkpoint has been verified and the model is known to fit in an ONNX file. */
PS_MUST_CHECK int ps_onnx_export(struct ps_checkpoint *checkpoint, const struct ps_file *out,
                                 struct ps_error *err);
