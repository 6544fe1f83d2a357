/* Checkpoints to and from other people's files of weights, with PyTorch's names and layouts.
 *
 * Memory is bounded: the values pass through scratch files. */
#pragma once

#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "model/model.h"

#define PS_WEIGHT_FORMATS "safetensors|npz|onnx"
enum ps_weight_format { PS_WEIGHTS_SAFETENSORS, PS_WEIGHTS_NPZ, PS_WEIGHTS_ONNX };

#define PS_WEIGHT_TYPES "fp32|fp16|bf16"

/* Tells the format of a seekable file from its first bytes. */
PS_MUST_CHECK int ps_weights_recognise(enum ps_weight_format *format, const struct ps_file *file,
                                       struct ps_error *err);

/* Neither of the rest takes ONNX. */

struct ps_weights_export {
    enum ps_weight_format format;
    unsigned type; /* a position in PS_WEIGHT_TYPES; statistics stay fp32 */
    struct ps_settings renames;
};

/* It reads and checks the whole checkpoint before it writes. */
PS_MUST_CHECK int ps_weights_export(const struct ps_file *out, struct ps_checkpoint *checkpoint,
                                    const struct ps_weights_export *config, struct ps_error *err);

struct ps_weights_import {
    enum ps_weight_format format;
    struct ps_model_source model;
    const struct ps_schema *schema; /* or NULL, to go by what the model declares */
    struct ps_settings renames;
    bool is_partial; /* what is missing or misshapen gets first values, and extras are left out */
    const struct ps_log *log; /* gets each array that does not fit */
};

/* Writes a checkpoint stream of version 0 from a seekable file. */
PS_MUST_CHECK int ps_weights_import(const struct ps_file *out, const struct ps_file *file,
                                    const struct ps_weights_import *config, struct ps_error *err);
