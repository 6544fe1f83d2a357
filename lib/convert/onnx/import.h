/* Imports an ONNX file as a checkpoint: the graph becomes a model text that can be trained further,
 * and the initializers become its weights. pskit-onnx(7) lists the supported ops and the limits. */
#pragma once

#include "base/log.h"
#include "os/file.h"
#include "os/file_id.h"
#include "schema/schema.h"

struct ps_onnx_import_options {
    const char *path;               /* of the file, beside which its external data is; or "-" */
    struct ps_settings parameters;  /* of the model text */
    const struct ps_schema *schema; /* of the data that the model will read, or NULL */
    const struct ps_log *log;
    struct ps_file_id
        replaced; /* the file that the output replaces; not allowed as external data */
};

/* Writes a checkpoint stream, but nothing before the whole input has been validated. `in` is a
 * regular file, which is read from its start. */
PS_MUST_CHECK int ps_onnx_import(const struct ps_file *out, const struct ps_file *in,
                                 const struct ps_onnx_import_options *options,
                                 struct ps_error *err);
