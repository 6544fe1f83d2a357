/* The interface of the safetensors and npz writers. They pull each array's bytes through a
 * callback, so that no array has to be in memory. */
#pragma once

#include "convert/named_array.h"

struct ps_byte_sink {
    void *context;
    int (*write)(void *context, const void *bytes, size_t size, struct ps_error *err);
};

/* Supplies the values: the callback writes those of array `number` to the sink. A writer uses only
 * the arrays' names, element types and shapes. */
struct ps_array_source {
    void *context;
    int (*write_array)(void *context, size_t number, struct ps_byte_sink sink,
                       struct ps_error *err);
};

/* Writes the arrays in order, without seeking, so `out` may be a pipe. */
typedef int ps_array_writer(const struct ps_file *out, const struct ps_arrays *arrays,
                            struct ps_array_source source, struct ps_error *err);
