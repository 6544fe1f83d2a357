/* What the files of an embedding table share.
 *
 * The current entries are one ps_overlay. Each snapshot has another as a copy-on-write overlay,
 * which takes the entries that change or are evicted while it is the newest snapshot. So a
 * snapshot's entry for a key is the one whose last use is no later than the snapshot, in the
 * current entries or in the overlays from that snapshot on. */
#pragma once

#include "embedding/hash_map.h"
#include "embedding/table_group.h"

/* A candidate is a key that waits for admission, and its body is its frequency as a u32. */
enum ps_entry_kind { PS_ROW, PS_CANDIDATE, PS_ENTRY_KIND_COUNT };

struct ps_overlay {
    struct ps_overlay *older;
    uint64_t total_step; /* of the snapshot, as ps_total_step gives it, or PS_CURRENT_VERSION */
    size_t reference_count;
    struct ps_table_state state;
    struct ps_item_pool pools[PS_ENTRY_KIND_COUNT];
    struct ps_hash_map partitions[PS_ENTRY_KIND_COUNT][PS_PARTITION_COUNT];
};

/* The step that has begun. */
struct ps_table_step {
    uint32_t total_step;
    bool admits_all; /* at once, and has no candidate left from before a resume */
    struct ps_decay decay_before;
    struct ps_row_update update;
};

struct ps_embedding_table {
    const struct ps_table_spec *spec;
    struct ps_table_config config;
    struct ps_row_layout form;
    uint64_t random_key;
    size_t first_partition, end_partition;
    struct ps_overlay *current; /* then the snapshots' overlays, the newest first */
    bool is_full;
    uint64_t epoch, epoch_versions; /* as ps_embedding_table_set_epoch last gave them, or 0 */
    struct ps_table_step step;

    bool has_loaded;
    uint64_t loaded_hash;

    struct ps_lru_item *lru_items; /* scratch room for choosing what to evict */
    size_t lru_capacity;
};

/* A global step as entries store it. Rows go on ageing from where a warm start found them, though
 * the new job's steps start at 0. */
static inline uint64_t ps_total_step(const struct ps_embedding_table *table, uint64_t version)
{
    return version == PS_CURRENT_VERSION ? PS_CURRENT_VERSION
                                         : table->spec->prior_global_steps + version;
}

/* table.c */

/* Into how many tasks the work on that many keys is worth cutting: from 1 to one for each thread.
 */
size_t ps_table_group_task_count(struct ps_table_group group, size_t key_count);

/* Writes to rows[i] the weights that a new row of keys[i] starts with. */
void ps_write_initial_values(const struct ps_embedding_table *table, const uint64_t *keys,
                             size_t count, float *const *rows);

/* table_snapshot.c */
PS_MUST_CHECK struct ps_overlay *ps_overlay_new(struct ps_row_layout form, size_t block_size,
                                                struct ps_error *err);
void ps_overlay_free(struct ps_overlay *overlay);

/* Copies an item to a snapshot's overlay, unless that is NULL or the item is newer. Call it with
 * the newest snapshot before a current item changes. */
PS_MUST_CHECK int ps_overlay_preserve(struct ps_overlay *overlay, enum ps_entry_kind kind,
                                      const struct ps_hash_item *item, struct ps_error *err);

/* table_eviction.c */
PS_MUST_CHECK int ps_embedding_table_evict(struct ps_embedding_table *table, uint64_t total_step,
                                           struct ps_error *err);
