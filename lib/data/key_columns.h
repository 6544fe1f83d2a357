/* A batch's embedding keys before any cross or lookup: one key column for each way in which the
 * model hashes a field.
 *
 * The loader brings such columns with a batch, as it can hash a chunk's dictionaries once. Any that
 * a batch lacks are hashed here from its plain columns. It belongs to one thread. */
#pragma once

#include "data/key_hashing.h"

/* One of `keys` and `lists` is set, or neither if the batch lacks the column. */
struct ps_key_column {
    const uint64_t *keys; /* record r's start at keys[r * stride] */
    size_t stride;
    const struct ps_span *lists; /* by record: the bytes of a list's keys */
};

/* The sources that differ in their keys, in the order of first use. It numbers the key columns. */
struct ps_key_sources {
    const struct ps_key_source **items;
    size_t count;
};

PS_MUST_CHECK int ps_key_sources_list(struct ps_key_sources *sources, struct ps_arena *arena,
                                      const struct ps_feature_spec *spec, struct ps_error *err);

/* The number of the source's key column, or sources->count if it has none. */
size_t ps_key_sources_find(const struct ps_key_sources *sources,
                           const struct ps_key_source *source);

/* Starts zeroed. Callers may read the first two members. */
struct ps_key_columns {
    struct ps_key_sources sources;
    struct ps_key_column *columns; /* by source, for the batch that was read last */

    const struct ps_schema *schema;
    struct ps_hashed_column *hashed; /* by source */
    struct ps_buffer ends, values, ages, scratch;
    struct ps_item_column column;
};

/* The spec and the schema are borrowed. It must be closed even after a failure. */
PS_MUST_CHECK int ps_key_columns_open(struct ps_key_columns *keys, struct ps_arena *arena,
                                      const struct ps_feature_spec *spec,
                                      const struct ps_schema *schema, struct ps_error *err);
void ps_key_columns_close(struct ps_key_columns *keys);

/* The columns borrow from the batch. */
PS_MUST_CHECK int ps_key_columns_read(struct ps_key_columns *keys, const struct ps_batch *batch,
                                      struct ps_error *err);
