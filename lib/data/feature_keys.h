/* One embedding lookup's share of a batch: each record's keys with their crosses, and the slot and
 * weight of each. It belongs to one thread. */
#pragma once

#include "data/key_columns.h"

struct ps_feature_keys {
    size_t count;
    const uint64_t *keys;           /* [count], record by record */
    struct ps_bag_entry *picks;     /* likewise; their rows are left for the caller */
    struct ps_bag_entries *records; /* by record */

    const struct ps_lookup *lookup;
    const struct ps_schema *schema;
    size_t slot_count;
    size_t *column_numbers;  /* by source */
    struct ps_key_run *runs; /* of the last batch */
    size_t run_count;
    bool are_picks_uniform; /* every record has the same slots and weights */
    size_t laid_out_count;  /* of records whose picks hold those already */
    uint64_t *own_keys;
    size_t key_capacity, pick_capacity;
};

/* For batches of up to `capacity` records. The keys start zeroed but for the lookup and the schema,
 * which are borrowed, and must be closed even after a failure. */
PS_MUST_CHECK int ps_feature_keys_open(struct ps_feature_keys *keys, struct ps_arena *arena,
                                       const struct ps_key_sources *sources, size_t capacity,
                                       struct ps_error *err);
void ps_feature_keys_close(struct ps_feature_keys *keys);

/* `columns` are the batch's key columns, from which the keys may borrow. */
PS_MUST_CHECK int ps_feature_keys_read(struct ps_feature_keys *keys, const struct ps_batch *batch,
                                       const struct ps_key_column *columns, struct ps_error *err);
