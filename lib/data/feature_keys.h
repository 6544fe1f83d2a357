/* Feature hashing: turns a batch's categorical values, buckets and crosses into the 64-bit keys of
 * one embedding lookup. It belongs to one thread. */
#pragma once

#include "schema/feature_spec.h"
#include "schema/schema.h"

struct ps_feature_keys {
    size_t count;
    uint64_t *keys;                 /* [count], record by record */
    struct ps_bag_entry *picks;     /* likewise; their rows are left for the caller */
    struct ps_bag_entries *records; /* by record */

    const struct ps_lookup *lookup;
    const struct ps_schema *schema;
    uint64_t *seeds; /* by source */
    size_t *ends;    /* by record */
    size_t key_capacity, pick_capacity;
};

/* For batches of up to `capacity` records. The keys start zeroed but for the lookup and the schema,
 * which are borrowed, and must be closed even after a failure. */
PS_MUST_CHECK int ps_feature_keys_open(struct ps_feature_keys *keys, struct ps_arena *arena,
                                       size_t capacity, struct ps_error *err);
void ps_feature_keys_close(struct ps_feature_keys *keys);

PS_MUST_CHECK int ps_feature_keys_read(struct ps_feature_keys *keys, const struct ps_batch *batch,
                                       struct ps_error *err);
