/* Which records make each batch of each epoch. It follows from the seed and the catalog alone.
 *
 * An epoch shuffles the chunks and cuts that row into lanes. The slots of a step take their batches
 * from the lanes in turn, so a worker that keeps its slot decodes only one lane's chunks. A lane is
 * cut into windows, and within a window the records are shuffled. Data that fits one window has one
 * lane, and so a full shuffle. In more data, every stretch of the row draws evenly from all over
 * the data, so that each window has its share of each class though the classes come sorted.
 *
 * A stream keeps its own order, and every batch of it is listed whole. */
#pragma once

#include "data/catalog.h"

#define PS_WINDOW_SIZE ((size_t)32 << 20)

struct ps_sampler_rules {
    uint64_t seed;
    size_t batch_size, slot_count;
    size_t window_size; /* in bytes of records */
};

struct ps_sampler;

/* The catalog is borrowed. */
PS_MUST_CHECK struct ps_sampler *ps_sampler_new(const struct ps_catalog *catalog,
                                                struct ps_sampler_rules rules,
                                                struct ps_error *err);
void ps_sampler_free(struct ps_sampler *order);

/* Lists the records of an epoch's batch, and each one's random stream. Returns their count, which
 * is below the batch size for the epoch's last batch only. */
size_t ps_sampler_batch(struct ps_sampler *order, uint64_t epoch, uint64_t batch, uint64_t *records,
                        uint64_t *keys);

/* The bytes of decoded chunks that hold the windows of the lanes asked for in this epoch. */
size_t ps_sampler_working_size(const struct ps_sampler *order);
