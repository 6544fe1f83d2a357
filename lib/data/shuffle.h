/* An external shuffle: a full shuffle of any number of records in bounded memory.
 *
 * Each record draws a key from the seed and its position, and the records are sorted by key. So the
 * order does not depend on the memory. What does not fit is spilled by its key's leading bits to
 * nameless temporary files, and each of those is sorted in the same way. */
#pragma once

#include "data/shard_concat.h"
#include "data/shard_writer.h"

PS_MUST_CHECK int ps_shuffle(struct ps_shard_concat *input, struct ps_shard_writer *writer,
                             uint64_t seed, size_t memory_size, struct ps_error *err);
