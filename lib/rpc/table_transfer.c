#include "rpc/table_transfer.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Small enough for a socket's buffer, so that a server loads one page while the next is made. */
enum { LOAD_PAGE_SIZE = 256 << 10 };

/* The sort's buckets; with fewer, its insertions mispredict too many branches. */
enum { BUCKETS_PER_ENTRY = 2 };

struct ps_page_position {
    uint64_t hash;
    size_t offset;
};

static int fail_malformed(size_t server, struct ps_error *err)
{
    return ps_fail_transient(err, "the embedding rows from server %zu are malformed", server);
}

static size_t next_server(const struct ps_table_dump *d)
{
    return ps_server_of(d->next_hash, d->client->kv.server_count);
}

static void request_page(struct ps_table_dump *d)
{
    struct ps_msg_dump_rows request = {.version = d->version,
                                       .table = d->table,
                                       .first_hash = d->next_hash,
                                       .last_used_min = d->last_used_min};
    ps_kv_client_ask(&d->client->kv, next_server(d),
                     (struct ps_message){PS_MSG_DUMP_ROWS, .dump_rows = request});
}

static int begin(void *context, size_t table, struct ps_table_state *state, struct ps_error *err)
{
    struct ps_table_dump *d = context;
    d->table = table;
    struct ps_row_layout form = ps_job_row_form(d->job, table);
    d->row_size = ps_row_size(form);
    d->floats_offset = ps_row_floats_offset(form);
    d->next_hash = d->count = d->given_count = 0;
    d->has_all_pages = false;
    *state = (struct ps_table_state){0};
    for (size_t server = 0; server < d->client->kv.server_count; server++) {
        struct ps_message request = {PS_MSG_TABLE_STATE,
                                     .table_state = {.version = d->version, .table = table}};
        ps_kv_client_ask(&d->client->kv, server, request);
        if (ps_blocking_client_await(d->client, err) < 0)
            return -1;
        struct ps_cursor body = {.rest = d->client->kv.answer.body};
        struct ps_table_state share;
        ps_table_state_get(&body, &share);
        if (!ps_cursor_finished(&body))
            return fail_malformed(server, err);
        ps_table_state_raise(state, &share);
        state->decay = share.decay;
    }
    request_page(d);
    return 0;
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t left = ((const struct ps_page_position *)a)->hash,
             right = ((const struct ps_page_position *)b)->hash;
    return (left > right) - (left < right);
}

/* Takes linear time unless someone chose keys whose hashes crowd together. */
static void sort_nearly_sorted(struct ps_page_position *positions, size_t count)
{
    size_t moves_left = 8 * count;
    for (size_t i = 1; i < count; i++) {
        struct ps_page_position moved = positions[i];
        size_t at = i;
        for (; at > 0 && positions[at - 1].hash > moved.hash && moves_left > 0; at--, moves_left--)
            positions[at] = positions[at - 1];
        positions[at] = moved;
    }
    if (moves_left == 0 && count > 0)
        qsort(positions, count, sizeof *positions, compare_hashes);
}

/* A bucket sort, as hashes lie evenly from `first` to `last`. */
static int sort_page(struct ps_table_dump *d, uint64_t first, uint64_t last, struct ps_error *err)
{
    size_t count = d->count;
    if (count == 0)
        return 0;
    unsigned shift = 0;
    while ((last - first) >> shift >= 2 * BUCKETS_PER_ENTRY * count)
        shift++;
    size_t bucket_count = ((last - first) >> shift) + 1;
    if (ps_grow(&d->sorted, &d->sorted_capacity, count, sizeof *d->sorted, err) < 0 ||
        ps_grow(&d->starts, &d->starts_capacity, bucket_count + 1, sizeof *d->starts, err) < 0)
        return -1;
    uint32_t *starts = memset(d->starts, 0, (bucket_count + 1) * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[((d->unsorted[i].hash - first) >> shift) + 1]++;
    for (size_t bucket = 1; bucket < bucket_count; bucket++)
        starts[bucket] += starts[bucket - 1];
    for (size_t i = 0; i < count; i++)
        d->sorted[starts[(d->unsorted[i].hash - first) >> shift]++] = d->unsorted[i];
    sort_nearly_sorted(d->sorted, count);
    return 0;
}

/* A row in a page may lie at any address. */
static bool are_finite(const uint8_t *floats, size_t size)
{
    int bad_count = 0;
    for (size_t at = 0; at < size; at += sizeof(float)) {
        float value;
        memcpy(&value, floats + at, sizeof value);
        bad_count += !(fabsf(value) <= FLT_MAX);
    }
    return bad_count == 0;
}

static int index_page(struct ps_table_dump *d, uint64_t first, uint64_t last, struct ps_error *err)
{
    if (ps_grow(&d->unsorted, &d->unsorted_capacity, d->page.size / PS_ENTRY_HEAD_SIZE + 1,
                sizeof *d->unsorted, err) < 0)
        return -1;
    size_t count = 0, row_size = d->row_size, offset_in_row = d->floats_offset;
    for (struct ps_cursor page = {d->page}; page.rest.size > 0;) {
        struct ps_table_entry entry;
        size_t offset = d->page.size - page.rest.size;
        ps_table_entry_get(&page, &entry, row_size);
        uint64_t hash = ps_key_hash(entry.key);
        if (page.failed || hash < first || hash > last)
            return fail_malformed(ps_server_of(first, d->client->kv.server_count), err);
        if (entry.row && !are_finite(entry.row + offset_in_row, row_size - offset_in_row)) {
            d->has_non_finite = true;
            return ps_fail(err, "an embedding row is not finite");
        }
        d->unsorted[count++] = (struct ps_page_position){hash, offset};
    }
    d->count = count;
    d->given_count = 0;
    return sort_page(d, first, last, err);
}

/* The server makes the next page while this one is sorted and written. */
static int receive_page(struct ps_table_dump *d, struct ps_error *err)
{
    const struct ps_message *answer = &d->client->kv.answer;
    if (ps_blocking_client_await(d->client, err) < 0)
        return -1;
    if (answer->type != PS_MSG_ROW_PAGE || answer->row_page.last_hash < d->next_hash)
        return fail_malformed(next_server(d), err);
    uint64_t first = d->next_hash, last = answer->row_page.last_hash;
    d->page = answer->body;
    d->has_all_pages = last == UINT64_MAX;
    d->next_hash = last + 1;
    if (!d->has_all_pages)
        request_page(d);
    return index_page(d, first, last, err);
}

static int next(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct ps_table_dump *d = context;
    while (d->given_count == d->count) {
        if (d->has_all_pages)
            return 0;
        if (receive_page(d, err) < 0)
            return -1;
    }
    size_t offset = d->sorted[d->given_count++].offset;
    struct ps_cursor rest = {{d->page.data + offset, d->page.size - offset}};
    ps_table_entry_get(&rest, entry, d->row_size);
    return 1;
}

struct ps_entry_stream ps_table_dump_stream(struct ps_table_dump *dump)
{
    return (struct ps_entry_stream){dump, begin, next};
}

void ps_table_dump_free(struct ps_table_dump *dump)
{
    free(dump->unsorted);
    free(dump->sorted);
    free(dump->starts);
}

/* Each server gets at least one page, which may be empty, for the decay. */
int ps_table_load(struct ps_blocking_client *client, size_t table, size_t row_size,
                  struct ps_decay decay, struct ps_entry_stream rows, struct ps_error *err)
{
    struct ps_message request = {PS_MSG_LOAD_ROWS, .load_rows = {.table = table,
                                                                 .decay_fraction = decay.fraction,
                                                                 .decay_halvings = decay.halvings}};
    size_t server_count = client->kv.server_count;
    struct ps_buffer page = {0};
    struct ps_table_entry entry;
    bool has_asked = false;
    int got = rows.next(rows.context, &entry, err);
    for (size_t server = 0; got >= 0 && server < server_count;) {
        page.size = 0;
        while (got > 0 && page.size < LOAD_PAGE_SIZE &&
               ps_server_of(ps_key_hash(entry.key), server_count) == server) {
            ps_table_entry_put(&page, &entry, row_size);
            got = rows.next(rows.context, &entry, err);
        }
        if (got < 0 || ps_buffer_check(&page, err) < 0 ||
            (has_asked && ps_blocking_client_await(client, err) < 0)) {
            got = -1;
            break;
        }
        request.body = ps_buffer_span(&page);
        ps_kv_client_ask(&client->kv, server, request);
        has_asked = true;
        if (page.size < LOAD_PAGE_SIZE)
            server++;
    }
    ps_buffer_free(&page);
    return got < 0 ? -1 : ps_blocking_client_await(client, err);
}
