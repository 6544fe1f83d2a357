/* Restores an embedding table from a checkpoint's entries, which come by rising hash. */
#include "embedding/table_internal.h"

void ps_embedding_table_load_decay(struct ps_embedding_table *t, struct ps_decay decay)
{
    t->current->state.decay = decay;
}

int ps_embedding_table_end_load(struct ps_embedding_table *t, struct ps_error *err)
{
    size_t partition = ps_partition_of(t->loaded_hash);
    for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++) {
        struct ps_hash_map *part = &t->current->partitions[kind][partition];
        if (ps_hash_map_reserve(part, &t->current->pools[kind], part->count, partition, err) < 0)
            return -1;
    }
    return 0;
}

int ps_embedding_table_load(struct ps_embedding_table *t, const struct ps_table_entry *entry,
                            struct ps_error *err)
{
    uint64_t hash = ps_key_hash(entry->key);
    if (!ps_embedding_table_owns(t, &entry->key, 1) || (t->has_loaded && hash <= t->loaded_hash))
        return ps_fail_transient(err, "the rows of embedding table %s came out of order",
                                 t->spec->name);
    if (ps_partition_of(hash) != ps_partition_of(t->loaded_hash) &&
        ps_embedding_table_end_load(t, err) < 0)
        return -1;
    t->has_loaded = true;
    t->loaded_hash = hash;
    enum ps_entry_kind kind = entry->frequency ? PS_CANDIDATE : PS_ROW;
    struct ps_hash_item *item =
        ps_hash_map_append(&t->current->partitions[kind][ps_partition_of(hash)],
                           &t->current->pools[kind], entry->key, err);
    if (!item)
        return -1;
    item->last_used = entry->last_used;
    if (entry->frequency)
        ps_store_integer(item->body, entry->frequency, 4);
    else
        memcpy(item->body, entry->row, ps_row_size(t->form));
    return 0;
}
