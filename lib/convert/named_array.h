/* Named arrays whose values stay in a file, as in safetensors and npz.
 *
 * Reading, converting and transposing work on blocks, so that an array may be larger than
 * memory. */
#pragma once

#include "base/dictionary.h"
#include "os/file.h"
#include "tensor/shape.h"

/* Element types. The first three are in the order of PS_WEIGHT_TYPES. */
enum ps_element {
    PS_ELEMENT_F32,
    PS_ELEMENT_F16,
    PS_ELEMENT_BF16,
    PS_ELEMENT_F64,
    PS_ELEMENT_I64, /* signed or not */
    PS_ELEMENT_OTHER,
};

enum { PS_ARRAYS_MAX = 1 << 16 };

/* Little-endian and row-major. It owns nothing. */
struct ps_array {
    const char *name;
    enum ps_element element;
    struct ps_shape shape;
    const struct ps_file *file;
    uint64_t offset;
    const size_t *stored_sizes; /* NULL, or the three axes that an export has yet to reverse */
};

struct ps_arrays {
    struct ps_array *items;
    size_t count;
    struct ps_texts
        inputs;         /* see convert/column_order_check.h; empty if the file does not list them */
    const char *usages; /* see convert/usage_metadata.h; NULL or empty if the file has none */
    struct ps_dictionary names; /* numbered as the items, by ps_arrays_rename; the owner frees it */
};

/* A NULL name means that building the name failed, and `err` says why. */
PS_MUST_CHECK int ps_arrays_add(struct ps_arrays *arrays, struct ps_arena *arena,
                                struct ps_array array, struct ps_error *err);

/* 0 for PS_ELEMENT_OTHER. */
size_t ps_element_size(enum ps_element element);

static inline uint64_t ps_array_size(const struct ps_array *array)
{
    return ps_shape_count(&array->shape) * ps_element_size(array->element);
}

/* Reads `count` elements of an array of any floating-point type, as fp32. */
PS_MUST_CHECK int ps_array_read(const struct ps_array *array, size_t first, size_t count,
                                float *out, struct ps_error *err);

/* Views a floating-point array as [sizes[0], sizes[1], sizes[2]], and writes it at `offset` of
 * `out` as fp32, with the three axes reversed. Memory is bounded, and time is linear. */
PS_MUST_CHECK int ps_array_transpose(const struct ps_array *array, const size_t sizes[3],
                                     const struct ps_file *out, uint64_t offset,
                                     struct ps_error *err);

/* Converts the bits of an IEEE half-precision number. */
float ps_float_from_fp16(uint64_t bits);

/* Converts to F16 or BF16, rounding to nearest even. Fails if a finite value would overflow. `out`
 * may be `values`. */
PS_MUST_CHECK int ps_floats_to_16_bits(uint8_t *out, enum ps_element element, const float *values,
                                       size_t count, struct ps_error *err);
