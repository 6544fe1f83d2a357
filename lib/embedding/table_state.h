/* What rows.c, which reads and updates, shares with rows_pins.c and rows_eviction.c.
 *
 * The present is one layer. Each pin has another, which takes the entries that change or go while
 * it is the newest. So an entry of a pinned version is the one, in the present or in the layers
 * from that pin on, whose stamp is no later than the pin's. */
#pragma once

#include "embedding/hash_partition.h"
#include "embedding/table.h"

/* A candidate's body is its count of sightings. */
enum ps_entry_kind { PS_ROW, PS_CANDIDATE, PS_ENTRY_KIND_COUNT };

struct ps_layer {
    struct ps_layer *older;
    uint64_t stamp; /* of the pinned version, or PS_PRESENT */
    size_t pin_count;
    struct ps_table_state state;
    struct ps_chunks chunks[PS_ENTRY_KIND_COUNT];
    struct ps_hash_partition shelves[PS_ENTRY_KIND_COUNT][PS_PARTITION_COUNT];
};

struct ps_rows {
    const struct ps_table *table;
    struct ps_row_rules rules;
    struct ps_row_form form;
    uint64_t random_key;
    size_t first_partition, end_partition;
    struct ps_layer *present; /* then those of the pins, the newest first */
    bool is_full;
    uint64_t epoch, epoch_versions; /* as ps_rows_set_epoch last gave them, or 0 */

    bool has_loaded;
    uint64_t loaded_hash;

    struct ps_senior *seniors; /* room for choosing whom to evict */
    size_t senior_capacity;
};

/* Rows go on ageing from where a warm start found them, though the job's versions start at 0. */
static inline uint64_t ps_rows_stamp_of(const struct ps_rows *rows, uint64_t version)
{
    return version == PS_PRESENT ? PS_PRESENT : rows->table->prior_versions + version;
}

/* rows_pins.c */
PS_MUST_CHECK struct ps_layer *ps_layer_new(struct ps_row_form form, size_t chunk_size,
                                            struct ps_error *err);
void ps_layer_free(struct ps_layer *layer);

/* Must come before a record of the present changes or goes. */
PS_MUST_CHECK int ps_rows_preserve(struct ps_rows *rows, enum ps_entry_kind kind,
                                   const struct ps_record *record, struct ps_error *err);

/* rows_eviction.c */
PS_MUST_CHECK int ps_rows_evict(struct ps_rows *rows, uint64_t stamp, struct ps_error *err);
