/* The safetensors format: a u64 header size, a JSON header with each array's type, shape and
 * offsets, and then the arrays' bytes. */
#pragma once

#include "convert/array_writer.h"

/* Lists the arrays of a seekable file, and checks that the file is long enough for each. */
PS_MUST_CHECK int ps_safetensors_list(struct ps_arrays *arrays, struct ps_arena *arena,
                                      const struct ps_file *file, struct ps_error *err);

ps_array_writer ps_safetensors_write;
