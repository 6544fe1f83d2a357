/* Element types (dtypes) and tensor shapes, as plain values. Images are [height, width,
 * channels]. */
#pragma once

#include "base/bytes.h"

/* The numbers are stored in files. */
enum ps_dtype { PS_U8, PS_I8, PS_I16, PS_I32, PS_F32, PS_F64, PS_I64, PS_DTYPE_COUNT };

#define PS_MISSING_I64 INT64_MIN

enum { PS_RANK_MAX = 6 };
#define PS_ELEMENTS_MAX ((size_t)1 << 34)

struct ps_shape {
    size_t rank;
    size_t sizes[PS_RANK_MAX];
};

struct ps_shape_text {
    char text[24 * PS_RANK_MAX];
};

const char *ps_dtype_name(enum ps_dtype dtype);
size_t ps_dtype_size(enum ps_dtype dtype);

static inline bool ps_dtype_is_integer(enum ps_dtype dtype)
{
    return dtype != PS_F32 && dtype != PS_F64;
}

/* Reads one element of an array in the machine's byte order, which need not be aligned. An i64 is
 * rounded, and a missing i64 is NaN. */
double ps_dtype_read(enum ps_dtype dtype, const void *array, size_t index);

/* Whether no size is 0 and there are at most PS_ELEMENTS_MAX elements. */
bool ps_shape_is_valid(const struct ps_shape *shape);
size_t ps_shape_count(const struct ps_shape *shape);
bool ps_shape_equal(const struct ps_shape *a, const struct ps_shape *b);

/* The last size; 1 for a scalar. */
static inline size_t ps_shape_channels(const struct ps_shape *shape)
{
    return shape->rank ? shape->sizes[shape->rank - 1] : 1;
}

/* Such as "[32, 32, 3]". */
struct ps_shape_text ps_shape_to_text(const struct ps_shape *shape);

void ps_shape_put(struct ps_buffer *buffer, const struct ps_shape *shape);
void ps_shape_get(struct ps_cursor *cursor, struct ps_shape *shape);
