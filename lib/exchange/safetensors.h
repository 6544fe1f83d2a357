/* Weights from a safetensors file, with PyTorch's names and layouts. */
#pragma once

#include "os/file.h"
#include "tensor/layout.h"

/* Fills weights, a block in that layout, from a seekable file. It fails, naming them, if tensors
 * are missing, extra or misshapen. */
PS_MUST_CHECK int ps_safetensors_read(const struct ps_file *file, const struct ps_layout *layout,
                                      float *weights, struct ps_error *err);
