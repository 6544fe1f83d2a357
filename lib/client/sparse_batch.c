#include "client/sparse_batch.h"

#include "embedding/row_copy.h"
#include "embedding/table_entry.h"
#include "proto/table_list.h"

#include <stdlib.h>

/* What a key and its frequency add to a message, in floats. */
enum { KEY_FLOATS = (sizeof(uint64_t) + sizeof(uint32_t)) / sizeof(float) };

/* The rows are in the model's order. Only a leader has keys and frequencies: they are grouped by
 * server, and `indices` maps them to the model's order. */
struct ps_sparse_batch_table {
    size_t count, capacity;
    float *values, *gradient; /* `values` starts the one allocation that holds all arrays */
    uint64_t *keys;
    uint32_t *frequencies, *indices;
    uint8_t *has_row;
    size_t starts[PS_SERVERS_MAX + 1];
    bool is_follower;
    uint64_t followers;
    size_t width, table_count; /* with the followers */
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

/* Makes the table follow an earlier one with the same keys, if their messages have room for it. */
static bool find_leader(struct ps_sparse_batch *b, const struct ps_batch_rows *sets, size_t table)
{
    const struct ps_table_spec *specs = b->layout->tables;
    for (size_t t = table - PS_MIN(table, PS_FOLLOWERS_MAX); t < table; t++) {
        struct ps_sparse_batch_table *leader = &b->tables[t];
        if (leader->is_follower || sets[t].keys != sets[table].keys ||
            sets[t].count != sets[table].count || specs[t].is_frozen != specs[table].is_frozen ||
            leader->width + specs[table].width > PS_TABLE_WIDTH_MAX)
            continue;
        leader->followers |= ps_follower_bit(t, table);
        leader->width += specs[table].width;
        leader->table_count++;
        return true;
    }
    return false;
}

int ps_sparse_batch_load(struct ps_sparse_batch *b, struct ps_batch_rows *sets, size_t server_count,
                         struct ps_error *err)
{
    for (size_t t = 0; t < b->layout->table_count; t++) {
        struct ps_sparse_batch_table *rows = &b->tables[t];
        rows->width = b->layout->tables[t].width;
        if (reserve(rows, sets[t].count, rows->width, err) < 0)
            return -1;
        rows->count = sets[t].count;
        rows->followers = 0;
        rows->table_count = 1;
        rows->is_follower = rows->count > 0 && find_leader(b, sets, t);
        if (!rows->is_follower)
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
        const struct ps_sparse_batch_table *rows = &b->tables[range.table];
        if (rows->is_follower || (range.is_gradient && b->layout->tables[range.table].is_frozen))
            continue;
        /* An evaluation's reply has a byte for each table and key. */
        size_t key_floats = rows->width + KEY_FLOATS + rows->table_count / sizeof(float);
        const size_t *starts = rows->starts + range.server;
        range.first = PS_MAX(range.end, starts[0]);
        range.end = PS_MIN(range.first + PS_MAX(PS_PIECE_FLOATS / key_floats, 1), starts[1]);
        range.followers = rows->followers;
        if (range.first < range.end)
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

/* One server's indices rise, so this tells whether the range's rows are contiguous in the model's
 * order too. With one server they always are. */
static bool is_contiguous(const uint32_t *indices, size_t count)
{
    return indices[count - 1] - indices[0] == count - 1;
}

static uint8_t *pack_rows(uint8_t *out, const float *rows, const uint32_t *indices, size_t count,
                          size_t width, enum ps_precision precision)
{
    if (is_contiguous(indices, count)) { /* they are one long row */
        struct ps_span all =
            ps_floats_pack(rows + indices[0] * width, count * width, precision, out);
        return all.data == out ? out + all.size : mempcpy(out, all.data, all.size);
    }
    for (size_t i = 0; i < count; i++, out += width * ps_precision_size(precision)) {
        if (precision == PS_FP32)
            ps_row_copy((void *)out, rows + indices[i] * width, width);
        else
            ps_floats_to_bf16(out, rows + indices[i] * width, width);
    }
    return out;
}

static const uint8_t *unpack_rows(float *rows, const uint8_t *in, const uint32_t *indices,
                                  size_t count, size_t width, enum ps_precision precision)
{
    size_t row_size = width * ps_precision_size(precision);
    if (is_contiguous(indices, count)) {
        ps_floats_unpack(rows + indices[0] * width, (struct ps_span){in, count * row_size},
                         precision);
        return in + count * row_size;
    }
    for (size_t i = 0; i < count; i++, in += row_size) {
        if (precision == PS_FP32)
            ps_row_copy(rows + indices[i] * width, (const void *)in, width);
        else
            ps_floats_from_bf16(rows + indices[i] * width, in, width);
    }
    return in;
}

struct ps_span ps_sparse_batch_pack(struct ps_sparse_batch *b, struct ps_key_range range,
                                    enum ps_precision precision)
{
    const struct ps_sparse_batch_table *leader = &b->tables[range.table];
    struct ps_table_list list = ps_table_list_of(b->layout, range.table, range.followers);
    size_t count = ps_key_range_count(range);
    uint8_t *out = mempcpy(b->body, leader->keys + range.first, count * sizeof *leader->keys);
    out = mempcpy(out, leader->frequencies + range.first, count * sizeof *leader->frequencies);
    for (size_t m = 0; m < list.count; m++)
        out = pack_rows(out, b->tables[list.tables[m]].gradient, leader->indices + range.first,
                        count, b->layout->tables[list.tables[m]].width, precision);
    return (struct ps_span){b->body, (size_t)(out - b->body)};
}

void *ps_sparse_batch_body_target(const struct ps_sparse_batch *b, struct ps_key_range range,
                                  const struct ps_msg_lookup *request, size_t size)
{
    const struct ps_sparse_batch_table *rows = &b->tables[range.table];
    size_t count = ps_key_range_count(range);
    bool is_plain = request->is_training && request->precision == PS_FP32 && !request->is_patch &&
                    !range.followers && size == count * rows->width * sizeof(float);
    if (!is_plain || !is_contiguous(rows->indices + range.first, count))
        return NULL;
    return rows->values + rows->indices[range.first] * rows->width;
}

/* Keeps the indices whose bit is set, and returns their count. */
static size_t select_changed(uint32_t *changed, const uint32_t *indices, size_t count,
                             const uint8_t *bits)
{
    size_t changed_count = 0;
    for (size_t i = 0; i < count; i++) {
        changed[changed_count] = indices[i];
        changed_count += bits[i / 8] >> i % 8 & 1;
    }
    return changed_count;
}

bool ps_sparse_batch_unpack(struct ps_sparse_batch *b, struct ps_key_range range,
                            const struct ps_msg_lookup *request, struct ps_span body)
{
    struct ps_table_list list = ps_table_list_of(b->layout, range.table, range.followers);
    enum ps_precision precision = request->is_training ? request->precision : PS_FP32;
    const uint32_t *indices = b->tables[range.table].indices + range.first;
    size_t count = ps_key_range_count(range);
    size_t tail_size = request->is_training ? 0 : count * list.count;
    if (request->is_patch) {
        tail_size = ps_divide_up(count, 8);
        if (body.size < tail_size)
            return false;
        count = select_changed((void *)b->body, indices, count, body.data + body.size - tail_size);
        indices = (const void *)b->body;
    }
    if (body.size != count * list.width * ps_precision_size(precision) + tail_size)
        return false;
    const uint8_t *in = body.data;
    for (size_t m = 0; count > 0 && m < list.count; m++)
        in = unpack_rows(b->tables[list.tables[m]].values, in, indices, count,
                         b->layout->tables[list.tables[m]].width, precision);
    for (size_t m = 0; !request->is_training && m < list.count; m++)
        for (size_t i = 0; i < count; i++)
            b->tables[list.tables[m]].has_row[indices[i]] = *in++ != 0;
    return true;
}
