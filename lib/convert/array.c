#include "convert/array.h"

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
    if (!ps_arena_push(arena, &arrays->items, &arrays->count, sizeof array, err))
        return -1;
    arrays->items[arrays->count - 1] = array;
    return 0;
}

size_t ps_element_size(enum ps_element element)
{
    static const size_t sizes[] = {4, 2, 2, 8, 8, 0};
    return sizes[element];
}

float ps_half_widen(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31), mantissa = (int)(bits & 1023);
    float size = exponent == 31 ? (mantissa ? NAN : INFINITY)
                 : exponent     ? ldexpf((float)(mantissa + 1024), exponent - 25)
                                : ldexpf((float)mantissa, -24);
    return bits >> 15 ? -size : size;
}

/* Counted in units of its last place, a half's size is its mantissa with the hidden bit, which adds
 * one to the exponent, as does a carry. */
static uint16_t half_of(float value)
{
    int exponent;
    frexpf(fmaxf(fabsf(value), 0x1p-14F), &exponent);
    long bits = isnan(value) ? 0x7e00
                : fabsf(value) >= 65520
                    ? 0x7c00
                    : (exponent + 13) * 1024L + lrintf(ldexpf(fabsf(value), 11 - exponent));
    return (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
}

int ps_floats_narrow(uint8_t *out, enum ps_element element, const float *values, size_t count,
                     struct ps_error *err)
{
    bool is_half = element == PS_ELEMENT_F16;
    for (size_t i = 0; i < count; i++) {
        uint16_t bits = is_half ? half_of(values[i]) : ps_bf16_of(values[i]);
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
            ps_bf16_widen(out, bytes, part);
        for (size_t i = 0; array->element != PS_ELEMENT_BF16 && i < part; i++)
            out[i] = array->element == PS_ELEMENT_F16
                         ? ps_half_widen(ps_load_integer(bytes + 2 * i, 2))
                         : (float)ps_dtype_read(PS_F64, bytes, i);
    }
    return 0;
}

/* A box within an array of three axes. */
struct tile {
    size_t whole[3], first[3], sizes[3];
};

static size_t count_of(const size_t sizes[3])
{
    return sizes[0] * sizes[1] * sizes[2];
}

/* How many of its floats lie side by side in the array. */
static size_t run_count(const struct tile *t)
{
    return t->sizes[2] < t->whole[2]   ? t->sizes[2]
           : t->sizes[1] < t->whole[1] ? t->sizes[1] * t->sizes[2]
                                       : count_of(t->sizes);
}

/* Where the float lies that starts a run. */
static size_t place_of(const struct tile *t, size_t index)
{
    size_t row = index / t->sizes[2], a = t->first[0] + row / t->sizes[1],
           b = t->first[1] + row % t->sizes[1];
    return (a * t->whole[1] + b) * t->whole[2] + t->first[2];
}

/* room holds the tile twice. */
static int turn_tile(const struct ps_array *array, const struct tile *t, float *room,
                     const struct ps_file *out, uint64_t offset, struct ps_error *err)
{
    const size_t *n = t->sizes, count = count_of(n);
    const struct tile back = {{t->whole[2], t->whole[1], t->whole[0]},
                              {t->first[2], t->first[1], t->first[0]},
                              {n[2], n[1], n[0]}};
    for (size_t i = 0; i < count; i += run_count(t))
        if (ps_array_read(array, place_of(t, i), run_count(t), room + i, err) < 0)
            return -1;
    float *turned = room + count;
    for (size_t a = 0; a < n[0]; a++)
        for (size_t b = 0; b < n[1]; b++)
            for (size_t c = 0; c < n[2]; c++)
                turned[(c * n[1] + b) * n[0] + a] = *room++;
    for (size_t i = 0; i < count; i += run_count(&back)) {
        if (lseek(out->descriptor, (off_t)(offset + place_of(&back, i) * sizeof *room), SEEK_SET) <
            0)
            return ps_fail_errno(err, "cannot write %s", out->name);
        if (ps_file_write(out, turned + i, run_count(&back) * sizeof *room, err) < 0)
            return -1;
    }
    return 0;
}

/* Long at both ends, so that runs are long on the way in and on the way out. */
static void choose_tile(size_t most[3], const size_t whole[3])
{
    most[0] = PS_MIN(whole[0], TILE_SIDE);
    most[2] = PS_MIN(whole[2], TILE_SIDE);
    most[1] = PS_MIN(whole[1], TILE_FLOATS / (most[0] * most[2]));
    most[2] = PS_MIN(whole[2], TILE_FLOATS / (most[0] * most[1]));
    most[0] = PS_MIN(whole[0], TILE_FLOATS / (most[1] * most[2]));
}

int ps_array_turn(const struct ps_array *array, const size_t sizes[3], const struct ps_file *out,
                  uint64_t offset, struct ps_error *err)
{
    size_t most[3];
    choose_tile(most, sizes);
    float *room = ps_allocate(2 * count_of(most), sizeof *room, err);
    int result = room ? 0 : -1;
    struct tile t = {{sizes[0], sizes[1], sizes[2]}};
    while (result == 0 && t.first[0] < sizes[0]) {
        for (size_t i = 0; i < 3; i++)
            t.sizes[i] = PS_MIN(most[i], sizes[i] - t.first[i]);
        result = turn_tile(array, &t, room, out, offset, err);
        for (size_t i = 2; (t.first[i] += most[i]) >= sizes[i] && i > 0; i--)
            t.first[i] = 0;
    }
    free(room);
    return result;
}
