#include "embedding/table_state.h"

#include <stdlib.h>

/* Each partition wastes half a block. */
enum { CHUNK_SIZE = 2048 };

/* How many keys are searched for side by side. */
enum { GROUP = 64 };

/* How many keys ahead the rest of a row is fetched, and at most how much of it. */
enum { AHEAD = 4, AHEAD_SIZE_MAX = 512 };

struct ps_rows *ps_rows_new(const struct ps_table *table, const struct ps_row_rules *rules,
                            uint64_t seed, size_t server, size_t server_count, struct ps_error *err)
{
    struct ps_rows *r = ps_allocate(1, sizeof *r, err);
    if (!r)
        return NULL;
    *r = (struct ps_rows){.table = table,
                          .rules = *rules,
                          .form = ps_row_form_of(rules, table->width),
                          .random_key = ps_random_key(seed, table->name),
                          .first_partition = ps_first_partition(server, server_count),
                          .end_partition = ps_first_partition(server + 1, server_count)};
    r->present = ps_layer_new(r->form, CHUNK_SIZE, err);
    if (!r->present) {
        free(r);
        return NULL;
    }
    r->present->stamp = PS_PRESENT;
    r->present->state.decay = PS_NO_DECAY;
    return r;
}

void ps_rows_free(struct ps_rows *r)
{
    if (!r)
        return;
    for (struct ps_layer *layer = r->present, *older; layer; layer = older) {
        older = layer->older;
        ps_layer_free(layer);
    }
    free(r->seniors);
    free(r);
}

bool ps_rows_hold(const struct ps_rows *r, const uint64_t *keys, size_t count)
{
    size_t held_count = r->end_partition - r->first_partition;
    for (size_t i = 0; held_count < PS_PARTITION_COUNT && i < count; i++)
        if (ps_partition_of(ps_key_hash(keys[i])) - r->first_partition >= held_count)
            return false;
    return true;
}

/* NULL for PS_NOT_ON_HASH_PARTITION. */
static inline struct ps_record *item_at(const struct ps_hash_partition *hash_partition,
                                        const struct ps_chunks *chunks, uint32_t number)
{
    return number == PS_NOT_ON_HASH_PARTITION
               ? NULL
               : ps_hash_partition_at(hash_partition, chunks, number);
}

static struct ps_record *find_row(const struct ps_layer *layer, uint64_t key)
{
    uint64_t hash = ps_key_hash(key);
    const struct ps_hash_partition *hash_partition = &layer->shelves[PS_ROW][ps_partition_of(hash)];
    uint32_t number =
        ps_hash_partition_find(hash_partition, &layer->chunks[PS_ROW], key, hash, true);
    return item_at(hash_partition, &layer->chunks[PS_ROW], number);
}

/* Each step from a key to its row misses the cache, so a group of keys takes each step together.
 * The guesses are the items that the index points to, which may be other keys'. */
static void guess_rows(const struct ps_layer *layer, const uint64_t *keys, size_t count,
                       struct ps_record **guesses)
{
    const struct ps_chunks *chunks = &layer->chunks[PS_ROW];
    const struct ps_hash_partition *shelves[GROUP];
    uint64_t hashes[GROUP];
    uint32_t numbers[GROUP];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = ps_key_hash(keys[i]);
        shelves[i] = &layer->shelves[PS_ROW][ps_partition_of(hashes[i])];
        if (shelves[i]->count > 0)
            __builtin_prefetch(shelves[i]->index + ps_hash_partition_home(shelves[i], hashes[i]));
    }
    for (size_t i = 0; i < count; i++) {
        numbers[i] = ps_hash_partition_find(shelves[i], chunks, keys[i], hashes[i], false);
        if (numbers[i] != PS_NOT_ON_HASH_PARTITION)
            __builtin_prefetch(shelves[i]->chunks + (numbers[i] >> chunks->shift));
    }
    for (size_t i = 0; i < count; i++) {
        guesses[i] = item_at(shelves[i], chunks, numbers[i]);
        __builtin_prefetch(guesses[i]);
    }
}

/* Goes through the keys in order, prefetching, and gives the current row of each, or NULL. */
struct finder {
    const struct ps_layer *layer;
    const uint64_t *keys;
    size_t count, wanted_size;
    struct ps_record *guesses[GROUP];
};

static struct ps_record *find_next(struct finder *f, size_t i)
{
    size_t within = i % GROUP;
    if (within == 0)
        guess_rows(f->layer, f->keys + i, PS_MIN(f->count - i, GROUP), f->guesses);
    const uint8_t *ahead = within + AHEAD < GROUP && i + AHEAD < f->count
                               ? (const void *)f->guesses[within + AHEAD]
                               : NULL;
    size_t size = PS_MIN(sizeof(struct ps_record) + f->wanted_size, AHEAD_SIZE_MAX);
    for (size_t at = size; ahead && at > 0; at -= PS_MIN(at, PS_CACHE_LINE_SIZE))
        __builtin_prefetch(ahead + at - 1);
    struct ps_record *guess = f->guesses[within];
    return guess && guess->key == f->keys[i] ? guess : find_row(f->layer, f->keys[i]);
}

PS_FOR_EACH_ISA static void write_first_values(const struct ps_rows *r, uint64_t key, float *out)
{
    uint64_t stream = ps_random_draw(r->random_key, key);
    float spread = (float)r->table->spread;
    size_t width = r->form.width;
    for (size_t i = 0; i < width; i++)
        out[i] = spread * (2 * ps_random_unit(ps_random_draw(stream, i)) - 1) + 0;
}

/* The key's row in the snapshot of that step, given its current row. */
static const struct ps_record *find_as_of(const struct ps_rows *r, uint64_t stamp, uint64_t key,
                                          const struct ps_record *present)
{
    const struct ps_record *record = present;
    for (const struct ps_layer *l = r->present->older; !record || record->stamp > stamp;
         l = l->older) {
        if (!l || l->stamp < stamp)
            return NULL;
        record = find_row(l, key);
    }
    return record;
}

static bool read_rows(const struct ps_rows *r, uint64_t version, bool is_training,
                      const uint64_t *keys, size_t count, float *out, uint8_t *has_row)
{
    const struct ps_table_state *state = ps_rows_state(r, version);
    if (!state)
        return false;
    bool would_admit = is_training && r->rules.admit_after <= 1 && !r->table->is_frozen;
    size_t width = r->form.width;
    uint64_t stamp = ps_rows_stamp_of(r, version);
    struct finder finder = {r->present, keys, count,
                            ps_row_floats_offset(r->form) + width * sizeof *out};
    for (size_t i = 0; i < count; i++, out += width) {
        const struct ps_record *record = find_as_of(r, stamp, keys[i], find_next(&finder, i));
        if (has_row)
            has_row[i] = record != NULL;
        if (record)
            ps_row_read(r->form, record->body, state->decay, out);
        else if (would_admit)
            write_first_values(r, keys[i], out);
        else
            memset(out, 0, width * sizeof *out);
    }
    return true;
}

bool ps_rows_read(const struct ps_rows *r, uint64_t version, bool is_training, const uint64_t *keys,
                  size_t count, float *out)
{
    return read_rows(r, version, is_training, keys, count, out, NULL);
}

bool ps_rows_look_up(const struct ps_rows *r, uint64_t version, const uint64_t *keys, size_t count,
                     float *out, uint8_t *has_row)
{
    return read_rows(r, version, false, keys, count, out, has_row);
}

static float *floats_of(const struct ps_rows *r, struct ps_record *record)
{
    return (void *)(record->body + ps_row_floats_offset(r->form));
}

void ps_rows_set_epoch(struct ps_rows *r, uint64_t epoch, uint64_t epoch_versions)
{
    r->epoch = epoch;
    r->epoch_versions = epoch_versions;
}

/* The epoch whose gradients count towards admission in the step that leads to `version`. The first
 * epoch has every record once, so no other need count. But an evicted key must be able to return,
 * so a table that evicts counts each epoch from 0. It tells a candidate's epoch by the last use,
 * and so ignores an async gradient that arrives among the steps of another epoch. */
static uint64_t counted_epoch(const struct ps_rows *r, uint64_t version)
{
    bool evicts = r->rules.evict_after > 0 || r->rules.when_full == PS_FULL_EVICTS;
    return evicts && r->epoch_versions > 0 ? (version - 1) / r->epoch_versions : 0;
}

/* Adds to the frequency of a key that has no row. Returns 1 if it is admitted, 0 if not, or -1. */
static int count_frequencies(struct ps_rows *r, uint64_t key, uint64_t frequencies, uint32_t stamp,
                             struct ps_error *err)
{
    uint64_t hash = ps_key_hash(key);
    struct ps_hash_partition *hash_partition =
        &r->present->shelves[PS_CANDIDATE][ps_partition_of(hash)];
    struct ps_chunks *chunks = &r->present->chunks[PS_CANDIDATE];
    uint32_t number = ps_hash_partition_find(hash_partition, chunks, key, hash, true);
    struct ps_record *record = item_at(hash_partition, chunks, number);
    uint64_t earlier = record ? ps_load_integer(record->body, 4) : 0;
    /* A resume may have lowered the minimum to a count that the key has already. */
    bool is_due = PS_MAX(earlier, 1) >= r->rules.admit_after;
    if (!is_due && r->epoch != counted_epoch(r, stamp - r->table->prior_versions))
        return 0;
    if (record && ps_rows_preserve(r, PS_CANDIDATE, record, err) < 0)
        return -1;
    uint64_t epoch_start = ps_rows_stamp_of(r, r->epoch * r->epoch_versions);
    bool has_count = record && (r->epoch == 0 || record->stamp > epoch_start);
    frequencies = PS_MAX(frequencies, 1) + (has_count ? earlier : 0);
    if (is_due || frequencies >= r->rules.admit_after) {
        if (record)
            ps_hash_partition_remove(hash_partition, chunks, number);
        return 1;
    }
    if (!record)
        record = ps_hash_partition_add(hash_partition, chunks, key, err);
    if (!record)
        return -1;
    record->stamp = stamp;
    ps_store_integer(record->body, frequencies, 4);
    return 0;
}

static struct ps_record *add_row(struct ps_rows *r, uint64_t key, struct ps_decay decay,
                                 struct ps_error *err)
{
    struct ps_record *record =
        ps_hash_partition_add(&r->present->shelves[PS_ROW][ps_partition_of(ps_key_hash(key))],
                              &r->present->chunks[PS_ROW], key, err);
    if (!record)
        return NULL;
    float *floats = floats_of(r, record);
    ps_row_note_decay(r->form, record->body, decay);
    write_first_values(r, key, floats);
    memset(floats + r->form.width, 0, ps_row_state_size(r->form));
    return record;
}

int ps_rows_apply(struct ps_rows *r, const struct ps_row_set *set, double rate, double rate_factor,
                  uint64_t version, struct ps_error *err)
{
    uint64_t stamp = ps_rows_stamp_of(r, version);
    if (version > PS_STAMP_MAX)
        return ps_fail(err, "a job with embedding tables is limited to %u steps", PS_STAMP_MAX);
    if (stamp > PS_STAMP_MAX)
        return ps_fail(err,
                       "a chain of warm starts with embedding tables is limited to %u steps; "
                       "--init-weights-only starts the count anew",
                       PS_STAMP_MAX);
    if (r->table->is_frozen)
        return 0;
    struct ps_decay *decay = &r->present->state.decay, before = *decay;
    ps_decay_advance(decay, 1 - rate * r->rules.weight_decay);
    struct ps_row_update update = ps_row_update_of(&r->rules, r->form.width, rate * rate_factor,
                                                   r->table->prior_steps + version);
    struct finder finder = {r->present, set->keys, set->count, ps_row_size(r->form)};
    for (size_t i = 0; i < set->count; i++) {
        struct ps_record *record = find_next(&finder, i);
        int verdict =
            record ? ps_rows_preserve(r, PS_ROW, record, err)
                   : count_frequencies(r, set->keys[i], set->frequencies[i], (uint32_t)stamp, err);
        if (verdict == 1)
            record = add_row(r, set->keys[i], before, err);
        if (verdict < 0 || (verdict == 1 && !record))
            return ps_fail_within(err, "table %s", r->table->name);
        if (!record)
            continue;
        record->stamp = (uint32_t)stamp;
        if (r->form.decays) {
            ps_row_read(r->form, record->body, *decay, floats_of(r, record));
            ps_row_note_decay(r->form, record->body, *decay);
        }
        ps_row_update_apply(&update, floats_of(r, record), set->gradient + i * r->form.width);
    }
    return ps_rows_evict(r, stamp, err);
}

void ps_rows_load_decay(struct ps_rows *r, struct ps_decay decay)
{
    r->present->state.decay = decay;
}

int ps_rows_end_load(struct ps_rows *r, struct ps_error *err)
{
    size_t partition = ps_partition_of(r->loaded_hash);
    for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++) {
        struct ps_hash_partition *hash_partition = &r->present->shelves[kind][partition];
        if (ps_hash_partition_reserve(hash_partition, &r->present->chunks[kind],
                                      hash_partition->count, partition, err) < 0)
            return -1;
    }
    return 0;
}

int ps_rows_load(struct ps_rows *r, const struct ps_entry *entry, struct ps_error *err)
{
    uint64_t hash = ps_key_hash(entry->key);
    if (!ps_rows_hold(r, &entry->key, 1) || (r->has_loaded && hash <= r->loaded_hash))
        return ps_fail_passing(err, "the rows of embedding table %s came out of order",
                               r->table->name);
    if (ps_partition_of(hash) != ps_partition_of(r->loaded_hash) && ps_rows_end_load(r, err) < 0)
        return -1;
    r->has_loaded = true;
    r->loaded_hash = hash;
    enum ps_entry_kind kind = entry->frequencies ? PS_CANDIDATE : PS_ROW;
    struct ps_record *record =
        ps_hash_partition_append(&r->present->shelves[kind][ps_partition_of(hash)],
                                 &r->present->chunks[kind], entry->key, err);
    if (!record)
        return -1;
    record->stamp = entry->stamp;
    if (entry->frequencies)
        ps_store_integer(record->body, entry->frequencies, 4);
    else
        memcpy(record->body, entry->row, ps_row_size(r->form));
    return 0;
}
