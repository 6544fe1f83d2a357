/* The numbers of a tensor, in whichever type and place the file keeps them. */
#pragma once

#include "base/dictionary.h"
#include "convert/onnx/import_file.h"
#include "os/file_id.h"

/* Where a model's tensors are. The owner frees `files`. */
struct ps_onnx_store {
    const char *folder; /* of the model's file, or NULL if it has none */
    uint64_t size;      /* of that, and of the external files that have been met */
    struct ps_dictionary files;
    struct ps_file_id replaced; /* by the output */
};

/* Whether we read its type, as we must for the functions below. */
bool ps_onnx_tensor_is_readable(const struct ps_onnx_tensor *tensor);

/* Fails unless there are bytes enough for the shape. */
PS_MUST_CHECK int ps_onnx_tensor_check(struct ps_onnx_store *store,
                                       const struct ps_onnx_tensor *tensor, struct ps_error *err);

struct ps_onnx_sink {
    void (*put)(void *context, double number);
    void *context;
};

/* Gives a checked tensor's numbers in their order, and never more than the shape has. */
PS_MUST_CHECK int ps_onnx_tensor_read(struct ps_onnx_store *store,
                                      const struct ps_onnx_tensor *tensor, struct ps_onnx_sink sink,
                                      struct ps_error *err);
