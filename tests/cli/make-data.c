/* Writes small data sets to standard output. Record r has class r % 10, and its image shows that
 * class as a bright row in noise.
 *
 *     make-data cifar10|cifar100|images|labels|one-hot|poisoned COUNT [SIDE]
 *
 * one-hot is IDX of [COUNT, COUNT] floats; poisoned is that with a NaN in record 5.
 *
 *     make-data ids COUNT KINDS
 *
 * is JSON Lines of ten uniform ids below KINDS, and whether the first is odd. With 0 kinds, no id
 * comes twice. */
#include "base/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put_big_endian(uint32_t value)
{
    for (int shift = 24; shift >= 0; shift -= 8)
        putchar((int)(value >> shift & 0xff));
}

static void put_plane(uint32_t record, uint32_t plane, uint32_t side)
{
    for (uint32_t i = 0; i < side * side; i++)
        putchar((int)(ps_random_draw(ps_random_draw(record, plane), i) % 100) +
                (i / side == record % 10 * side / 10 ? 150 : 0));
}

static void put_header(uint32_t type, uint32_t rank, uint32_t count, uint32_t side)
{
    put_big_endian(type << 8 | rank);
    for (uint32_t axis = 0; axis < rank; axis++)
        put_big_endian(axis ? side : count);
}

static void put_record(const char *kind, uint32_t r, uint32_t count, uint32_t side)
{
    if (strcmp(kind, "images") == 0) {
        put_plane(r, 0, side);
    } else if (strcmp(kind, "labels") == 0) {
        putchar((int)(r % 10));
    } else if (strncmp(kind, "cifar", 5) == 0) {
        putchar((int)(r % 10));
        if (strcmp(kind, "cifar100") == 0)
            putchar((int)(r % 100));
        for (uint32_t plane = 0; plane < 3; plane++)
            put_plane(r, plane, 32);
    } else {
        uint32_t one = r == 5 && strcmp(kind, "poisoned") == 0 ? 0x7fc00000 : 0x3f800000;
        for (uint32_t i = 0; i < count; i++)
            put_big_endian(i == r ? one : 0);
    }
}

static void put_ids(uint64_t record, uint32_t kind_count)
{
    uint64_t ids[10];
    for (size_t i = 0; i < 10; i++) {
        ids[i] = kind_count ? ps_random_draw(0, record * 10 + i) % kind_count : record * 10 + i;
        printf("%s%ju", i ? "," : "{\"id\":[", (uintmax_t)ids[i]);
    }
    printf("],\"label\":%d}\n", (int)((kind_count ? ids[0] : record) % 2));
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    const char *kind = argv[1];
    uint32_t count = (uint32_t)strtoul(argv[2], NULL, 10),
             side = argc > 3 ? (uint32_t)strtoul(argv[3], NULL, 10) : 12;
    if (strcmp(kind, "images") == 0 || strcmp(kind, "labels") == 0)
        put_header(0x08, *kind == 'i' ? 3 : 1, count, side);
    else if (strncmp(kind, "cifar", 5) != 0 && strcmp(kind, "ids") != 0)
        put_header(0x0d, 2, count, count);
    for (uint32_t r = 0; r < count; r++) {
        if (strcmp(kind, "ids") == 0)
            put_ids(r, side);
        else
            put_record(kind, r, count, side);
    }
    return fflush(stdout) != 0;
}
