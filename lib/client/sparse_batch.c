#include "client/sparse_batch.h"

#include "embedding/table_entry.h"

#include <stdlib.h>

/* What a key and its sightings count for in a parcel. */
enum { KEY_FLOATS = (sizeof(uint64_t) + sizeof(uint32_t)) / sizeof(float) };

/* Keys and sightings are in the order of their servers, and the rest in the host's. */
struct ps_sparse_batch_table {
    size_t count, capacity;
    float *values, *gradient; /* the first is the start of one block with all */
    uint64_t *keys;
    uint32_t *frequencies, *places;
    uint8_t *has_row;
    size_t starts[PS_SERVERS_MAX + 1];
};

int ps_sparse_batch_open(struct ps_sparse_batch *c, const struct ps_layout *layout,
                         struct ps_error *err)
{
    *c = (struct ps_sparse_batch){layout, ps_allocate(layout->table_count, sizeof *c->lots, err)};
    if (c->lots)
        c->body = ps_allocate(layout->table_count ? PS_MESSAGE_FLOATS_MAX : 0, sizeof(float), err);
    return c->body ? 0 : -1;
}

void ps_sparse_batch_close(struct ps_sparse_batch *c)
{
    for (size_t t = 0; c->lots && t < c->layout->table_count; t++)
        free(c->lots[t].values);
    free(c->lots);
    free(c->body);
    *c = (struct ps_sparse_batch){0};
}

static int make_room(struct ps_sparse_batch_table *lot, size_t count, size_t width,
                     struct ps_error *err)
{
    if (lot->values && count <= lot->capacity)
        return 0;
    size_t capacity = ps_round_up(count + count / 4 + 1, PS_CACHE_LINE_SIZE / sizeof(float));
    free(lot->values);
    lot->values =
        ps_allocate_aligned(capacity * ((2 * width + KEY_FLOATS + 1) * sizeof(float) + 1), err);
    if (!lot->values)
        return -1;
    lot->capacity = capacity;
    lot->gradient = lot->values + capacity * width;
    lot->keys = (void *)(lot->gradient + capacity * width);
    lot->frequencies = (void *)(lot->keys + capacity);
    lot->places = lot->frequencies + capacity;
    lot->has_row = (void *)(lot->places + capacity);
    return 0;
}

static void group(struct ps_sparse_batch_table *lot, const struct ps_batch_rows *set,
                  size_t server_count)
{
    lot->count = set->count;
    if (server_count == 1 && set->count > 0) {
        memcpy(lot->keys, set->keys, set->count * sizeof *lot->keys);
        memcpy(lot->frequencies, set->frequencies, set->count * sizeof *lot->frequencies);
        for (size_t i = 0; i < set->count; i++)
            lot->places[i] = (uint32_t)i;
        lot->starts[1] = set->count;
        return;
    }
    size_t next[PS_SERVERS_MAX];
    memset(next, 0, server_count * sizeof *next);
    for (size_t i = 0; i < set->count; i++)
        next[ps_server_of(ps_key_hash(set->keys[i]), server_count)]++;
    for (size_t s = 0; s < server_count; s++) {
        lot->starts[s + 1] = lot->starts[s] + next[s];
        next[s] = lot->starts[s];
    }
    for (size_t i = 0; i < set->count; i++) {
        size_t at = next[ps_server_of(ps_key_hash(set->keys[i]), server_count)]++;
        lot->keys[at] = set->keys[i];
        lot->frequencies[at] = set->frequencies[i];
        lot->places[at] = (uint32_t)i;
    }
}

int ps_sparse_batch_load(struct ps_sparse_batch *c, struct ps_batch_rows *sets, size_t server_count,
                         struct ps_error *err)
{
    for (size_t t = 0; t < c->layout->table_count; t++) {
        struct ps_sparse_batch_table *lot = &c->lots[t];
        if (make_room(lot, sets[t].count, c->layout->tables[t].width, err) < 0)
            return -1;
        group(lot, &sets[t], server_count);
        sets[t].values = lot->values;
        sets[t].gradient = lot->gradient;
        sets[t].has_row = lot->has_row;
    }
    return 0;
}

struct ps_batch_rows ps_sparse_batch_gradient(const struct ps_sparse_batch *c, size_t table)
{
    return (struct ps_batch_rows){c->layout->tables[table].is_frozen ? 0 : c->lots[table].count,
                                  .gradient = c->lots[table].gradient};
}

bool ps_sparse_batch_is_finite(const struct ps_sparse_batch *c)
{
    for (size_t t = 0; t < c->layout->table_count; t++) {
        struct ps_batch_rows set = ps_sparse_batch_gradient(c, t);
        if (!ps_floats_are_finite(set.gradient, set.count * c->layout->tables[t].width))
            return false;
    }
    return true;
}

struct ps_key_range ps_sparse_batch_after(const struct ps_sparse_batch *c, struct ps_key_range p)
{
    for (; p.table < c->layout->table_count; p.table++, p.end = 0) {
        const struct ps_table_spec *table = &c->layout->tables[p.table];
        const size_t *starts = c->lots[p.table].starts + p.server;
        p.first = PS_MAX(p.end, starts[0]);
        p.end =
            PS_MIN(p.first + PS_MAX(PS_PIECE_FLOATS / (table->width + KEY_FLOATS), 1), starts[1]);
        if (p.first < p.end && !(p.is_gradient && table->is_frozen))
            return p;
    }
    return (struct ps_key_range){0};
}

struct ps_key_range ps_sparse_batch_first(const struct ps_sparse_batch *c, size_t server,
                                          bool is_gradient)
{
    return ps_sparse_batch_after(c, (struct ps_key_range){server, .is_gradient = is_gradient});
}

struct ps_span ps_sparse_batch_keys(const struct ps_sparse_batch *c, struct ps_key_range p)
{
    return (struct ps_span){(const uint8_t *)(c->lots[p.table].keys + p.first),
                            ps_key_range_count(p) * sizeof(uint64_t)};
}

/* How many rows from `first` on lie side by side for the host too. With one server, all do. */
static size_t run_length(const struct ps_sparse_batch_table *lot, size_t first, size_t end)
{
    if (lot->places[end - 1] - lot->places[first] == end - 1 - first)
        return end - first; /* a server's places rise */
    size_t count = 1;
    while (first + count < end && lot->places[first + count] == lot->places[first] + count)
        count++;
    return count;
}

struct ps_span ps_sparse_batch_pack(struct ps_sparse_batch *c, struct ps_key_range p,
                                    enum ps_precision precision)
{
    const struct ps_sparse_batch_table *lot = &c->lots[p.table];
    size_t width = c->layout->tables[p.table].width;
    uint8_t *out = mempcpy(c->body, lot->keys + p.first, ps_key_range_count(p) * sizeof *lot->keys);
    out =
        mempcpy(out, lot->frequencies + p.first, ps_key_range_count(p) * sizeof *lot->frequencies);
    for (size_t count; p.first < p.end; p.first += count) {
        count = run_length(lot, p.first, p.end);
        struct ps_span rows = ps_floats_pack(lot->gradient + lot->places[p.first] * width,
                                             count * width, precision, out);
        out = rows.data == out ? out + rows.size : mempcpy(out, rows.data, rows.size);
    }
    return (struct ps_span){c->body, (size_t)(out - c->body)};
}

void *ps_sparse_batch_place(const struct ps_sparse_batch *c, struct ps_key_range p, size_t size)
{
    const struct ps_sparse_batch_table *lot = &c->lots[p.table];
    size_t width = c->layout->tables[p.table].width, count = ps_key_range_count(p);
    bool is_whole = size == count * width * sizeof(float) &&
                    lot->places[p.end - 1] - lot->places[p.first] == count - 1;
    return is_whole ? lot->values + lot->places[p.first] * width : NULL;
}

bool ps_sparse_batch_unpack_for_evaluation(struct ps_sparse_batch *c, struct ps_key_range p,
                                           struct ps_span body)
{
    const struct ps_sparse_batch_table *lot = &c->lots[p.table];
    size_t count = ps_key_range_count(p);
    if (body.size < count)
        return false;
    body.size -= count;
    for (size_t i = 0; i < count; i++)
        lot->has_row[lot->places[p.first + i]] = body.data[body.size + i] != 0;
    return ps_sparse_batch_unpack(c, p, body, PS_FP32);
}

bool ps_sparse_batch_unpack(struct ps_sparse_batch *c, struct ps_key_range p, struct ps_span body,
                            enum ps_precision precision)
{
    const struct ps_sparse_batch_table *lot = &c->lots[p.table];
    size_t width = c->layout->tables[p.table].width,
           row_size = width * ps_precision_size(precision);
    if (body.size != ps_key_range_count(p) * row_size)
        return false;
    for (size_t count; p.first < p.end; p.first += count, body.data += body.size) {
        count = run_length(lot, p.first, p.end);
        body.size = count * row_size;
        ps_floats_unpack(lot->values + lot->places[p.first] * width, body, precision);
    }
    return true;
}
