#include "data/chunk_cache.h"

#include <stdlib.h>

int ps_chunk_cache_open(struct ps_chunk_cache *cache, size_t chunk_count, struct ps_error *err)
{
    *cache = (struct ps_chunk_cache){.chunks = ps_allocate(chunk_count, sizeof(void *), err)};
    TAILQ_INIT(&cache->by_use);
    return cache->chunks ? 0 : -1;
}

static void free_chunk(struct ps_cached_chunk *chunk)
{
    if (chunk)
        ps_decoded_records_free(&chunk->block);
    free(chunk);
}

void ps_chunk_cache_close(struct ps_chunk_cache *cache)
{
    for (struct ps_cached_chunk *chunk = TAILQ_FIRST(&cache->by_use), *next; chunk; chunk = next) {
        next = TAILQ_NEXT(chunk, by_use);
        free_chunk(chunk);
    }
    free(cache->chunks);
}

const struct ps_decoded_records *ps_chunk_cache_find(struct ps_chunk_cache *cache, size_t number)
{
    struct ps_cached_chunk *chunk = cache->chunks[number];
    if (!chunk)
        return NULL;
    TAILQ_REMOVE(&cache->by_use, chunk, by_use);
    TAILQ_INSERT_TAIL(&cache->by_use, chunk, by_use);
    return &chunk->block;
}

/* Evicts until `size` bytes fit. Gives an evicted chunk whose memory is worth reusing, or NULL. */
static struct ps_cached_chunk *evict(struct ps_chunk_cache *cache, size_t size)
{
    struct ps_cached_chunk *spare = NULL, *next = TAILQ_FIRST(&cache->by_use);
    while (next && cache->size + size > cache->size_max) {
        struct ps_cached_chunk *chunk = next;
        next = TAILQ_NEXT(chunk, by_use);
        TAILQ_REMOVE(&cache->by_use, chunk, by_use);
        cache->chunks[chunk->number] = NULL;
        cache->size -= chunk->size;
        if (!spare && chunk->largest_size <= size + size / 4)
            spare = chunk;
        else
            free_chunk(chunk);
    }
    return spare;
}

const struct ps_decoded_records *ps_chunk_cache_add(struct ps_chunk_cache *cache, size_t number,
                                                    size_t plain_size,
                                                    struct ps_record_layout *layout,
                                                    struct ps_chunk_decoder *decoder,
                                                    struct ps_error *err)
{
    struct ps_cached_chunk *chunk = evict(cache, plain_size);
    if (!chunk)
        chunk = ps_allocate(1, sizeof *chunk, err);
    if (!chunk || ps_decoded_records_fill(&chunk->block, layout, decoder, err) < 0) {
        free_chunk(chunk);
        return NULL;
    }
    chunk->number = number;
    chunk->size = plain_size;
    chunk->largest_size = PS_MAX(chunk->largest_size, plain_size);
    cache->size += plain_size;
    cache->chunks[number] = chunk;
    TAILQ_INSERT_TAIL(&cache->by_use, chunk, by_use);
    return &chunk->block;
}
