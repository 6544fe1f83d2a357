#include "data/shuffle.h"

#include "base/random.h"

#include <stdlib.h>

/* An item is a record's u64 key, the u32 size of the rest, and each value as a span. */
enum { HEAD_SIZE = 12, FILE_BITS = 6, FILE_COUNT = 1 << FILE_BITS, BLOCK_SIZE = 32 << 10 };

struct sort_entry {
    uint64_t key;
    size_t offset;
};

struct shuffler {
    struct ps_shard_writer *writer;
    size_t field_count, memory_size;
    struct ps_span *values;
    struct ps_buffer held, entries; /* the items in memory, and a sort_entry for each */
    struct ps_error *err;
};

/* The items whose keys start with the same bit_count bits. */
struct key_range {
    unsigned bit_count;
    bool has_spilled;
    struct spill_file {
        struct ps_file file;
        struct ps_buffer block;
    } files[FILE_COUNT];
};

static struct ps_span item_at(const uint8_t *start)
{
    return (struct ps_span){start, HEAD_SIZE + ps_load_integer(start + 8, 4)};
}

static int write_item(struct key_range *range, struct ps_span item, struct ps_error *err)
{
    struct spill_file *out =
        &range->files[ps_load_integer(item.data, 8) << range->bit_count >> (64 - FILE_BITS)];
    if (out->block.size + item.size > BLOCK_SIZE &&
        ps_file_flush_buffer(&out->file, &out->block, 0, err) < 0)
        return -1;
    if (item.size > BLOCK_SIZE)
        return ps_file_write(&out->file, item.data, item.size, err);
    ps_put_bytes(&out->block, item.data, item.size);
    return 0;
}

static int spill(struct shuffler *s, struct key_range *range)
{
    range->has_spilled = true;
    for (size_t i = 0; i < FILE_COUNT; i++)
        range->files[i].file = PS_FILE_CLOSED;
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (ps_file_open_temporary(&range->files[i].file, s->err) < 0)
            return -1;
    for (size_t at = 0; at < s->held.size; at += item_at(s->held.data + at).size)
        if (write_item(range, item_at(s->held.data + at), s->err) < 0)
            return -1;
    s->held.size = s->entries.size = 0;
    return 0;
}

/* The sort entries count twice, as qsort copies them. One item is held whatever its size. */
static int add(struct shuffler *s, struct key_range *range, struct ps_span item)
{
    bool is_full =
        s->held.size > 0 && s->held.size + item.size + 2 * s->entries.size > s->memory_size;
    if (is_full && range->bit_count < 64 && spill(s, range) < 0)
        return -1;
    if (range->has_spilled)
        return write_item(range, item, s->err);
    ps_put_bytes(&s->entries, &(struct sort_entry){ps_load_integer(item.data, 8), s->held.size},
                 sizeof(struct sort_entry));
    ps_put_bytes(&s->held, item.data, item.size);
    return ps_buffer_check(&s->entries, s->err) < 0 ? -1 : ps_buffer_check(&s->held, s->err);
}

static int compare_entries(const void *first, const void *second)
{
    const struct sort_entry *a = first, *b = second;
    return (a->key > b->key) - (a->key < b->key);
}

static int write_held(struct shuffler *s)
{
    struct sort_entry *entries = (struct sort_entry *)s->entries.data;
    size_t count = s->entries.size / sizeof *entries;
    if (count > 0)
        qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++) {
        struct ps_cursor cursor = {item_at(s->held.data + entries[i].offset)};
        ps_get_bytes(&cursor, HEAD_SIZE);
        for (size_t f = 0; f < s->field_count; f++)
            s->values[f] = ps_get_span(&cursor);
        if (ps_shard_writer_add(s->writer, s->values, s->err) < 0)
            return -1;
    }
    s->held.size = s->entries.size = 0;
    return 0;
}

static int add_file(struct shuffler *s, struct key_range *range, struct spill_file *out)
{
    uint64_t size = (uint64_t)ps_file_size(&out->file);
    for (uint64_t offset = 0, wanted = BLOCK_SIZE; offset < size;) {
        size_t block_size = PS_MIN(wanted, size - offset), at = 0;
        out->block.size = 0;
        uint8_t *block = ps_buffer_extend(&out->block, block_size);
        if (!block || ps_file_read_at(&out->file, block, block_size, offset, s->err) < 0)
            return block ? -1 : ps_fail(s->err, "out of memory");
        for (; at + HEAD_SIZE <= block_size && at + item_at(block + at).size <= block_size;
             at += item_at(block + at).size)
            if (add(s, range, item_at(block + at)) < 0)
                return -1;
        wanted = at > 0 ? BLOCK_SIZE : item_at(block).size;
        offset += at;
    }
    return 0;
}

/* Writes the range's records if result is 0, and frees it. */
static int finish(struct shuffler *s, struct key_range *range, int result)
{
    if (!range->has_spilled)
        return result < 0 ? -1 : write_held(s);
    for (struct spill_file *out = range->files; out < range->files + FILE_COUNT; out++) {
        struct key_range inner = {range->bit_count + FILE_BITS};
        if (result == 0)
            result = ps_file_flush_buffer(&out->file, &out->block, 0, s->err);
        if (result == 0)
            result = add_file(s, &inner, out);
        ps_buffer_free(&out->block);
        ps_file_close(&out->file);
        result = finish(s, &inner, result);
    }
    return result;
}

int ps_shuffle(struct ps_shard_concat *input, struct ps_shard_writer *writer, uint64_t seed,
               size_t memory_size, struct ps_error *err)
{
    struct shuffler s = {writer, input->schema.field_count, memory_size, .err = err};
    struct key_range range = {0};
    struct ps_buffer item = {0};
    uint64_t key = ps_random_key(seed, "shuffle");
    s.values = ps_allocate(s.field_count, sizeof *s.values, err);
    int found = s.values ? ps_shard_concat_next(input, err) : -1;
    for (uint64_t number = 0; found > 0; number++) {
        item.size = 0;
        ps_put_u64(&item, ps_random_draw(key, number)); /* no two are the same */
        ps_put_u32(&item, 0);
        for (size_t f = 0; f < s.field_count; f++)
            ps_put_span(&item, input->values[f]);
        if (!item.failed)
            ps_store_integer(item.data + 8, item.size - HEAD_SIZE, 4);
        bool is_added =
            ps_buffer_check(&item, err) == 0 && add(&s, &range, ps_buffer_span(&item)) == 0;
        found = is_added ? ps_shard_concat_next(input, err) : -1;
    }
    ps_buffer_free(&item);
    int result = finish(&s, &range, found);
    ps_buffer_free(&s.held);
    ps_buffer_free(&s.entries);
    free(s.values);
    return result;
}
