#include "base/random.h"

uint64_t ps_random_key(uint64_t seed, const char *purpose)
{
    uint64_t key = ps_random_draw(0, seed);
    for (; *purpose; purpose++)
        key = ps_random_draw(key, (uint8_t)*purpose);
    return key;
}

uint64_t ps_random_permute(uint64_t key, uint64_t count, uint64_t index)
{
    /* A Feistel network over the next even power of two, repeated until it lands in range.
     * Narrow halves mix badly, hence the floor of four bits. */
    unsigned half = 4;
    while (half < 32 && count > (uint64_t)1 << (2 * half))
        half++;
    uint64_t mask = ((uint64_t)1 << half) - 1;
    do {
        uint64_t left = index >> half, right = index & mask;
        for (uint64_t round = 0; round < 6; round++) {
            uint64_t mixed = left ^ (ps_random_draw(key, right * 8 + round) & mask);
            left = right;
            right = mixed;
        }
        index = left << half | right;
    } while (index >= count);
    return index;
}
