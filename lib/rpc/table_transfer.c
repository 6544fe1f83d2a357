#include "rpc/table_transfer.h"

#include <stdlib.h>

/* The entry points into the server's reply. */
struct ps_sorted_entry {
    uint64_t hash;
    struct ps_table_entry entry;
};

static int fail_malformed(size_t server, struct ps_error *err)
{
    return ps_fail_transient(err, "the embedding rows from server %zu are malformed", server);
}

static int begin(void *context, size_t table, struct ps_table_state *state, struct ps_error *err)
{
    struct ps_table_dump *d = context;
    d->table = table;
    d->row_size = ps_row_size(ps_job_row_form(d->job, table));
    d->next_hash = d->count = d->given_count = 0;
    d->has_all_pages = false;
    *state = (struct ps_table_state){0};
    for (size_t server = 0; server < d->client->kv.server_count; server++) {
        struct ps_message request = {PS_MSG_TABLE_STATE,
                                     .table_state = {.version = d->version, .table = table}};
        if (ps_blocking_client_ask_server(d->client, server, request, err) < 0)
            return -1;
        struct ps_cursor body = {.rest = d->client->kv.answer.body};
        struct ps_table_state share;
        ps_table_state_get(&body, &share);
        if (!ps_cursor_finished(&body))
            return fail_malformed(server, err);
        ps_table_state_raise(state, &share);
        state->decay = share.decay;
    }
    return 0;
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t left = ((const struct ps_sorted_entry *)a)->hash,
             right = ((const struct ps_sorted_entry *)b)->hash;
    return (left > right) - (left < right);
}

/* A page is nearly in order, unless the table has changed much since it was pinned. */
static void sort(struct ps_sorted_entry *entries, size_t count)
{
    size_t moves_left = 8 * count;
    for (size_t i = 1; i < count; i++) {
        struct ps_sorted_entry entry = entries[i];
        size_t at = i;
        for (; at > 0 && entries[at - 1].hash > entry.hash && moves_left > 0; at--, moves_left--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
    if (moves_left == 0 && count > 0)
        qsort(entries, count, sizeof *entries, compare_hashes);
}

static int fetch_page(struct ps_table_dump *d, struct ps_error *err)
{
    const struct ps_message *answer = &d->client->kv.answer;
    size_t server = ps_server_of(d->next_hash, d->client->kv.server_count);
    struct ps_message request = {PS_MSG_DUMP_ROWS,
                                 .dump_rows = {.version = d->version,
                                               .table = d->table,
                                               .first_hash = d->next_hash,
                                               .last_used_min = d->last_used_min}};
    if (ps_blocking_client_ask_server(d->client, server, request, err) < 0)
        return -1;
    if (answer->type != PS_MSG_ROW_PAGE)
        return fail_malformed(server, err);
    uint64_t last_hash = answer->row_page.last_hash;
    d->count = d->given_count = 0;
    struct ps_cursor page = {answer->body, last_hash < d->next_hash};
    for (; page.rest.size > 0 && !page.failed; d->count++) {
        if (ps_grow(&d->entries, &d->capacity, d->count + 1, sizeof *d->entries, err) < 0)
            return -1;
        struct ps_sorted_entry *e = &d->entries[d->count];
        ps_table_entry_get(&page, &e->entry, d->row_size);
        e->hash = ps_key_hash(e->entry.key);
        ps_cursor_require(&page, e->hash >= d->next_hash && e->hash <= last_hash);
    }
    if (page.failed)
        return fail_malformed(server, err);
    sort(d->entries, d->count);
    d->has_all_pages = last_hash == UINT64_MAX;
    d->next_hash = last_hash + 1;
    return 0;
}

static int next(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct ps_table_dump *d = context;
    while (d->given_count == d->count) {
        if (d->has_all_pages)
            return 0;
        if (fetch_page(d, err) < 0)
            return -1;
    }
    *entry = d->entries[d->given_count++].entry;
    return 1;
}

struct ps_entry_stream ps_table_dump_stream(struct ps_table_dump *dump)
{
    return (struct ps_entry_stream){dump, begin, next};
}

void ps_table_dump_free(struct ps_table_dump *dump)
{
    free(dump->entries);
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
    int got = rows.next(rows.context, &entry, err);
    for (size_t server = 0; got >= 0 && server < server_count;) {
        page.size = 0;
        while (got > 0 && page.size < PS_PAGE_SIZE &&
               ps_server_of(ps_key_hash(entry.key), server_count) == server) {
            ps_table_entry_put(&page, &entry, row_size);
            got = rows.next(rows.context, &entry, err);
        }
        request.body = ps_buffer_span(&page);
        if (got < 0 || ps_buffer_check(&page, err) < 0 ||
            ps_blocking_client_ask_server(client, server, request, err) < 0)
            got = -1;
        if (page.size < PS_PAGE_SIZE)
            server++;
    }
    ps_buffer_free(&page);
    return got < 0 ? -1 : 0;
}
