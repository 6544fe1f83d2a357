/* The entries of an embedding table, in the form that servers and checkpoints share.
 *
 * Keys are placed and ordered by their hash, which is one to one. The hash's top bits give one of
 * 1024 partitions, and each server holds a range of partitions, so a checkpoint restores onto any
 * number of servers. All are plain values. */
#pragma once

#include "base/bytes.h"
#include "base/random.h"

enum { PS_PARTITION_BITS = 10, PS_PARTITION_COUNT = 1 << PS_PARTITION_BITS };

/* An entry stores its last-used step in 32 bits. */
#define PS_LAST_USED_MAX (UINT32_MAX - 1)

static inline uint64_t ps_key_hash(uint64_t key)
{
    return ps_random_draw(key, 0);
}

static inline size_t ps_partition_of(uint64_t hash)
{
    return hash >> (64 - PS_PARTITION_BITS);
}

static inline size_t ps_server_of(uint64_t hash, size_t server_count)
{
    return ps_partition_of(hash) * server_count >> PS_PARTITION_BITS;
}

static inline size_t ps_first_partition(size_t server, size_t server_count)
{
    return ps_divide_up(server << PS_PARTITION_BITS, server_count);
}

/* Lazy weight decay: the product of all steps' decay factors, as fraction / 2^halvings. A row
 * stores the product at its last write, so the next read can apply the steps that the row missed.
 */
struct ps_decay {
    double fraction;
    uint32_t halvings; /* it may wrap around */
};

#define PS_NO_DECAY ((struct ps_decay){1, 0})

void ps_decay_advance(struct ps_decay *decay, double factor);

/* A row's bytes are its struct ps_decay in 8 bytes if it decays, then `width` weights, then the
 * optimizer state: state_count vectors of `width` floats, and scalar_count floats. */
struct ps_row_layout {
    size_t width, state_count;
    bool decays;
    uint8_t scalar_count;
};

static inline size_t ps_row_state_size(struct ps_row_layout form)
{
    return (form.state_count * form.width + form.scalar_count) * sizeof(float);
}

size_t ps_row_size(struct ps_row_layout form);

static inline size_t ps_row_floats_offset(struct ps_row_layout form)
{
    return form.decays ? sizeof(float) + sizeof(uint32_t) : 0;
}

/* Writes the row's weights with the decay up to `now` applied. out may be the weights' own place.
 */
void ps_row_read(struct ps_row_layout form, const uint8_t *row, struct ps_decay now, float *out);

/* Records that the row's weights include the decay up to `now`. */
void ps_row_note_decay(struct ps_row_layout form, uint8_t *row, struct ps_decay now);

/* Entries are evicted in this order: the least recently used first, and then by key. */
struct ps_lru_key {
    uint32_t last_used;
    uint64_t key;
};

static inline bool ps_lru_key_is_below(struct ps_lru_key age, struct ps_lru_key watermark)
{
    return age.last_used != watermark.last_used ? age.last_used < watermark.last_used
                                                : age.key < watermark.key;
}

/* All that a checkpoint stores of a table besides its entries. */
struct ps_table_state {
    struct ps_decay decay;
    struct ps_lru_key
        watermarks[PS_PARTITION_COUNT]; /* by partition: every entry below has been evicted */
};

/* Raises each eviction watermark to that of the other state. */
void ps_table_state_raise(struct ps_table_state *state, const struct ps_table_state *other);

void ps_table_state_put(struct ps_buffer *buffer, const struct ps_table_state *state);
void ps_table_state_get(struct ps_cursor *cursor, struct ps_table_state *state);

/* A key with its row, or a candidate: a key with its frequency, which waits for admission. It owns
 * nothing. */
struct ps_table_entry {
    uint64_t key;
    uint32_t last_used; /* the global step, plus the table's prior_global_steps */
    uint32_t frequency; /* 0 if it has a row */
    const uint8_t *row;
};

enum { PS_ENTRY_HEAD_SIZE = 16 };

/* Entries are sent and stored in pages of about this size. An entry is a multiple of four bytes. */
#define PS_PAGE_SIZE ((size_t)1 << 20)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "entries are stored as they lie");

/* Both are inline, as a narrow table's save or load does little else. */
static inline void ps_table_entry_put(struct ps_buffer *page, const struct ps_table_entry *entry,
                                      size_t row_size)
{
    size_t size = PS_ENTRY_HEAD_SIZE + (entry->frequency ? 0 : row_size);
    if (page->data && size <= page->capacity - page->size)
        page->size += size;
    else if (!ps_buffer_extend(page, size))
        return;
    uint8_t *room = page->data + page->size - size;
    memcpy(room, &entry->key, 8);
    memcpy(room + 8, &entry->last_used, 4);
    memcpy(room + 12, &entry->frequency, 4);
    if (size > PS_ENTRY_HEAD_SIZE)
        memcpy(room + PS_ENTRY_HEAD_SIZE, entry->row, row_size);
}

static inline void ps_table_entry_get(struct ps_cursor *page, struct ps_table_entry *entry,
                                      size_t row_size)
{
    const uint8_t *head = page->rest.data;
    size_t size = PS_ENTRY_HEAD_SIZE;
    if (page->rest.size >= size) {
        memcpy(&entry->key, head, 8);
        memcpy(&entry->last_used, head + 8, 4);
        memcpy(&entry->frequency, head + 12, 4);
        entry->row = entry->frequency ? NULL : head + PS_ENTRY_HEAD_SIZE;
        size += entry->frequency ? 0 : row_size;
    }
    if (page->failed || page->rest.size < size) {
        *page = (struct ps_cursor){.failed = true};
        *entry = (struct ps_table_entry){0};
        return;
    }
    page->rest = (struct ps_span){head + size, page->rest.size - size};
}

/* An iterator over all tables in turn, and over each table's entries by rising hash. */
struct ps_entry_stream {
    void *context;
    int (*begin)(void *context, size_t table, struct ps_table_state *state, struct ps_error *err);
    /* Returns 1 with an entry that is valid until the next call, 0 after the table's last, or -1.
     */
    int (*next)(void *context, struct ps_table_entry *entry, struct ps_error *err);
};
