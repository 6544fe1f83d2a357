/* A read-only embedding table for inference: the weights alone, sorted by their keys' hashes.
 *
 * A sorted array needs less memory than the servers' hash table, and can be listed by position.
 * Once it is loaded, any number of threads may read it. */
#pragma once

#include "embedding/table_entry.h"
#include "os/huge_pages.h"

/* Starts zeroed, and must be freed even after a failure. */
struct ps_frozen_table {
    size_t width, count;
    const uint64_t *keys; /* [count], by rising hash; tables with the same keys may share them */
    const float *rows;    /* [count, width] */
    const size_t *starts; /* [2^bit_count + 1]: the first row of each bucket */
    unsigned bit_count;   /* of a hash's leading bits, which give its bucket */
    struct ps_huge_pages key_pages, row_pages, start_pages;
};

/* Reads the stream's table of that number, whose rows have that layout, to its end. */
PS_MUST_CHECK int ps_frozen_table_load(struct ps_frozen_table *table,
                                       struct ps_entry_stream entries, size_t number,
                                       struct ps_row_layout form, struct ps_error *err);
void ps_frozen_table_free(struct ps_frozen_table *table);

/* If the other table has the same keys, borrows those in place of its own, and returns true. */
bool ps_frozen_table_share_keys(struct ps_frozen_table *table, const struct ps_frozen_table *other);

/* Where a lookup puts one table's rows, with zeros for a key without one. */
struct ps_frozen_lookup {
    const struct ps_frozen_table *table;
    float *out;     /* [key count, width] */
    uint8_t *found; /* NULL, or [key count] */
};

/* Looks the keys up once for all the tables, which must share their `keys`. Returns how many keys
 * have a row. */
size_t ps_frozen_tables_look_up(const struct ps_frozen_lookup *lookups, size_t lookup_count,
                                const uint64_t *keys, size_t key_count);

static inline size_t ps_frozen_table_look_up(const struct ps_frozen_table *table,
                                             const uint64_t *keys, size_t count, float *out,
                                             uint8_t *found)
{
    return ps_frozen_tables_look_up(&(struct ps_frozen_lookup){table, out, found}, 1, keys, count);
}
