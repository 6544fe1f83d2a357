/* Updates a group of tables: admits keys, creates their rows and applies the optimizer.
 *
 * Threads share the keys by partition. Each partition gets its keys in the order given, so the
 * members of a group keep the same item numbers. */
#include "embedding/key_batch.h"
#include "embedding/row_copy.h"
#include "embedding/table_internal.h"

struct update {
    struct ps_table_group group;
    struct ps_group_gradient gradient;
    size_t task_count;
    atomic_bool has_failed;
    struct ps_error *err; /* the first task that fails writes it */
};

struct batch {
    struct ps_key_batch keys;
    struct ps_key_subset all;
    uint32_t positions[PS_KEY_BATCH_MAX]; /* in the gradient */
    const uint32_t *frequencies;          /* by those positions */
    struct ps_item_numbers leader;
};

static float *floats_of(const struct ps_embedding_table *t, struct ps_hash_item *item)
{
    return (void *)(item->body + ps_row_floats_offset(t->form));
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
static int count_frequencies(struct ps_embedding_table *t, uint64_t key, uint64_t hash,
                             uint64_t frequencies, struct ps_error *err)
{
    struct ps_hash_map *part = &t->current->partitions[PS_CANDIDATE][ps_partition_of(hash)];
    struct ps_item_pool *pool = &t->current->pools[PS_CANDIDATE];
    uint32_t number = ps_hash_map_find(part, pool, key, hash, true);
    struct ps_hash_item *item =
        number == PS_KEY_NOT_FOUND ? NULL : ps_hash_map_at(part, pool, number);
    uint64_t earlier = item ? ps_load_integer(item->body, 4) : 0;
    /* A resume may have lowered the minimum to a count that the key has already. */
    bool is_due = PS_MAX(earlier, 1) >= t->config.admit_after;
    if (!is_due && t->epoch != counted_epoch(t, t->step.total_step - t->spec->prior_global_steps))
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
    item->last_used = t->step.total_step;
    ps_store_integer(item->body, frequencies, 4);
    return 0;
}

/* Brings an overlay's buckets and items for the keys into the cache. */
static void prefetch_entries(const struct ps_overlay *overlay, enum ps_entry_kind kind,
                             const struct batch *b, const struct ps_key_subset *keys)
{
    struct ps_item_search search = {overlay->partitions[kind], &overlay->pools[kind]};
    struct ps_found_items unused;
    ps_key_batch_find(&b->keys, keys, search, &unused);
}

/* Counts the keys that have no row, and leaves in the subset those that get one. */
static int admit(struct ps_embedding_table *t, const struct batch *b, struct ps_key_subset *keys,
                 struct ps_error *err)
{
    if (t->step.admits_all)
        return 0;
    /* Each is looked up again, because a removal moves another candidate. */
    prefetch_entries(t->current, PS_CANDIDATE, b, keys);
    ps_key_batch_prefetch_room(&b->keys, keys, t->current->partitions[PS_CANDIDATE],
                               &t->current->pools[PS_CANDIDATE]);
    size_t admitted_count = 0;
    for (size_t i = 0; i < keys->count; i++) {
        uint16_t at = keys->at[i];
        int result = count_frequencies(t, b->keys.keys[at], b->keys.hashes[at],
                                       b->frequencies[b->positions[at]], err);
        if (result < 0)
            return -1;
        keys->at[admitted_count] = at;
        admitted_count += (size_t)result;
    }
    keys->count = admitted_count;
    return 0;
}

/* Gives the missing keys their rows, after which they count as found. */
static int add_rows(struct ps_embedding_table *t, const struct batch *b,
                    struct ps_found_items *items, struct ps_error *err)
{
    uint64_t keys[PS_KEY_BATCH_MAX];
    float *rows[PS_KEY_BATCH_MAX];
    struct ps_item_pool *pool = &t->current->pools[PS_ROW];
    size_t count = items->missing.count;
    ps_key_batch_prefetch_room(&b->keys, &items->missing, t->current->partitions[PS_ROW], pool);
    for (size_t i = 0; i < count; i++) {
        uint16_t at = items->missing.at[i];
        keys[i] = b->keys.keys[at];
        struct ps_hash_item *item =
            ps_hash_map_add(&t->current->partitions[PS_ROW][ps_partition_of(b->keys.hashes[at])],
                            pool, keys[i], err);
        if (!item)
            return -1;
        items->items[at] = item;
        items->found.at[items->found.count++] = at;
        rows[i] = floats_of(t, item);
    }
    ps_write_initial_values(t, keys, count, rows);
    size_t state_count = ps_row_state_size(t->form) / sizeof(float);
    for (size_t i = 0; state_count > 0 && i < count; i++)
        ps_row_zero(rows[i] + t->form.width, state_count);
    for (size_t i = 0; t->form.decays && i < count; i++)
        ps_row_note_decay(t->form, items->items[items->missing.at[i]]->body, t->step.decay_before);
    return 0;
}

/* Copies to the newest snapshot the rows that change for the first time since it was taken. */
static int preserve_rows(struct ps_overlay *snapshot, const struct batch *b,
                         const struct ps_found_items *items, struct ps_error *err)
{
    struct ps_key_subset old = {0};
    for (size_t i = 0; i < items->found.count; i++) {
        old.at[old.count] = items->found.at[i];
        old.count += items->items[items->found.at[i]]->last_used <= snapshot->total_step;
    }
    prefetch_entries(snapshot, PS_ROW, b, &old);
    ps_key_batch_prefetch_room(&b->keys, &old, snapshot->partitions[PS_ROW],
                               &snapshot->pools[PS_ROW]);
    for (size_t i = 0; i < old.count; i++)
        if (ps_overlay_preserve(snapshot, PS_ROW, items->items[old.at[i]], err) < 0)
            return -1;
    return 0;
}

static void apply_gradients(const struct ps_embedding_table *t, const struct batch *b,
                            const struct ps_found_items *items, const float *gradient)
{
    float *rows[PS_KEY_BATCH_MAX];
    const float *gradients[PS_KEY_BATCH_MAX];
    size_t count = items->found.count;
    for (size_t i = 0; i < count; i++) {
        uint16_t at = items->found.at[i];
        items->items[at]->last_used = t->step.total_step;
        rows[i] = floats_of(t, items->items[at]);
        gradients[i] = gradient + b->positions[at] * t->form.width;
    }
    for (size_t i = 0; t->form.decays && i < count; i++) {
        uint8_t *body = items->items[items->found.at[i]]->body;
        ps_row_read(t->form, body, t->current->state.decay, rows[i]);
        ps_row_note_decay(t->form, body, t->current->state.decay);
    }
    ps_row_update_apply(&t->step.update, rows, gradients, count);
}

static int update_batch(struct ps_embedding_table *t, struct batch *b, const float *gradient,
                        struct ps_error *err)
{
    struct ps_item_search search = {.partitions = t->current->partitions[PS_ROW],
                                    .pool = &t->current->pools[PS_ROW],
                                    .used_size = ps_row_size(t->form),
                                    .leader = &b->leader};
    struct ps_found_items items;
    ps_key_batch_find(&b->keys, &b->all, search, &items);
    if ((t->current->older && preserve_rows(t->current->older, b, &items, err) < 0) ||
        admit(t, b, &items.missing, err) < 0 || add_rows(t, b, &items, err) < 0)
        return ps_fail_prefix(err, "table %s", t->spec->name);
    apply_gradients(t, b, &items, gradient);
    return 0;
}

/* Drops the batch's keys from `first` on that are not in the task's partitions. */
static void keep_own_keys(const struct update *u, size_t task, size_t first, struct batch *b)
{
    const struct ps_embedding_table *t = u->group.tables[0];
    size_t held_count = t->end_partition - t->first_partition, count = first;
    size_t own_first = t->first_partition + task * held_count / u->task_count;
    size_t own_end = t->first_partition + (task + 1) * held_count / u->task_count;
    for (size_t i = first, end = b->keys.count; i < end; i++) {
        uint64_t hash = b->keys.hashes[i];
        b->positions[count] = b->positions[i];
        b->keys.keys[count] = b->keys.keys[i];
        b->keys.hashes[count] = hash;
        count += ps_partition_of(hash) - own_first < own_end - own_first;
    }
    b->keys.count = count;
}

/* Fills the batch with a task's keys from `next` on, and returns where to go on. */
static size_t take_keys(const struct update *u, size_t task, size_t next, struct batch *b)
{
    struct ps_group_gradient g = u->gradient;
    b->keys.count = 0;
    while (next < g.count && b->keys.count < PS_KEY_BATCH_MAX - PS_KEY_BATCH_MAX / 4) {
        size_t first = b->keys.count, end = PS_MIN(first + g.count - next, PS_KEY_BATCH_MAX);
        for (size_t i = first; i < end; i++, next++) {
            b->positions[i] = g.positions ? g.positions[next] : (uint32_t)next;
            b->keys.keys[i] = g.keys[b->positions[i]];
        }
        b->keys.count = end;
        ps_key_batch_hash(&b->keys, first);
        if (u->task_count > 1)
            keep_own_keys(u, task, first, b);
    }
    ps_key_subset_fill(&b->all, b->keys.count);
    b->leader.partitions = NULL;
    return next;
}

static void update_task(void *argument, size_t task, size_t thread)
{
    struct update *u = argument;
    struct batch b;
    b.frequencies = u->gradient.frequencies;
    for (size_t next = 0; next < u->gradient.count;) {
        next = take_keys(u, task, next, &b);
        for (size_t m = 0; m < u->group.count; m++) {
            struct ps_embedding_table *t = u->group.tables[m];
            struct ps_error err;
            if (t->spec->is_frozen || update_batch(t, &b, u->gradient.gradients[m], &err) == 0)
                continue;
            if (!atomic_exchange(&u->has_failed, true))
                *u->err = err;
            return;
        }
    }
}

int ps_table_group_update(struct ps_table_group group, struct ps_group_gradient gradient,
                          struct ps_error *err)
{
    struct update u = {.group = group,
                       .gradient = gradient,
                       .task_count = ps_table_group_task_count(group, gradient.count),
                       .err = err};
    if (u.task_count > 1)
        ps_parallel_for_run(group.threads, u.task_count, update_task, &u);
    else if (group.count > 0)
        update_task(&u, 0, 0);
    return u.has_failed ? -1 : 0;
}
