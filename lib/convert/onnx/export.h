/* A checkpoint as an ONNX model that predicts. pskit-onnx(7) describes the file. */
#pragma once

#include "checkpoint/checkpoint.h"

/* Reads all of a checkpoint, of which nothing may have been read yet. Either may be a pipe. The
 * first byte is written once the checkpoint is known to be sound, and the model to fit in a file.
 */
PS_MUST_CHECK int ps_onnx_export(struct ps_checkpoint *checkpoint, const struct ps_file *out,
                                 struct ps_error *err);
