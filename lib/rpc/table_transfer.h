/* Dumps whole embedding tables from the servers for a checkpoint, and loads them back, a page at a
 * time so that no table need fit in memory twice. It blocks the client's thread. */
#pragma once

#include "rpc/blocking_client.h"

/* Reads a pinned version, at a lower priority than training. Starts zeroed but for its first four
 * members, and must be freed. */
struct ps_table_dump {
    struct ps_blocking_client *client; /* attached, and otherwise idle while a table is read */
    const struct ps_job *job;
    uint64_t version;
    uint32_t last_used_min; /* older entries are left out */

    bool has_non_finite; /* why it failed: a row has an infinity or a NaN */

    size_t table, row_size, floats_offset;
    uint64_t next_hash; /* the page from here on has been requested, unless all have come */
    bool has_all_pages;
    struct ps_span page; /* a server's last reply */
    size_t count, given_count;
    struct ps_page_position *unsorted, *sorted; /* of the page's entries */
    uint32_t *starts;                           /* of the sort's buckets */
    size_t unsorted_capacity, sorted_capacity, starts_capacity;
};

struct ps_entry_stream ps_table_dump_stream(struct ps_table_dump *dump);
void ps_table_dump_free(struct ps_table_dump *dump);

/* Loads a table onto the servers, before their generation starts. rows.begin has been called. */
PS_MUST_CHECK int ps_table_load(struct ps_blocking_client *client, size_t table, size_t row_size,
                                struct ps_decay decay, struct ps_entry_stream rows,
                                struct ps_error *err);
