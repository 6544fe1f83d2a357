/* The safetensors format: a u64 size, that much JSON with each array's type, shape and place, and
 * then their bytes. */
#pragma once

#include "convert/packer.h"

/* start is at least 9 bytes. */
bool ps_safetensors_recognise(const uint8_t *start);

/* Lists what a seekable file holds, and checks that all of it is there. */
PS_MUST_CHECK int ps_safetensors_list(struct ps_arrays *arrays, struct ps_arena *arena,
                                      const struct ps_file *file, struct ps_error *err);

ps_packer ps_safetensors_pack;
