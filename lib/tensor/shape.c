#include "tensor/shape.h"

#include <math.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[PS_DTYPE_COUNT] = {
    [PS_U8] = {"u8", 1},   [PS_I8] = {"i8", 1},   [PS_I16] = {"i16", 2}, [PS_I32] = {"i32", 4},
    [PS_F32] = {"f32", 4}, [PS_F64] = {"f64", 8}, [PS_I64] = {"i64", 8},
};

const char *ps_dtype_name(enum ps_dtype dtype)
{
    return dtypes[dtype].name;
}

size_t ps_dtype_size(enum ps_dtype dtype)
{
    return dtypes[dtype].size;
}

double ps_dtype_read(enum ps_dtype dtype, const void *array, size_t index)
{
    union {
        uint8_t u8;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
    } element = {.f64 = 0};
    memcpy(&element, (const char *)array + index * dtypes[dtype].size, dtypes[dtype].size);
    switch (dtype) {
    case PS_U8:
        return element.u8;
    case PS_I8:
        return element.i8;
    case PS_I16:
        return element.i16;
    case PS_I32:
        return element.i32;
    case PS_I64:
        return element.i64 == PS_MISSING_I64 ? NAN : (double)element.i64;
    case PS_F32:
        return element.f32;
    default:
        return element.f64;
    }
}

bool ps_shape_is_valid(const struct ps_shape *shape)
{
    size_t count = 1;
    for (size_t i = 0; i < shape->rank; i++) {
        if (shape->sizes[i] == 0 || shape->sizes[i] > PS_ELEMENTS_MAX / count)
            return false;
        count *= shape->sizes[i];
    }
    return true;
}

size_t ps_shape_count(const struct ps_shape *shape)
{
    size_t count = 1;
    for (size_t i = 0; i < shape->rank; i++)
        count *= shape->sizes[i];
    return count;
}

bool ps_shape_equal(const struct ps_shape *a, const struct ps_shape *b)
{
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes) == 0;
}

struct ps_shape_text ps_shape_to_text(const struct ps_shape *shape)
{
    struct ps_shape_text out = {"["};
    size_t used = 1;
    for (size_t i = 0; i < shape->rank; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%zu", i ? ", " : "",
                                 shape->sizes[i]);
    out.text[used] = ']';
    return out;
}

void ps_shape_put(struct ps_buffer *buffer, const struct ps_shape *shape)
{
    ps_put_u8(buffer, shape->rank);
    for (size_t i = 0; i < shape->rank; i++)
        ps_put_u64(buffer, shape->sizes[i]);
}

void ps_shape_get(struct ps_cursor *cursor, struct ps_shape *shape)
{
    *shape = (struct ps_shape){.rank = ps_get_u8(cursor)};
    ps_cursor_require(cursor, shape->rank <= PS_RANK_MAX);
    for (size_t i = 0; !cursor->failed && i < shape->rank; i++)
        shape->sizes[i] = ps_get_u64(cursor);
    if (cursor->failed || !ps_cursor_require(cursor, ps_shape_is_valid(shape)))
        shape->rank = 0;
}
