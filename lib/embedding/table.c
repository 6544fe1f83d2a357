#include "embedding/table_group.h"
#include "embedding/table_internal.h"

#include <stdlib.h>

/* Each partition wastes half a block. */
enum { BLOCK_SIZE = 2048 };

/* How many keys are searched for side by side. */
enum { GROUP = 64 };

/* How many keys ahead the rest of a row is fetched, and at most how much of it. */
enum { AHEAD = 4, AHEAD_SIZE_MAX = 512 };

struct ps_embedding_table *ps_embedding_table_new(const struct ps_table_spec *spec,
                                                  const struct ps_table_config *config,
                                                  uint64_t seed, size_t server, size_t server_count,
                                                  struct ps_error *err)
{
    struct ps_embedding_table *t = ps_allocate(1, sizeof *t, err);
    if (!t)
        return NULL;
    *t = (struct ps_embedding_table){.spec = spec,
                                     .config = *config,
                                     .form = ps_row_layout_of(config, spec->width),
                                     .random_key = ps_random_key(seed, spec->name),
                                     .first_partition = ps_first_partition(server, server_count),
                                     .end_partition = ps_first_partition(server + 1, server_count)};
    t->current = ps_overlay_new(t->form, BLOCK_SIZE, err);
    if (!t->current) {
        free(t);
        return NULL;
    }
    t->current->total_step = PS_CURRENT_VERSION;
    t->current->state.decay = PS_NO_DECAY;
    return t;
}

void ps_embedding_table_free(struct ps_embedding_table *t)
{
    if (!t)
        return;
    for (struct ps_overlay *overlay = t->current, *older; overlay; overlay = older) {
        older = overlay->older;
        ps_overlay_free(overlay);
    }
    free(t->lru_items);
    free(t);
}

bool ps_embedding_table_owns(const struct ps_embedding_table *t, const uint64_t *keys, size_t count)
{
    size_t held_count = t->end_partition - t->first_partition;
    for (size_t i = 0; held_count < PS_PARTITION_COUNT && i < count; i++)
        if (ps_partition_of(ps_key_hash(keys[i])) - t->first_partition >= held_count)
            return false;
    return true;
}

/* NULL for PS_KEY_NOT_FOUND. */
static inline struct ps_hash_item *item_at(const struct ps_hash_map *part,
                                           const struct ps_item_pool *pool, uint32_t number)
{
    return number == PS_KEY_NOT_FOUND ? NULL : ps_hash_map_at(part, pool, number);
}

static struct ps_hash_item *find_row(const struct ps_overlay *overlay, uint64_t key)
{
    uint64_t hash = ps_key_hash(key);
    const struct ps_hash_map *part = &overlay->partitions[PS_ROW][ps_partition_of(hash)];
    uint32_t number = ps_hash_map_find(part, &overlay->pools[PS_ROW], key, hash, true);
    return item_at(part, &overlay->pools[PS_ROW], number);
}

/* Each step from a key to its row misses the cache, so a group of keys takes each step together.
 * The guesses are the items that the index points to, which may be other keys'. */
static void guess_rows(const struct ps_overlay *overlay, const uint64_t *keys, size_t count,
                       struct ps_hash_item **guesses)
{
    const struct ps_item_pool *pool = &overlay->pools[PS_ROW];
    const struct ps_hash_map *partitions[GROUP];
    uint64_t hashes[GROUP];
    uint32_t numbers[GROUP];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = ps_key_hash(keys[i]);
        partitions[i] = &overlay->partitions[PS_ROW][ps_partition_of(hashes[i])];
        if (partitions[i]->count > 0)
            __builtin_prefetch(partitions[i]->index + ps_hash_map_home(partitions[i], hashes[i]));
    }
    for (size_t i = 0; i < count; i++) {
        numbers[i] = ps_hash_map_find(partitions[i], pool, keys[i], hashes[i], false);
        if (numbers[i] != PS_KEY_NOT_FOUND)
            __builtin_prefetch(partitions[i]->blocks + (numbers[i] >> pool->shift));
    }
    for (size_t i = 0; i < count; i++) {
        guesses[i] = item_at(partitions[i], pool, numbers[i]);
        __builtin_prefetch(guesses[i]);
    }
}

/* Goes through the keys in order, prefetching, and gives the current row of each, or NULL. */
struct finder {
    const struct ps_overlay *overlay;
    const uint64_t *keys;
    size_t count, wanted_size;
    struct ps_hash_item *guesses[GROUP];
};

static struct ps_hash_item *find_next(struct finder *f, size_t i)
{
    size_t within = i % GROUP;
    if (within == 0)
        guess_rows(f->overlay, f->keys + i, PS_MIN(f->count - i, GROUP), f->guesses);
    const uint8_t *ahead = within + AHEAD < GROUP && i + AHEAD < f->count
                               ? (const void *)f->guesses[within + AHEAD]
                               : NULL;
    size_t size = PS_MIN(sizeof(struct ps_hash_item) + f->wanted_size, AHEAD_SIZE_MAX);
    for (size_t at = size; ahead && at > 0; at -= PS_MIN(at, PS_CACHE_LINE_SIZE))
        __builtin_prefetch(ahead + at - 1);
    struct ps_hash_item *guess = f->guesses[within];
    return guess && guess->key == f->keys[i] ? guess : find_row(f->overlay, f->keys[i]);
}

PS_FOR_EACH_ISA static void write_initial_values(const struct ps_embedding_table *t, uint64_t key,
                                                 float *out)
{
    uint64_t stream = ps_random_draw(t->random_key, key);
    float spread = (float)t->spec->init_range;
    size_t width = t->form.width;
    for (size_t i = 0; i < width; i++)
        out[i] = spread * (2 * ps_random_uniform(ps_random_draw(stream, i)) - 1) + 0;
}

/* The key's row in the snapshot of that step, given its current row. */
static const struct ps_hash_item *find_as_of(const struct ps_embedding_table *t,
                                             uint64_t total_step, uint64_t key,
                                             const struct ps_hash_item *current)
{
    const struct ps_hash_item *item = current;
    for (const struct ps_overlay *l = t->current->older; !item || item->last_used > total_step;
         l = l->older) {
        if (!l || l->total_step < total_step)
            return NULL;
        item = find_row(l, key);
    }
    return item;
}

static bool read_rows(const struct ps_embedding_table *t, uint64_t version, bool is_training,
                      const uint64_t *keys, size_t count, float *out, uint8_t *has_row)
{
    const struct ps_table_state *state = ps_embedding_table_state(t, version);
    if (!state)
        return false;
    bool would_admit = is_training && t->config.admit_after <= 1 && !t->spec->is_frozen;
    size_t width = t->form.width;
    uint64_t total_step = ps_total_step(t, version);
    struct finder finder = {t->current, keys, count,
                            ps_row_floats_offset(t->form) + width * sizeof *out};
    for (size_t i = 0; i < count; i++, out += width) {
        const struct ps_hash_item *item = find_as_of(t, total_step, keys[i], find_next(&finder, i));
        if (has_row)
            has_row[i] = item != NULL;
        if (item)
            ps_row_read(t->form, item->body, state->decay, out);
        else if (would_admit)
            write_initial_values(t, keys[i], out);
        else
            memset(out, 0, width * sizeof *out);
    }
    return true;
}

bool ps_embedding_table_read(const struct ps_embedding_table *t, uint64_t version, bool is_training,
                             const uint64_t *keys, size_t count, float *out)
{
    return read_rows(t, version, is_training, keys, count, out, NULL);
}

bool ps_embedding_table_look_up(const struct ps_embedding_table *t, uint64_t version,
                                const uint64_t *keys, size_t count, float *out, uint8_t *has_row)
{
    return read_rows(t, version, false, keys, count, out, has_row);
}

static float *floats_of(const struct ps_embedding_table *t, struct ps_hash_item *item)
{
    return (void *)(item->body + ps_row_floats_offset(t->form));
}

void ps_embedding_table_set_epoch(struct ps_embedding_table *t, uint64_t epoch,
                                  uint64_t epoch_versions)
{
    t->epoch = epoch;
    t->epoch_versions = epoch_versions;
}

/* The epoch whose gradients count towards admission in the step that leads to `version`. The first
 * epoch has every record once, so no other need count. But an evicted key must be able to return,
 * so a table that evicts counts each epoch from 0. It tells a candidate's epoch by the last use,
 * and so ignores an async gradient that arrives among the steps of another epoch. */
static uint64_t counted_epoch(const struct ps_embedding_table *t, uint64_t version)
{
    bool evicts = t->config.evict_after > 0 || t->config.when_full == PS_FULL_EVICTS;
    return evicts && t->epoch_versions > 0 ? (version - 1) / t->epoch_versions : 0;
}

/* Adds to the frequency of a key that has no row. Returns 1 if it is admitted, 0 if not, or -1. */
static int count_frequencies(struct ps_embedding_table *t, uint64_t key, uint64_t frequencies,
                             uint32_t total_step, struct ps_error *err)
{
    uint64_t hash = ps_key_hash(key);
    struct ps_hash_map *part = &t->current->partitions[PS_CANDIDATE][ps_partition_of(hash)];
    struct ps_item_pool *pool = &t->current->pools[PS_CANDIDATE];
    uint32_t number = ps_hash_map_find(part, pool, key, hash, true);
    struct ps_hash_item *item = item_at(part, pool, number);
    uint64_t earlier = item ? ps_load_integer(item->body, 4) : 0;
    /* A resume may have lowered the minimum to a count that the key has already. */
    bool is_due = PS_MAX(earlier, 1) >= t->config.admit_after;
    if (!is_due && t->epoch != counted_epoch(t, total_step - t->spec->prior_global_steps))
        return 0;
    if (item && ps_overlay_preserve(t->current->older, PS_CANDIDATE, item, err) < 0)
        return -1;
    uint64_t epoch_start = ps_total_step(t, t->epoch * t->epoch_versions);
    bool has_count = item && (t->epoch == 0 || item->last_used > epoch_start);
    frequencies = PS_MAX(frequencies, 1) + (has_count ? earlier : 0);
    if (is_due || frequencies >= t->config.admit_after) {
        if (item)
            ps_hash_map_remove(part, pool, number);
        return 1;
    }
    if (!item)
        item = ps_hash_map_add(part, pool, key, err);
    if (!item)
        return -1;
    item->last_used = total_step;
    ps_store_integer(item->body, frequencies, 4);
    return 0;
}

static struct ps_hash_item *add_row(struct ps_embedding_table *t, uint64_t key,
                                    struct ps_decay decay, struct ps_error *err)
{
    struct ps_hash_item *item =
        ps_hash_map_add(&t->current->partitions[PS_ROW][ps_partition_of(ps_key_hash(key))],
                        &t->current->pools[PS_ROW], key, err);
    if (!item)
        return NULL;
    float *floats = floats_of(t, item);
    ps_row_note_decay(t->form, item->body, decay);
    write_initial_values(t, key, floats);
    memset(floats + t->form.width, 0, ps_row_state_size(t->form));
    return item;
}

int ps_embedding_table_begin_step(struct ps_embedding_table *t, double rate, double rate_factor,
                                  uint64_t version, struct ps_error *err)
{
    uint64_t total_step = ps_total_step(t, version);
    if (total_step > PS_LAST_USED_MAX)
        return ps_fail(err,
                       "embedding tables are limited to %u steps, with those before a warm start; "
                       "--init-weights-only starts the count anew",
                       PS_LAST_USED_MAX);
    if (t->spec->is_frozen)
        return 0;
    t->step = (struct ps_table_step){.total_step = (uint32_t)total_step,
                                     .decay_before = t->current->state.decay,
                                     .update = ps_row_update_of(&t->config, t->form.width,
                                                                rate * rate_factor,
                                                                t->spec->prior_steps + version)};
    ps_decay_advance(&t->current->state.decay, 1 - rate * t->config.weight_decay);
    return 0;
}

int ps_embedding_table_end_step(struct ps_embedding_table *t, struct ps_error *err)
{
    return t->spec->is_frozen ? 0 : ps_embedding_table_evict(t, t->step.total_step, err);
}

static int update_row(struct ps_embedding_table *t, uint64_t key, uint32_t frequency,
                      const float *gradient, struct ps_error *err)
{
    struct ps_hash_item *item = find_row(t->current, key);
    int result = item ? ps_overlay_preserve(t->current->older, PS_ROW, item, err)
                      : count_frequencies(t, key, frequency, t->step.total_step, err);
    if (result == 1)
        item = add_row(t, key, t->step.decay_before, err);
    if (result < 0 || (result == 1 && !item))
        return ps_fail_prefix(err, "table %s", t->spec->name);
    if (!item)
        return 0;
    item->last_used = t->step.total_step;
    if (t->form.decays) {
        ps_row_read(t->form, item->body, t->current->state.decay, floats_of(t, item));
        ps_row_note_decay(t->form, item->body, t->current->state.decay);
    }
    ps_row_update_apply(&t->step.update, floats_of(t, item), gradient);
    return 0;
}

int ps_table_group_update(struct ps_table_group group, struct ps_group_gradient gradient,
                          struct ps_error *err)
{
    for (size_t m = 0; m < group.count; m++) {
        struct ps_embedding_table *t = group.tables[m];
        for (size_t i = 0; !t->spec->is_frozen && i < gradient.count; i++) {
            size_t at = gradient.positions ? gradient.positions[i] : i;
            if (update_row(t, gradient.keys[at], gradient.frequencies[at],
                           gradient.gradients[m] + at * t->form.width, err) < 0)
                return -1;
        }
    }
    return 0;
}

bool ps_table_group_read(struct ps_table_group group, uint64_t version, bool is_training,
                         const uint64_t *keys, size_t key_count, float *const *rows,
                         uint8_t *const *has_row)
{
    for (size_t m = 0; m < group.count; m++)
        if (!read_rows(group.tables[m], version, is_training, keys, key_count, rows[m],
                       has_row ? has_row[m] : NULL))
            return false;
    return true;
}

int ps_embedding_table_apply(struct ps_embedding_table *t, const struct ps_batch_rows *set,
                             double rate, double rate_factor, uint64_t version,
                             struct ps_error *err)
{
    const float *gradients = set->gradient;
    struct ps_group_gradient gradient = {.keys = set->keys,
                                         .frequencies = set->frequencies,
                                         .gradients = &gradients,
                                         .count = set->count};
    if (ps_embedding_table_begin_step(t, rate, rate_factor, version, err) < 0 ||
        ps_table_group_update((struct ps_table_group){&t, 1}, gradient, err) < 0)
        return -1;
    return ps_embedding_table_end_step(t, err);
}
