#include "data/value_counts.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_SLOT_COUNT = 4 * PS_VALUE_COUNTS_BLOCK, REGISTERS_MAX = 1 << 16 };

static size_t register_count(const struct ps_value_counts *c)
{
    return PS_MIN(c->slot_count_max, REGISTERS_MAX);
}

void ps_value_counts_note_distinct(struct ps_value_counts *c, uint64_t hash)
{
    size_t count = register_count(c);
    uint8_t rank = (uint8_t)(__builtin_clzll(hash | count) + 1),
            *at = &c->registers[hash & (count - 1)];
    *at = PS_MAX(*at, rank);
}

static void place(struct ps_value_count *slots, size_t slot_count, struct ps_value_count value)
{
    size_t at = value.hash & (slot_count - 1);
    while (slots[at].count > 0)
        at = (at + 1) & (slot_count - 1);
    slots[at] = value;
}

static int grow(struct ps_value_counts *c, struct ps_error *err)
{
    size_t slot_count = PS_MIN(PS_MAX(4 * c->slot_count, FIRST_SLOT_COUNT), c->slot_count_max);
    struct ps_value_count *slots = ps_allocate_aligned(slot_count * sizeof *slots, err);
    if (!slots)
        return -1;
    for (size_t i = 0; i < c->slot_count; i++)
        if (c->slots[i].count > 0)
            place(slots, slot_count, c->slots[i]);
    free(c->slots);
    c->slots = slots;
    c->slot_count = slot_count;
    return 0;
}

/* The lowest 2^k - 1 that at least half of the counts do not exceed. */
static uint64_t find_threshold(const struct ps_value_counts *c)
{
    size_t by_bit_count[64] = {0}, bit_count = 0;
    for (size_t i = 0; i < c->slot_count; i++)
        by_bit_count[63 - __builtin_clzll(2 * (uint64_t)c->slots[i].count + 1)]++;
    for (size_t count = 0; 2 * count < c->used_count;)
        count += by_bit_count[++bit_count];
    return ((uint64_t)1 << bit_count) - 1;
}

/* Starting after a free slot, each value that stays can only move back, to a slot already visited.
 */
static void forget_rare(struct ps_value_counts *c)
{
    uint64_t threshold = find_threshold(c);
    size_t start = 0;
    while (c->slots[start].count > 0)
        start++;
    c->used_count = 0;
    for (size_t i = 1; i < c->slot_count; i++) {
        struct ps_value_count *slot = &c->slots[(start + i) & (c->slot_count - 1)], value = *slot;
        *slot = (struct ps_value_count){0};
        if (value.count > threshold) {
            place(c->slots, c->slot_count, value);
            c->used_count++;
        }
    }
    c->error += threshold;
}

int ps_value_counts_reserve(struct ps_value_counts *c, size_t count, struct ps_error *err)
{
    if (c->slot_count < c->slot_count_max)
        return c->used_count + count > c->slot_count / 2 ? grow(c, err) : 0;
    if (c->used_count + count <= c->slot_count / 4 * 3)
        return 0;
    if (!c->registers) {
        c->registers = ps_allocate(register_count(c), 1, err);
        if (!c->registers)
            return -1;
        for (size_t i = 0; i < c->slot_count; i++)
            if (c->slots[i].count > 0)
                ps_value_counts_note_distinct(c, c->slots[i].hash);
    }
    forget_rare(c);
    return 0;
}

/* What the empty registers add to the harmonic sum, in the estimator of Ertl (2017), which needs no
 * table of biases. x is their share, and is below 1. */
static double sigma(double x)
{
    double sum = x;
    for (int k = 0; k < 40; k++) {
        x *= x;
        sum += ldexp(x, k);
    }
    return sum;
}

uint64_t ps_value_counts_distinct(const struct ps_value_counts *c)
{
    if (!c->registers)
        return c->used_count;
    double count = (double)register_count(c), sum = 0, empty_count = 0;
    for (size_t i = 0; i < register_count(c); i++) {
        empty_count += c->registers[i] == 0;
        sum += c->registers[i] ? ldexp(1, -c->registers[i]) : 0;
    }
    return (uint64_t)round(count * count /
                           (2 * log(2) * (sum + count * sigma(empty_count / count))));
}

void ps_value_counts_free(struct ps_value_counts *c)
{
    free(c->slots);
    free(c->registers);
}
