/* The loader's decoded chunks, of which the least recently used are evicted.
 *
 * A chunk counts with its plain size, by which the sampler cuts its windows, whatever its rows
 * take. A cache belongs to one thread. */
#pragma once

#include "data/record_layout.h"

#include <sys/queue.h>

struct ps_cached_chunk {
    struct ps_decoded_records block;
    TAILQ_ENTRY(ps_cached_chunk) by_use;
    size_t number, size;
    size_t largest_size; /* of the chunks that the block has held */
};

struct ps_chunk_cache {
    size_t size, size_max;           /* one chunk is kept even if it is larger */
    struct ps_cached_chunk **chunks; /* by number */
    TAILQ_HEAD(, ps_cached_chunk) by_use;
};

/* The cache must not move, and must be closed even after a failure. */
PS_MUST_CHECK int ps_chunk_cache_open(struct ps_chunk_cache *cache, size_t chunk_count,
                                      struct ps_error *err);
void ps_chunk_cache_close(struct ps_chunk_cache *cache);

/* The chunk's rows, or NULL. They are valid until the next chunk is added. */
const struct ps_decoded_records *ps_chunk_cache_find(struct ps_chunk_cache *cache, size_t number);

/* Evicts until the chunk fits, and decodes it. The decoder must have started on that chunk. */
PS_MUST_CHECK const struct ps_decoded_records *ps_chunk_cache_add(struct ps_chunk_cache *cache,
                                                                  size_t number, size_t plain_size,
                                                                  struct ps_record_layout *layout,
                                                                  struct ps_chunk_decoder *decoder,
                                                                  struct ps_error *err);
