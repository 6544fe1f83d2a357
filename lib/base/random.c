#include "base/random.h"

enum { BLOCK_COUNT = 128 };

uint64_t ps_random_key(uint64_t seed, const char *purpose)
{
    uint64_t key = ps_random_draw(0, seed);
    for (; *purpose; purpose++)
        key = ps_random_draw(key, (uint8_t)*purpose);
    return key;
}

/* A Feistel network over the next even power of two, repeated until it lands in range. The indices
 * pass through each round together, as one alone would wait for every multiplication. */
PS_FOR_EACH_ISA static void permute_block(uint64_t key, uint64_t count, uint64_t *indices,
                                          size_t index_count)
{
    unsigned half = 4; /* narrower halves mix badly */
    while (half < 32 && count > (uint64_t)1 << (2 * half))
        half++;
    uint64_t mask = ((uint64_t)1 << half) - 1;
    uint64_t values[BLOCK_COUNT];
    size_t places[BLOCK_COUNT];
    for (size_t i = 0; i < index_count; i++) {
        values[i] = indices[i];
        places[i] = i;
    }
    for (size_t pending_count = index_count; pending_count > 0;) {
        for (uint64_t round = 0; round < 6; round++) {
            for (size_t i = 0; i < pending_count; i++) {
                uint64_t left = values[i] >> half, right = values[i] & mask;
                values[i] =
                    right << half | (left ^ (ps_random_draw(key, right * 8 + round) & mask));
            }
        }
        size_t kept_count = 0;
        for (size_t i = 0; i < pending_count; i++) {
            indices[places[i]] = values[i];
            places[kept_count] = places[i];
            values[kept_count] = values[i];
            kept_count += values[i] >= count;
        }
        pending_count = kept_count;
    }
}

uint64_t ps_random_permute(uint64_t key, uint64_t count, uint64_t index)
{
    permute_block(key, count, &index, 1);
    return index;
}

void ps_random_permute_range(uint64_t key, uint64_t count, uint64_t first, uint64_t *out,
                             size_t out_count)
{
    for (size_t i = 0; i < out_count; i++)
        out[i] = first + i;
    for (size_t done = 0; done < out_count; done += BLOCK_COUNT)
        permute_block(key, count, out + done, PS_MIN(out_count - done, BLOCK_COUNT));
}
