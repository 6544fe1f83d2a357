#include "data/shuffle.h"

#include "base/random.h"

#include <stdlib.h>

/* An item is a record's u64 key, the u32 size of the rest, and each value as a span. */
enum { HEAD_SIZE = 12, PILE_BITS = 6, PILE_COUNT = 1 << PILE_BITS, BLOCK_SIZE = 32 << 10 };

struct place {
    uint64_t key;
    size_t offset;
};

struct shuffler {
    struct ps_shard_writer *writer;
    size_t field_count, memory_size;
    struct ps_span *values;
    struct ps_buffer held, places; /* the items in memory, and a sort_entry for each */
    struct ps_error *err;
};

/* The items whose keys start with the same bit_count bits. */
struct heap {
    unsigned bit_count;
    bool has_spilled;
    struct pile {
        struct ps_file file;
        struct ps_buffer block;
    } piles[PILE_COUNT];
};

static struct ps_span parcel_at(const uint8_t *start)
{
    return (struct ps_span){start, HEAD_SIZE + ps_load_integer(start + 8, 4)};
}

static int deal(struct heap *heap, struct ps_span parcel, struct ps_error *err)
{
    struct pile *pile =
        &heap->piles[ps_load_integer(parcel.data, 8) << heap->bit_count >> (64 - PILE_BITS)];
    if (pile->block.size + parcel.size > BLOCK_SIZE &&
        ps_file_drain(&pile->file, &pile->block, 0, err) < 0)
        return -1;
    if (parcel.size > BLOCK_SIZE)
        return ps_file_write(&pile->file, parcel.data, parcel.size, err);
    ps_put_bytes(&pile->block, parcel.data, parcel.size);
    return 0;
}

static int spill(struct shuffler *s, struct heap *heap)
{
    heap->has_spilled = true;
    for (size_t i = 0; i < PILE_COUNT; i++)
        heap->piles[i].file = PS_FILE_CLOSED;
    for (size_t i = 0; i < PILE_COUNT; i++)
        if (ps_file_open_scratch(&heap->piles[i].file, s->err) < 0)
            return -1;
    for (size_t at = 0; at < s->held.size; at += parcel_at(s->held.data + at).size)
        if (deal(heap, parcel_at(s->held.data + at), s->err) < 0)
            return -1;
    s->held.size = s->places.size = 0;
    return 0;
}

/* The sort entries count twice, as qsort copies them. One item is held whatever its size. */
static int add(struct shuffler *s, struct heap *heap, struct ps_span parcel)
{
    bool is_full =
        s->held.size > 0 && s->held.size + parcel.size + 2 * s->places.size > s->memory_size;
    if (is_full && heap->bit_count < 64 && spill(s, heap) < 0)
        return -1;
    if (heap->has_spilled)
        return deal(heap, parcel, s->err);
    ps_put_bytes(&s->places, &(struct place){ps_load_integer(parcel.data, 8), s->held.size},
                 sizeof(struct place));
    ps_put_bytes(&s->held, parcel.data, parcel.size);
    return ps_buffer_check(&s->places, s->err) < 0 ? -1 : ps_buffer_check(&s->held, s->err);
}

static int compare_places(const void *first, const void *second)
{
    const struct place *a = first, *b = second;
    return (a->key > b->key) - (a->key < b->key);
}

static int write_held(struct shuffler *s)
{
    struct place *places = (struct place *)s->places.data;
    size_t count = s->places.size / sizeof *places;
    if (count > 0)
        qsort(places, count, sizeof *places, compare_places);
    for (size_t i = 0; i < count; i++) {
        struct ps_cursor cursor = {parcel_at(s->held.data + places[i].offset)};
        ps_get_bytes(&cursor, HEAD_SIZE);
        for (size_t f = 0; f < s->field_count; f++)
            s->values[f] = ps_get_span(&cursor);
        if (ps_shard_writer_add(s->writer, s->values, s->err) < 0)
            return -1;
    }
    s->held.size = s->places.size = 0;
    return 0;
}

static int add_pile(struct shuffler *s, struct heap *heap, struct pile *pile)
{
    uint64_t size = (uint64_t)ps_file_size(&pile->file);
    for (uint64_t offset = 0, wanted = BLOCK_SIZE; offset < size;) {
        size_t block_size = PS_MIN(wanted, size - offset), at = 0;
        pile->block.size = 0;
        uint8_t *block = ps_buffer_extend(&pile->block, block_size);
        if (!block || ps_file_read_at(&pile->file, block, block_size, offset, s->err) < 0)
            return block ? -1 : ps_fail(s->err, "out of memory");
        for (; at + HEAD_SIZE <= block_size && at + parcel_at(block + at).size <= block_size;
             at += parcel_at(block + at).size)
            if (add(s, heap, parcel_at(block + at)) < 0)
                return -1;
        wanted = at > 0 ? BLOCK_SIZE : parcel_at(block).size;
        offset += at;
    }
    return 0;
}

/* Writes the range's records if result is 0, and frees it. */
static int finish(struct shuffler *s, struct heap *heap, int result)
{
    if (!heap->has_spilled)
        return result < 0 ? -1 : write_held(s);
    for (struct pile *pile = heap->piles; pile < heap->piles + PILE_COUNT; pile++) {
        struct heap inner = {heap->bit_count + PILE_BITS};
        if (result == 0)
            result = ps_file_drain(&pile->file, &pile->block, 0, s->err);
        if (result == 0)
            result = add_pile(s, &inner, pile);
        ps_buffer_free(&pile->block);
        ps_file_close(&pile->file);
        result = finish(s, &inner, result);
    }
    return result;
}

int ps_shuffle(struct ps_shard_concat *sequence, struct ps_shard_writer *writer, uint64_t seed,
               size_t memory_size, struct ps_error *err)
{
    struct shuffler s = {writer, sequence->schema.field_count, memory_size, .err = err};
    struct heap heap = {0};
    struct ps_buffer parcel = {0};
    uint64_t key = ps_random_key(seed, "shuffle");
    s.values = ps_allocate(s.field_count, sizeof *s.values, err);
    int found = s.values ? ps_shard_concat_next(sequence, err) : -1;
    for (uint64_t number = 0; found > 0; number++) {
        parcel.size = 0;
        ps_put_u64(&parcel, ps_random_draw(key, number)); /* no two are the same */
        ps_put_u32(&parcel, 0);
        for (size_t f = 0; f < s.field_count; f++)
            ps_put_span(&parcel, sequence->values[f]);
        if (!parcel.failed)
            ps_store_integer(parcel.data + 8, parcel.size - HEAD_SIZE, 4);
        bool is_added =
            ps_buffer_check(&parcel, err) == 0 && add(&s, &heap, ps_buffer_span(&parcel)) == 0;
        found = is_added ? ps_shard_concat_next(sequence, err) : -1;
    }
    ps_buffer_free(&parcel);
    int result = finish(&s, &heap, found);
    ps_buffer_free(&s.held);
    ps_buffer_free(&s.places);
    free(s.values);
    return result;
}
