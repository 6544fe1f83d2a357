/* What the writers of safetensors and npz have in common. */
#pragma once

#include "convert/array.h"

struct ps_byte_sink {
    void *context;
    int (*write)(void *context, const void *bytes, size_t size, struct ps_error *err);
};

/* Gives the bytes of the array with that number, whose own file and offset mean nothing. */
struct ps_array_source {
    void *context;
    int (*pour)(void *context, size_t number, struct ps_byte_sink sink, struct ps_error *err);
};

/* Writes the arrays in their order, from front to back. */
typedef int ps_packer(const struct ps_file *out, const struct ps_arrays *arrays,
                      struct ps_array_source source, struct ps_error *err);
