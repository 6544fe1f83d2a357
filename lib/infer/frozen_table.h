/* One table's rows, packed for reading only: by position, and by key. Any threads may share it. */
#pragma once

#include "embedding/entry.h"

/* Starts zeroed, and must be freed even after a failure. */
struct ps_frozen_table {
    size_t width, count;
    uint64_t *keys; /* [count], by rising hash */
    float *rows;    /* [count, width] */
    size_t *starts; /* [2^bit_count + 1]: the first row whose hash starts with those bits */
    unsigned bit_count;
};

/* Reads a table of the stream, whose rows have that form, to its end. */
PS_MUST_CHECK int ps_frozen_table_load(struct ps_frozen_table *frozen_table,
                                       struct ps_entry_stream entries, size_t table,
                                       struct ps_row_form form, struct ps_error *err);
void ps_frozen_table_free(struct ps_frozen_table *frozen_table);

/* Fills out, [count, width], with zeros where a key has no row, and gives how many have one. found
 * is NULL or [count]. */
size_t ps_frozen_table_look_up(const struct ps_frozen_table *frozen_table, const uint64_t *keys,
                               size_t count, float *out, uint8_t *found);
