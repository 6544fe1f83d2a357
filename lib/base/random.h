/* Counter-based random numbers: pure functions of a key and an index, so that any process can draw
 * any one of them.
 *
 * Initial weights, shuffling and augmentation follow from these functions, so changing one changes
 * every job's results. They are not cryptographic. */
#pragma once

#include "base/compiler.h"

/* The index-th number of the stream named by key; also a key for a further stream. */
static inline PS_HOST_DEVICE uint64_t ps_random_draw(uint64_t key, uint64_t index)
{
    /* SplitMix64, entered at an arbitrary position. */
    uint64_t z = key + (index + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* A uniform float in [0, 1). */
static inline PS_HOST_DEVICE float ps_random_uniform(uint64_t bits)
{
    return (float)(bits >> 40) * 0x1p-24F;
}

/* The key of a seed's stream for one named purpose. */
uint64_t ps_random_key(uint64_t seed, const char *purpose);

/* Where index goes under the permutation of [0, count) that key names. */
uint64_t ps_random_permute(uint64_t key, uint64_t count, uint64_t index);

/* Writes ps_random_permute of the indices from `first` on to out[0..out_count), in less time. */
void ps_random_permute_range(uint64_t key, uint64_t count, uint64_t first, uint64_t *out,
                             size_t out_count);
