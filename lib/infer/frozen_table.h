/* A read-only embedding table for inference: the weights alone, sorted by their keys' hashes.
 *
 * A sorted array needs less memory than the servers' hash table, and can be listed by position.
 * Once it is loaded, any number of threads may read it. */
#pragma once

#include "embedding/table_entry.h"

/* Starts zeroed, and must be freed even after a failure. */
struct ps_frozen_table {
    size_t width, count;
    uint64_t *keys;     /* [count], by rising hash */
    float *rows;        /* [count, width] */
    size_t *starts;     /* [2^bit_count + 1]: the first row of each bucket */
    unsigned bit_count; /* of a hash's leading bits, which give its bucket */
};

/* Reads the stream's table of that number, whose rows have that layout, to its end. */
PS_MUST_CHECK int ps_frozen_table_load(struct ps_frozen_table *table,
                                       struct ps_entry_stream entries, size_t number,
                                       struct ps_row_layout form, struct ps_error *err);
void ps_frozen_table_free(struct ps_frozen_table *table);

/* Copies the keys' rows to out, [count, width], with zeros for a key without one. found is NULL or
 * [count]. Returns how many keys have a row. */
size_t ps_frozen_table_look_up(const struct ps_frozen_table *table, const uint64_t *keys,
                               size_t count, float *out, uint8_t *found);
