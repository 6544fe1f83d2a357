/* A checkpoint from an ONNX file: its graph as a model text, and its weights. See pskit-onnx(7). */
#pragma once

#include "base/log.h"
#include "os/file.h"
#include "os/file_id.h"
#include "schema/schema.h"

struct ps_onnx_import_options {
    const char *path;               /* of the file, beside which its external data is; or "-" */
    struct ps_settings parameters;  /* of the model text */
    const struct ps_schema *schema; /* the data that it will score, or NULL */
    const struct ps_log *log;
    struct ps_file_id replaced; /* by the output, so it may not hold external data */
};

/* Writes a checkpoint stream, and nothing before the whole file has been found good. `in` is a
 * regular file, which is read from its start. */
PS_MUST_CHECK int ps_onnx_import(const struct ps_file *out, const struct ps_file *in,
                                 const struct ps_onnx_import_options *options,
                                 struct ps_error *err);
