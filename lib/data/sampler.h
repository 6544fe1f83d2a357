/* The shuffling sampler: which records make each batch of each epoch. That follows from the seed
 * and the catalog alone, so any worker can compute any batch.
 *
 * An epoch shuffles the chunks and cuts that sequence into stripes. Batch b belongs to lane
 * b % lane_count, and the lanes take the stripes in turn, so a worker that keeps its lane decodes
 * only one stripe's chunks. A stripe is cut into windows, and within a window the records are
 * shuffled. Data that fits one window has one stripe, and so a full shuffle. In more data, every
 * stretch of the sequence draws evenly from all over the data, so that each window has its share of
 * each class though the classes come sorted.
 *
 * A stream keeps its own order, and each of its batches is listed whole. A sampler belongs to one
 * thread. */
#pragma once

#include "data/shard_catalog.h"

#define PS_WINDOW_SIZE ((size_t)32 << 20)

struct ps_sampler_config {
    uint64_t seed;
    size_t batch_size, lane_count;
    size_t window_size; /* in bytes of records */
};

struct ps_sampler;

/* The catalog is borrowed. */
PS_MUST_CHECK struct ps_sampler *ps_sampler_new(const struct ps_catalog *catalog,
                                                struct ps_sampler_config config,
                                                struct ps_error *err);
void ps_sampler_free(struct ps_sampler *sampler);

/* Lists the records of an epoch's batch, and each one's random key for augmentation and dropout.
 * Returns their count, which is below the batch size only for the epoch's last batch. */
size_t ps_sampler_batch(struct ps_sampler *sampler, uint64_t epoch, uint64_t batch,
                        uint64_t *records, uint64_t *keys);

/* The cache size that the loader needs for the windows of the stripes in use in this epoch. */
size_t ps_sampler_working_size(const struct ps_sampler *sampler);
