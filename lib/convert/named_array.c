#include "convert/named_array.h"

#include "tensor/bf16.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCK_FLOATS = 4096, TILE_SIDE = 1024, TILE_FLOATS = 1 << 22 };

int ps_arrays_add(struct ps_arrays *arrays, struct ps_arena *arena, struct ps_array array,
                  struct ps_error *err)
{
    if (arrays->count == PS_ARRAYS_MAX)
        return ps_fail(err, "there are more than %d arrays, which is the limit", PS_ARRAYS_MAX);
    return array.name ? PS_ARENA_APPEND(arena, arrays->items, arrays->count, array, err) : -1;
}

size_t ps_element_size(enum ps_element element)
{
    static const size_t sizes[] = {4, 2, 2, 8, 8, 0};
    return sizes[element];
}

float ps_float_from_fp16(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31), mantissa = (int)(bits & 1023);
    float size = ldexpf((float)(exponent ? mantissa + 1024 : mantissa), PS_MAX(exponent, 1) - 25);
    if (exponent == 31)
        size = mantissa ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

/* In units of the last place, the magnitude of an fp16 is its mantissa with the hidden bit. That
 * bit adds one to the exponent field, and so does a carry from rounding. */
static uint16_t to_fp16(float value)
{
    int exponent;
    frexpf(fmaxf(fabsf(value), 0x1p-14F), &exponent);
    long bits = isnan(value) ? 0x7e00 : 0x7c00;
    if (fabsf(value) < 65520)
        bits = (exponent + 13) * 1024L + lrintf(ldexpf(fabsf(value), 11 - exponent));
    return (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
}

int ps_floats_to_16_bits(uint8_t *out, enum ps_element element, const float *values, size_t count,
                         struct ps_error *err)
{
    bool is_half = element == PS_ELEMENT_F16;
    for (size_t i = 0; i < count; i++) {
        uint16_t bits = is_half ? to_fp16(values[i]) : ps_float_to_bf16(values[i]);
        if ((bits & 0x7fff) == (is_half ? 0x7c00 : 0x7f80) && isfinite(values[i]))
            return ps_fail(err, "%g is too large for %s", (double)values[i],
                           is_half ? "fp16" : "bf16");
        ps_store_integer(out + 2 * i, bits, 2);
    }
    return 0;
}

int ps_array_read(const struct ps_array *array, size_t first, size_t count, float *out,
                  struct ps_error *err)
{
    size_t size = ps_element_size(array->element);
    if (array->element == PS_ELEMENT_F32)
        return ps_file_read_at(array->file, out, count * size, array->offset + first * size, err);
    for (size_t done = 0; done < count; done += BLOCK_FLOATS, out += BLOCK_FLOATS) {
        uint8_t bytes[BLOCK_FLOATS * sizeof(double)];
        size_t part = PS_MIN(count - done, BLOCK_FLOATS);
        if (ps_file_read_at(array->file, bytes, part * size, array->offset + (first + done) * size,
                            err) < 0)
            return -1;
        if (array->element == PS_ELEMENT_BF16)
            ps_floats_from_bf16(out, bytes, part);
        for (size_t i = 0; array->element != PS_ELEMENT_BF16 && i < part; i++)
            out[i] = array->element == PS_ELEMENT_F16
                         ? ps_float_from_fp16(ps_load_integer(bytes + 2 * i, 2))
                         : (float)ps_dtype_read(PS_F64, bytes, i);
    }
    return 0;
}

/* A box within an array of three axes. */
struct tile {
    size_t array_sizes[3], first[3], sizes[3];
};

static size_t count_of(const size_t sizes[3])
{
    return sizes[0] * sizes[1] * sizes[2];
}

/* How many consecutive elements of the tile are contiguous in the array. */
static size_t run_count(const struct tile *t)
{
    if (t->sizes[2] < t->array_sizes[2])
        return t->sizes[2];
    return t->sizes[1] < t->array_sizes[1] ? t->sizes[1] * t->sizes[2] : count_of(t->sizes);
}

/* The index in the array of the tile's element that starts a run. */
static size_t array_index(const struct tile *t, size_t index)
{
    size_t row = index / t->sizes[2], a = t->first[0] + row / t->sizes[1],
           b = t->first[1] + row % t->sizes[1];
    return (a * t->array_sizes[1] + b) * t->array_sizes[2] + t->first[2];
}

/* `scratch` has space for two copies of the tile. */
static int transpose_tile(const struct ps_array *array, const struct tile *t, float *scratch,
                          const struct ps_file *out, uint64_t offset, struct ps_error *err)
{
    const size_t *n = t->sizes, count = count_of(n);
    const struct tile reversed = {{t->array_sizes[2], t->array_sizes[1], t->array_sizes[0]},
                                  {t->first[2], t->first[1], t->first[0]},
                                  {n[2], n[1], n[0]}};
    for (size_t i = 0; i < count; i += run_count(t))
        if (ps_array_read(array, array_index(t, i), run_count(t), scratch + i, err) < 0)
            return -1;
    float *transposed = scratch + count;
    for (size_t a = 0; a < n[0]; a++)
        for (size_t b = 0; b < n[1]; b++)
            for (size_t c = 0; c < n[2]; c++)
                transposed[(c * n[1] + b) * n[0] + a] = *scratch++;
    for (size_t i = 0; i < count; i += run_count(&reversed)) {
        off_t position = (off_t)(offset + array_index(&reversed, i) * sizeof *scratch);
        if (lseek(out->descriptor, position, SEEK_SET) < 0)
            return ps_fail_errno(err, "cannot write %s", out->name);
        if (ps_file_write(out, transposed + i, run_count(&reversed) * sizeof *scratch, err) < 0)
            return -1;
    }
    return 0;
}

/* A tile is long on its first and last axes, so that both reads and writes are long. */
static void choose_tile(size_t tile_sizes[3], const size_t array_sizes[3])
{
    tile_sizes[0] = PS_MIN(array_sizes[0], TILE_SIDE);
    tile_sizes[2] = PS_MIN(array_sizes[2], TILE_SIDE);
    tile_sizes[1] = PS_MIN(array_sizes[1], TILE_FLOATS / (tile_sizes[0] * tile_sizes[2]));
    tile_sizes[2] = PS_MIN(array_sizes[2], TILE_FLOATS / (tile_sizes[0] * tile_sizes[1]));
    tile_sizes[0] = PS_MIN(array_sizes[0], TILE_FLOATS / (tile_sizes[1] * tile_sizes[2]));
}

int ps_array_transpose(const struct ps_array *array, const size_t sizes[3],
                       const struct ps_file *out, uint64_t offset, struct ps_error *err)
{
    size_t tile_sizes[3];
    choose_tile(tile_sizes, sizes);
    float *scratch = ps_allocate(2 * count_of(tile_sizes), sizeof *scratch, err);
    int result = scratch ? 0 : -1;
    struct tile t = {{sizes[0], sizes[1], sizes[2]}};
    while (result == 0 && t.first[0] < sizes[0]) {
        for (size_t i = 0; i < 3; i++)
            t.sizes[i] = PS_MIN(tile_sizes[i], sizes[i] - t.first[i]);
        result = transpose_tile(array, &t, scratch, out, offset, err);
        for (size_t i = 2; (t.first[i] += tile_sizes[i]) >= sizes[i] && i > 0; i--)
            t.first[i] = 0;
    }
    free(scratch);
    return result;
}
