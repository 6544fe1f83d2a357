/* Converts checkpoints to and from safetensors and npz files, with PyTorch's names and layouts.
 *
 * Memory is bounded: the values pass through scratch files. */
#pragma once

#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "model/model.h"

#define PS_WEIGHT_FORMATS "safetensors|npz|onnx"
enum ps_weight_format { PS_WEIGHTS_SAFETENSORS, PS_WEIGHTS_NPZ, PS_WEIGHTS_ONNX };

#define PS_WEIGHT_TYPES "fp32|fp16|bf16"

/* Detects the format of a seekable file from its first bytes. */
PS_MUST_CHECK int ps_weights_detect_format(enum ps_weight_format *format,
                                           const struct ps_file *file, struct ps_error *err);

/* The functions below do not handle ONNX; see convert/onnx/export.h and convert/onnx/import.h. */

struct ps_weights_export_config {
    enum ps_weight_format format;
    unsigned type; /* a position in PS_WEIGHT_TYPES; statistics stay fp32 */
    struct ps_settings renames;
};

/* Reads and verifies the whole checkpoint before writing the first byte. */
PS_MUST_CHECK int ps_weights_export(const struct ps_file *out, struct ps_checkpoint *checkpoint,
                                    const struct ps_weights_export_config *config,
                                    struct ps_error *err);

struct ps_weights_import_config {
    enum ps_weight_format format;
    struct ps_model_source model;
    const struct ps_schema *schema; /* or NULL, to go by what the model declares */
    struct ps_settings renames;
    bool is_partial;          /* unmatched tensors get initial values; extra arrays are ignored */
    const struct ps_log *log; /* gets a warning for each mismatch */
};

/* Reads a seekable file, and writes a checkpoint stream at global step 0. */
PS_MUST_CHECK int ps_weights_import(const struct ps_file *out, const struct ps_file *file,
                                    const struct ps_weights_import_config *config,
                                    struct ps_error *err);
