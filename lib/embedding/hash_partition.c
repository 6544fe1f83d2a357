#include "embedding/hash_partition.h"

#include <stdlib.h>

/* A slab starts with the address of the previous slab, and a free block with that of the next. */
enum { SLAB_HEAD_SIZE = PS_CACHE_LINE_SIZE, SLAB_SIZE_MIN = 16 << 10, SLAB_SIZE_MAX = 8 << 20 };

/* Rows are used in no order, so all but small tables are worth huge pages. */
enum { SMALL_SLAB_SIZE_MAX = 64 << 10, HUGE_SLAB_SIZE_MIN = 2 << 20 };

/* Narrow items in big blocks would have a page for every few. */
enum { SHIFT_MAX = 4 };

enum { PHASE_COUNT = 64, PLACES_MIN = 16, VISIT_AHEAD = 12 };
#define LOAD_MAX 0.8
#define GROWTH 1.5

struct ps_chunks ps_chunks_of(size_t body_size, size_t chunk_size)
{
    struct ps_chunks chunks = {sizeof(struct ps_record) + body_size};
    while (chunks.record_size << chunks.shift < chunk_size && chunks.shift < SHIFT_MAX)
        chunks.shift++;
    return chunks;
}

static uint8_t *link_of(const uint8_t *block)
{
    uint8_t *link;
    memcpy(&link, block, sizeof link);
    return link;
}

static void link_in(uint8_t **list, uint8_t *block)
{
    memcpy(block, list, sizeof *list);
    *list = block;
}

void ps_chunks_free(struct ps_chunks *chunks)
{
    while (chunks->slab) {
        uint8_t *slab = chunks->slab;
        chunks->slab = link_of(slab);
        free(slab);
    }
}

static uint8_t *take_chunk(struct ps_chunks *c, struct ps_error *err)
{
    uint8_t *chunk = c->spare;
    if (chunk) {
        c->spare = link_of(chunk);
        return chunk;
    }
    size_t size = c->record_size << c->shift;
    if (c->slab_used_size + size > c->slab_size) {
        size_t slab_size = PS_MIN(PS_MAX(2 * c->slab_size, SLAB_SIZE_MIN), SLAB_SIZE_MAX);
        if (slab_size > SMALL_SLAB_SIZE_MAX)
            slab_size = PS_MAX(slab_size, HUGE_SLAB_SIZE_MIN);
        while (slab_size < SLAB_HEAD_SIZE + size)
            slab_size *= 2;
        uint8_t *slab = ps_allocate_block(slab_size, err);
        if (!slab)
            return NULL;
        link_in(&c->slab, slab);
        c->slab_size = slab_size;
        c->slab_used_size = SLAB_HEAD_SIZE;
    }
    c->slab_used_size += size;
    return c->slab + c->slab_used_size - size;
}

void ps_hash_partition_free(struct ps_hash_partition *s)
{
    free(s->index);
    free(s->chunks);
}

void ps_hash_partition_clear(struct ps_hash_partition *s)
{
    if (s->count > 0)
        memset(s->index, 0, s->place_count * sizeof *s->index);
    s->count = 0;
}

static void enter(struct ps_hash_partition *s, uint64_t key, uint32_t number)
{
    uint64_t hash = ps_key_hash(key);
    uint32_t place = ps_hash_partition_home(s, hash);
    while (s->index[place])
        place = ps_hash_partition_after(s, place);
    s->index[place] = (number + 1) << 8 | (uint8_t)hash;
}

static int check_count(size_t count, struct ps_error *err)
{
    if (count > PS_HASH_PARTITION_COUNT_MAX)
        return ps_fail(err,
                       "more than %d keys in one step, or in one of an embedding table's %d "
                       "partitions, are over the limit",
                       PS_HASH_PARTITION_COUNT_MAX, PS_PARTITION_COUNT);
    return 0;
}

int ps_hash_partition_reserve(struct ps_hash_partition *s, const struct ps_chunks *chunks,
                              size_t count, size_t phase, struct ps_error *err)
{
    if ((double)count <= s->place_count * LOAD_MAX)
        return 0;
    if (check_count(count, err) < 0)
        return -1;
    double places = PLACES_MIN * (1 + (GROWTH - 1) * (double)(phase % PHASE_COUNT) / PHASE_COUNT);
    while ((uint32_t)places * LOAD_MAX < (double)count)
        places *= GROWTH;
    uint32_t *index = ps_allocate((size_t)places, sizeof *index, err);
    if (!index)
        return -1;
    free(s->index);
    s->index = index;
    s->place_count = (uint32_t)places;
    for (uint32_t number = 0; number < s->count; number++) {
        __builtin_prefetch(
            ps_hash_partition_at(s, chunks, PS_MIN(number + 2 * VISIT_AHEAD, s->count - 1)));
        enter(s, ps_hash_partition_at(s, chunks, number)->key, number);
    }
    return 0;
}

struct ps_record *ps_hash_partition_append(struct ps_hash_partition *s, struct ps_chunks *chunks,
                                           uint64_t key, struct ps_error *err)
{
    if (s->count >> chunks->shift == s->chunk_count) {
        size_t capacity = s->chunk_capacity;
        if (ps_grow(&s->chunks, &capacity, (size_t)s->chunk_count + 1, sizeof *s->chunks, err) < 0)
            return NULL;
        s->chunk_capacity = (uint32_t)capacity;
        s->chunks[s->chunk_count] = take_chunk(chunks, err);
        if (!s->chunks[s->chunk_count])
            return NULL;
        s->chunk_count++;
    }
    if (check_count((size_t)s->count + 1, err) < 0)
        return NULL;
    struct ps_record *record = ps_hash_partition_at(s, chunks, s->count++);
    record->key = key;
    return record;
}

struct ps_record *ps_hash_partition_add(struct ps_hash_partition *s, struct ps_chunks *chunks,
                                        uint64_t key, struct ps_error *err)
{
    if (ps_hash_partition_reserve(s, chunks, (size_t)s->count + 1,
                                  ps_partition_of(ps_key_hash(key)), err) < 0)
        return NULL;
    struct ps_record *record = ps_hash_partition_append(s, chunks, key, err);
    if (record)
        enter(s, key, s->count - 1);
    return record;
}

static uint32_t home_of(const struct ps_hash_partition *s, const struct ps_chunks *chunks,
                        uint32_t number)
{
    return ps_hash_partition_home(s, ps_key_hash(ps_hash_partition_at(s, chunks, number)->key));
}

static uint32_t place_of(const struct ps_hash_partition *s, const struct ps_chunks *chunks,
                         uint32_t number)
{
    uint32_t place = home_of(s, chunks, number);
    while (s->index[place] >> 8 != number + 1)
        place = ps_hash_partition_after(s, place);
    return place;
}

static uint32_t distance(const struct ps_hash_partition *s, uint32_t from, uint32_t to)
{
    return to >= from ? to - from : to + s->place_count - from;
}

void ps_hash_partition_remove(struct ps_hash_partition *s, struct ps_chunks *chunks,
                              uint32_t number)
{
    /* Backward-shift deletion: later items move into the hole, so that no search stops short. */
    uint32_t hole = place_of(s, chunks, number), last = --s->count;
    for (uint32_t at = ps_hash_partition_after(s, hole); s->index[at];
         at = ps_hash_partition_after(s, at)) {
        if (distance(s, home_of(s, chunks, (s->index[at] >> 8) - 1), at) >= distance(s, hole, at)) {
            s->index[hole] = s->index[at];
            hole = at;
        }
    }
    s->index[hole] = 0;
    if (number != last) {
        s->index[place_of(s, chunks, last)] -= (last - number) << 8;
        memcpy(ps_hash_partition_at(s, chunks, number), ps_hash_partition_at(s, chunks, last),
               chunks->record_size);
    }
    if (s->count <= (s->chunk_count - 1) << chunks->shift)
        link_in(&chunks->spare, s->chunks[--s->chunk_count]);
}

void ps_hash_partition_visit(const struct ps_hash_partition *s, const struct ps_chunks *chunks,
                             uint64_t first, uint64_t last,
                             void (*visit)(void *context, const struct ps_record *record),
                             void *context)
{
    if (s->count == 0)
        return;
    uint32_t place = ps_hash_partition_home(s, first),
             home_count = ps_hash_partition_home(s, last) - place + 1;
    for (uint32_t done = 0; done < s->place_count && (done < home_count || s->index[place]);
         done++, place = ps_hash_partition_after(s, place)) {
        uint32_t ahead = s->index[PS_MIN(place + VISIT_AHEAD, s->place_count - 1)];
        if (ahead)
            __builtin_prefetch(ps_hash_partition_at(s, chunks, (ahead >> 8) - 1));
        if (!s->index[place])
            continue;
        const struct ps_record *record =
            ps_hash_partition_at(s, chunks, (s->index[place] >> 8) - 1);
        if (ps_key_hash(record->key) - first <= last - first)
            visit(context, record);
    }
}
