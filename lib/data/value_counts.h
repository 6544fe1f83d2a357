/* Counts how often each value of a stream occurs, in bounded memory. Values are known by 64-bit
 * hashes. It belongs to one thread, and the same stream always gives the same counts.
 *
 * All is exact until the table is full. From then on the rarer half is forgotten whenever it fills,
 * as in Manku and Motwani's lossy counting, and a HyperLogLog estimates the distinct values. */
#pragma once

#include "base/error.h"

struct ps_value_count {
    uint64_t hash;
    uint64_t count : 63;  /* 0 in a free slot */
    uint64_t is_late : 1; /* it may have been forgotten before, so the count may be too low */
};

/* Starts zeroed but for slot_count_max, which is a power of two from 4096 up. */
struct ps_value_counts {
    size_t slot_count_max;
    uint64_t error; /* no count is too low by more; 0 while all is exact */

    struct ps_value_count *slots;
    size_t slot_count, used_count;
    uint8_t *registers;
};

/* Makes room for `count` more values, which is at most PS_VALUE_COUNTS_BLOCK. */
enum { PS_VALUE_COUNTS_BLOCK = 256 };
PS_MUST_CHECK int ps_value_counts_reserve(struct ps_value_counts *counts, size_t count,
                                          struct ps_error *err);

void ps_value_counts_note_distinct(struct ps_value_counts *counts, uint64_t hash);

static inline void ps_value_counts_prefetch(const struct ps_value_counts *counts, uint64_t hash)
{
    __builtin_prefetch(&counts->slots[hash & (counts->slot_count - 1)], 1);
}

/* Adds at least one occurrence, in reserved room, and returns the value's count so far. */
static inline struct ps_value_count ps_value_counts_add(struct ps_value_counts *counts,
                                                        uint64_t hash, uint64_t count)
{
    size_t mask = counts->slot_count - 1, at = hash & mask;
    while (counts->slots[at].hash != hash && counts->slots[at].count > 0)
        at = (at + 1) & mask;
    struct ps_value_count *slot = &counts->slots[at];
    if (slot->count == 0) {
        *slot = (struct ps_value_count){.hash = hash, .is_late = counts->error > 0};
        counts->used_count++;
        if (counts->registers)
            ps_value_counts_note_distinct(counts, hash);
    }
    slot->count = (slot->count + count) & INT64_MAX;
    return *slot;
}

/* Exact if `error` is 0. Else its standard error is 1.04 / sqrt(min(slot_count_max, 65536)). */
uint64_t ps_value_counts_distinct(const struct ps_value_counts *counts);

void ps_value_counts_free(struct ps_value_counts *counts);
