/* Reads the values of a TensorProto: from raw_data, from a typed list, or from an external file.
 *
 * The location of external data is untrusted, so it may not lead out of the model's folder. */
#pragma once

#include "base/dictionary.h"
#include "convert/onnx/import/proto_reader.h"
#include "os/file_id.h"

/* The files that hold a model's tensors. The owner frees `files`. */
struct ps_onnx_data_files {
    const char *folder; /* of the model's file, or NULL if it has none */
    uint64_t size;      /* of the model's file, and of the external files seen so far */
    struct ps_dictionary files;
    struct ps_file_id replaced; /* the file that the output replaces */
};

/* Whether the element type is supported. The functions below require that. */
bool ps_onnx_tensor_is_readable(const struct ps_onnx_tensor_proto *tensor);

/* Fails unless there are bytes enough for the shape. */
PS_MUST_CHECK int ps_onnx_tensor_check(struct ps_onnx_data_files *store,
                                       const struct ps_onnx_tensor_proto *tensor,
                                       struct ps_error *err);

/* The destination of a tensor's values, which the file has as three axes of these sizes, slowest
 * first. The values go to `floats` or, if that is NULL, to `doubles`. `indices` starts zeroed. */
struct ps_onnx_scatter {
    size_t sizes[3], strides[3], indices[3];
    float *floats;
    double *doubles;
};

/* Stores the next value. */
void ps_onnx_scatter_put(struct ps_onnx_scatter *scatter, double number);

/* Stores a checked tensor's values, and never more than its shape has. */
PS_MUST_CHECK int ps_onnx_tensor_read(struct ps_onnx_data_files *store,
                                      const struct ps_onnx_tensor_proto *tensor,
                                      struct ps_onnx_scatter *out, struct ps_error *err);
