#include "client/sparse_batch.h"

#include "embedding/table_entry.h"

#include <stdlib.h>

/* What a key and its frequency add to a message, in floats. */
enum { KEY_FLOATS = (sizeof(uint64_t) + sizeof(uint32_t)) / sizeof(float) };

/* keys and frequencies are grouped by server, and `indices` maps them to the model's order, in
 * which the other arrays are. */
struct ps_sparse_batch_table {
    size_t count, capacity;
    float *values, *gradient; /* `values` starts the one allocation that holds all arrays */
    uint64_t *keys;
    uint32_t *frequencies, *indices;
    uint8_t *has_row;
    size_t starts[PS_SERVERS_MAX + 1];
};

int ps_sparse_batch_open(struct ps_sparse_batch *b, const struct ps_layout *layout,
                         struct ps_error *err)
{
    b->layout = layout;
    b->tables = ps_allocate(layout->table_count, sizeof *b->tables, err);
    b->body = ps_allocate(layout->table_count ? PS_MESSAGE_FLOATS_MAX : 0, sizeof(float), err);
    return b->tables && b->body ? 0 : -1;
}

void ps_sparse_batch_close(struct ps_sparse_batch *b)
{
    for (size_t t = 0; b->tables && t < b->layout->table_count; t++)
        free(b->tables[t].values);
    free(b->tables);
    free(b->body);
    *b = (struct ps_sparse_batch){0};
}

static int reserve(struct ps_sparse_batch_table *rows, size_t count, size_t width,
                   struct ps_error *err)
{
    if (rows->values && count <= rows->capacity)
        return 0;
    size_t capacity = ps_round_up(count + count / 4 + 1, PS_CACHE_LINE_SIZE / sizeof(float));
    free(rows->values);
    rows->values =
        ps_allocate_aligned(capacity * ((2 * width + KEY_FLOATS + 1) * sizeof(float) + 1), err);
    if (!rows->values)
        return -1;
    rows->capacity = capacity;
    rows->gradient = rows->values + capacity * width;
    rows->keys = (void *)(rows->gradient + capacity * width);
    rows->frequencies = (void *)(rows->keys + capacity);
    rows->indices = rows->frequencies + capacity;
    rows->has_row = (void *)(rows->indices + capacity);
    return 0;
}

static void group_by_server(struct ps_sparse_batch_table *rows, const struct ps_batch_rows *set,
                            size_t server_count)
{
    rows->count = set->count;
    if (server_count == 1 && set->count > 0) {
        memcpy(rows->keys, set->keys, set->count * sizeof *rows->keys);
        memcpy(rows->frequencies, set->frequencies, set->count * sizeof *rows->frequencies);
        for (size_t i = 0; i < set->count; i++)
            rows->indices[i] = (uint32_t)i;
        rows->starts[1] = set->count;
        return;
    }
    size_t next[PS_SERVERS_MAX];
    memset(next, 0, server_count * sizeof *next);
    for (size_t i = 0; i < set->count; i++)
        next[ps_server_of(ps_key_hash(set->keys[i]), server_count)]++;
    for (size_t s = 0; s < server_count; s++) {
        rows->starts[s + 1] = rows->starts[s] + next[s];
        next[s] = rows->starts[s];
    }
    for (size_t i = 0; i < set->count; i++) {
        size_t at = next[ps_server_of(ps_key_hash(set->keys[i]), server_count)]++;
        rows->keys[at] = set->keys[i];
        rows->frequencies[at] = set->frequencies[i];
        rows->indices[at] = (uint32_t)i;
    }
}

int ps_sparse_batch_load(struct ps_sparse_batch *b, struct ps_batch_rows *sets, size_t server_count,
                         struct ps_error *err)
{
    for (size_t t = 0; t < b->layout->table_count; t++) {
        struct ps_sparse_batch_table *rows = &b->tables[t];
        if (reserve(rows, sets[t].count, b->layout->tables[t].width, err) < 0)
            return -1;
        group_by_server(rows, &sets[t], server_count);
        sets[t].values = rows->values;
        sets[t].gradient = rows->gradient;
        sets[t].has_row = rows->has_row;
    }
    return 0;
}

struct ps_batch_rows ps_sparse_batch_gradient(const struct ps_sparse_batch *b, size_t table)
{
    return (struct ps_batch_rows){b->layout->tables[table].is_frozen ? 0 : b->tables[table].count,
                                  .gradient = b->tables[table].gradient};
}

bool ps_sparse_batch_is_finite(const struct ps_sparse_batch *b)
{
    for (size_t t = 0; t < b->layout->table_count; t++) {
        struct ps_batch_rows set = ps_sparse_batch_gradient(b, t);
        if (!ps_floats_are_finite(set.gradient, set.count * b->layout->tables[t].width))
            return false;
    }
    return true;
}

struct ps_key_range ps_sparse_batch_after(const struct ps_sparse_batch *b,
                                          struct ps_key_range range)
{
    for (; range.table < b->layout->table_count; range.table++, range.end = 0) {
        const struct ps_table_spec *table = &b->layout->tables[range.table];
        const size_t *starts = b->tables[range.table].starts + range.server;
        range.first = PS_MAX(range.end, starts[0]);
        size_t count_max = PS_MAX(PS_PIECE_FLOATS / (table->width + KEY_FLOATS), 1);
        range.end = PS_MIN(range.first + count_max, starts[1]);
        if (range.first < range.end && !(range.is_gradient && table->is_frozen))
            return range;
    }
    return (struct ps_key_range){0};
}

struct ps_key_range ps_sparse_batch_first(const struct ps_sparse_batch *b, size_t server,
                                          bool is_gradient)
{
    return ps_sparse_batch_after(b, (struct ps_key_range){server, .is_gradient = is_gradient});
}

struct ps_span ps_sparse_batch_keys(const struct ps_sparse_batch *b, struct ps_key_range range)
{
    return (struct ps_span){(const uint8_t *)(b->tables[range.table].keys + range.first),
                            ps_key_range_count(range) * sizeof(uint64_t)};
}

/* How many rows from `first` on are contiguous in the model's order too. With one server, all are.
 */
static size_t run_length(const struct ps_sparse_batch_table *rows, size_t first, size_t end)
{
    if (rows->indices[end - 1] - rows->indices[first] == end - 1 - first)
        return end - first; /* one server's indices rise */
    size_t count = 1;
    while (first + count < end && rows->indices[first + count] == rows->indices[first] + count)
        count++;
    return count;
}

struct ps_span ps_sparse_batch_pack(struct ps_sparse_batch *b, struct ps_key_range range,
                                    enum ps_precision precision)
{
    const struct ps_sparse_batch_table *rows = &b->tables[range.table];
    size_t width = b->layout->tables[range.table].width;
    size_t key_count = ps_key_range_count(range);
    uint8_t *out = mempcpy(b->body, rows->keys + range.first, key_count * sizeof *rows->keys);
    out = mempcpy(out, rows->frequencies + range.first, key_count * sizeof *rows->frequencies);
    for (size_t count; range.first < range.end; range.first += count) {
        count = run_length(rows, range.first, range.end);
        struct ps_span packed = ps_floats_pack(rows->gradient + rows->indices[range.first] * width,
                                               count * width, precision, out);
        out = packed.data == out ? out + packed.size : mempcpy(out, packed.data, packed.size);
    }
    return (struct ps_span){b->body, (size_t)(out - b->body)};
}

void *ps_sparse_batch_body_target(const struct ps_sparse_batch *b, struct ps_key_range range,
                                  size_t size)
{
    const struct ps_sparse_batch_table *rows = &b->tables[range.table];
    size_t width = b->layout->tables[range.table].width, count = ps_key_range_count(range);
    bool is_contiguous = size == count * width * sizeof(float) &&
                         rows->indices[range.end - 1] - rows->indices[range.first] == count - 1;
    return is_contiguous ? rows->values + rows->indices[range.first] * width : NULL;
}

bool ps_sparse_batch_unpack(struct ps_sparse_batch *b, struct ps_key_range range,
                            const struct ps_msg_lookup *request, struct ps_span body)
{
    const struct ps_sparse_batch_table *rows = &b->tables[range.table];
    enum ps_precision precision = request->is_training ? request->precision : PS_FP32;
    size_t width = b->layout->tables[range.table].width, key_count = ps_key_range_count(range);
    size_t row_size = width * ps_precision_size(precision);
    size_t has_row_count = request->is_training ? 0 : key_count;
    if (body.size != key_count * row_size + has_row_count)
        return false;
    for (size_t i = 0; i < has_row_count; i++)
        rows->has_row[rows->indices[range.first + i]] = body.data[key_count * row_size + i] != 0;
    for (size_t count; range.first < range.end; range.first += count, body.data += body.size) {
        count = run_length(rows, range.first, range.end);
        body.size = count * row_size;
        ps_floats_unpack(rows->values + rows->indices[range.first] * width, body, precision);
    }
    return true;
}
