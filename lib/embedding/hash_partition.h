/* The hash table for one partition of an embedding table: items of one size under 64-bit keys.
 *
 * It is our own because memory per key decides how large a table can be. Items lie side by side in
 * small blocks, which never move as the table grows. An open-addressing index of four bytes a
 * bucket finds them, and is in the order of their hashes but for collisions, so a checkpoint can
 * page through it. It belongs to one thread, but for reading. */
#pragma once

#include "embedding/entry.h"

struct __attribute__((packed, aligned(4))) ps_record {
    uint64_t key;
    uint32_t stamp;
    uint8_t body[];
};

/* Allocates the blocks of all partitions with one item size, from slabs. */
struct ps_chunks {
    size_t record_size;
    unsigned shift; /* a block holds 2^shift items */
    uint8_t *spare, *slab;
    size_t slab_size, slab_used_size;
};

/* body_size is a multiple of four. A block has at least block_size bytes, or else 16 items. */
struct ps_chunks ps_chunks_of(size_t body_size, size_t chunk_size);
void ps_chunks_free(struct ps_chunks *chunks);

/* Starts zeroed. Items are numbered from 0 to count - 1. */
struct ps_hash_partition {
    uint32_t *index; /* 0, or an item's number + 1 above eight bits of its hash */
    uint8_t **chunks;
    uint32_t count, place_count, chunk_count, chunk_capacity;
};

enum { PS_HASH_PARTITION_COUNT_MAX = (1 << 24) - 1 };
#define PS_NOT_ON_HASH_PARTITION UINT32_MAX

/* The most bytes of index for each item, except in a nearly empty partition. */
enum { PS_HASH_PARTITION_INDEX_SIZE = 8 };

/* Neither returns the blocks to their pool. */
void ps_hash_partition_free(struct ps_hash_partition *hash_partition);
void ps_hash_partition_clear(struct ps_hash_partition *hash_partition);

static inline struct ps_record *ps_hash_partition_at(const struct ps_hash_partition *hash_partition,
                                                     const struct ps_chunks *chunks,
                                                     uint32_t number)
{
    size_t within = number & ((1U << chunks->shift) - 1);
    return (void *)(hash_partition->chunks[number >> chunks->shift] + within * chunks->record_size);
}

static inline uint32_t ps_hash_partition_home(const struct ps_hash_partition *hash_partition,
                                              uint64_t hash)
{
    return (uint32_t)((hash << PS_PARTITION_BITS >> 32) * hash_partition->place_count >> 32);
}

static inline uint32_t ps_hash_partition_after(const struct ps_hash_partition *hash_partition,
                                               uint32_t place)
{
    return place + 1 == hash_partition->place_count ? 0 : place + 1;
}

/* The item's number, or PS_NOT_ON_HASH_PARTITION. Without checks_key it reads only the index, and
 * may name another key's item. */
static inline uint32_t ps_hash_partition_find(const struct ps_hash_partition *hash_partition,
                                              const struct ps_chunks *chunks, uint64_t key,
                                              uint64_t hash, bool is_sure)
{
    if (hash_partition->count == 0)
        return PS_NOT_ON_HASH_PARTITION;
    for (uint32_t place = ps_hash_partition_home(hash_partition, hash);;
         place = ps_hash_partition_after(hash_partition, place)) {
        uint32_t item = hash_partition->index[place], number = (item >> 8) - 1;
        if (item == 0 ||
            ((uint8_t)item == (uint8_t)hash &&
             (!is_sure || ps_hash_partition_at(hash_partition, chunks, number)->key == key)))
            return number;
    }
}

/* Makes the index fit count items. That must come before adding many in the order of their
 * hashes, which would otherwise crowd one end of the index. Partitions of different phases, from 0
 * to 63, grow at different counts, and so never all in one step. */
PS_MUST_CHECK int ps_hash_partition_reserve(struct ps_hash_partition *hash_partition,
                                            const struct ps_chunks *chunks, size_t count,
                                            size_t phase, struct ps_error *err);

/* Adds a key that is not there yet. The caller writes the rest of the item. */
PS_MUST_CHECK struct ps_record *ps_hash_partition_add(struct ps_hash_partition *hash_partition,
                                                      struct ps_chunks *chunks, uint64_t key,
                                                      struct ps_error *err);

/* Likewise for bulk loading, without indexing: ps_hash_partition_reserve must follow the last. */
PS_MUST_CHECK struct ps_record *ps_hash_partition_append(struct ps_hash_partition *hash_partition,
                                                         struct ps_chunks *chunks, uint64_t key,
                                                         struct ps_error *err);

/* The last item takes over the removed one's number. */
void ps_hash_partition_remove(struct ps_hash_partition *hash_partition, struct ps_chunks *chunks,
                              uint32_t number);

/* Visits the items whose hashes are from first to last, both of which lie in this partition. */
void ps_hash_partition_visit(const struct ps_hash_partition *hash_partition,
                             const struct ps_chunks *chunks, uint64_t first, uint64_t last,
                             void (*visit)(void *context, const struct ps_record *record),
                             void *context);
