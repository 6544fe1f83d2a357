#include "metrics/radix_sort.h"

#include <string.h>

enum { INSERTION_MAX = 48, BUCKET_COUNT = 256 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a key's bytes are read as they lie");

__extension__ typedef unsigned __int128 u128;

/* Each is compiled once for every key size, so that a key moves in registers. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED u128 load(const uint8_t *keys, size_t i, size_t size)
{
    u128 wide;
    uint64_t narrow = 0;
    memcpy(size == sizeof wide ? (void *)&wide : &narrow, keys + i * size, size);
    return size == sizeof wide ? wide : narrow;
}

SPECIALISED void store(uint8_t *keys, size_t i, u128 key, size_t size)
{
    memcpy(keys + i * size, &key, size);
}

SPECIALISED void sort_by_insertion(uint8_t *keys, size_t count, size_t size)
{
    for (size_t i = 1; i < count; i++) {
        u128 key = load(keys, i, size);
        size_t place = i;
        for (; place > 0 && load(keys, place - 1, size) > key; place--)
            store(keys, place, load(keys, place - 1, size), size);
        store(keys, place, key, size);
    }
}

/* Orders the keys by one byte, and gives each bucket's end. Each swap puts one key into its bucket,
 * and consecutive swaps do not depend on each other. */
SPECIALISED void partition(uint8_t *keys, size_t count, size_t byte, size_t *ends, size_t size)
{
    size_t next[BUCKET_COUNT];
    for (size_t i = 0; i < count; i++)
        ends[keys[i * size + byte]]++;
    for (size_t b = 0; b < BUCKET_COUNT; b++) {
        next[b] = b ? ends[b - 1] : 0;
        ends[b] += next[b];
    }
    for (size_t left = count; left > 0;) {
        for (size_t b = 0; b < BUCKET_COUNT; b++) {
            for (size_t i = next[b]; i < ends[b]; i++, left--) {
                u128 key = load(keys, i, size);
                size_t place = next[keys[i * size + byte]]++;
                store(keys, i, load(keys, place, size), size);
                store(keys, place, key, size);
            }
        }
    }
}

static void sort_from(uint8_t *keys, size_t count, size_t byte, size_t size);

SPECIALISED void sort_level(uint8_t *keys, size_t count, size_t byte, size_t size)
{
    if (count <= INSERTION_MAX) {
        sort_by_insertion(keys, count, size);
        return;
    }
    size_t ends[BUCKET_COUNT] = {0};
    partition(keys, count, byte, ends, size);
    for (size_t b = 0, first = 0; byte > 0 && b < BUCKET_COUNT; first = ends[b++])
        if (ends[b] - first > 1)
            sort_from(keys + first * size, ends[b] - first, byte - 1, size);
}

/* The keys agree in all bytes above that one. */
static void sort_from(uint8_t *keys, size_t count, size_t byte, size_t size)
{
    if (size == sizeof(uint32_t))
        sort_level(keys, count, byte, sizeof(uint32_t));
    else if (size == sizeof(uint64_t))
        sort_level(keys, count, byte, sizeof(uint64_t));
    else
        sort_level(keys, count, byte, sizeof(u128));
}

void ps_radix_sort(uint8_t *keys, size_t count, size_t key_size)
{
    sort_from(keys, count, key_size - 1, key_size);
}
