/* Reads and updates embedding tables that share their keys, with one lookup for all of them.
 *
 * A group owns nothing, and a table may be in different groups from call to call. The members may
 * have different widths, optimizers and admission rules, or be frozen. All the keys must fall into
 * the server's partitions. The results do not depend on the number of threads. */
#pragma once

#include "base/parallel_for.h"
#include "embedding/table.h"

/* Tables that are read or updated with the same keys; one table is a group too. */
struct ps_table_group {
    struct ps_embedding_table *const *tables;
    size_t count;
    struct ps_parallel_for threads;
};

/* Copies the keys' weights to rows[member], [key_count, width], and creates no row. A key without a
 * row gives zeros, or its initial values if this is training and every key is admitted at once.
 * Unless has_row is NULL, has_row[member], [key_count], tells whether each key has a row. Returns
 * false if a member has no snapshot of the version. */
bool ps_table_group_read(struct ps_table_group group, uint64_t version, bool is_training,
                         const uint64_t *keys, size_t key_count, float *const *rows,
                         uint8_t *const *has_row);

struct ps_group_gradient {
    const uint64_t *keys;          /* distinct */
    const uint32_t *frequencies;   /* by key */
    const float *const *gradients; /* by member: [keys, width]; unused for a frozen member */
    const uint32_t *positions;     /* which of those keys to update, or NULL for the first count */
    size_t count;
};

/* Counts, admits and updates the keys, within a step that each member has begun. */
PS_MUST_CHECK int ps_table_group_update(struct ps_table_group group,
                                        struct ps_group_gradient gradient, struct ps_error *err);
