/* Reads a group of tables. Threads share the keys by position, since nothing changes. */
#include "embedding/key_batch.h"
#include "embedding/row_copy.h"
#include "embedding/table_internal.h"

struct read {
    struct ps_table_group group;
    uint64_t version;
    bool is_training;
    const uint64_t *keys;
    size_t key_count, task_key_count;
    float *const *rows;
    uint8_t *const *has_row;
};

/* One table's part of a batch. */
struct destination {
    const struct ps_embedding_table *table;
    uint64_t total_step;
    struct ps_decay decay;
    float *rows;
    uint8_t *has_row;
};

/* Copies the rows that are no newer than the version, and adds the others to `pending`. */
PS_FOR_EACH_ISA static void copy_rows(struct destination to, const struct ps_found_items *items,
                                      struct ps_key_subset *restrict pending)
{
    struct ps_row_layout form = to.table->form;
    for (size_t i = 0, count = items->found.count; i < count; i++) {
        uint16_t at = items->found.at[i];
        const struct ps_hash_item *item = items->items[at];
        if (item->last_used > to.total_step)
            pending->at[pending->count++] = at;
        else if (form.decays)
            ps_row_read(form, item->body, to.decay, to.rows + at * form.width);
        else
            ps_row_copy(to.rows + at * form.width, (const void *)item->body, form.width);
    }
}

static void fill_missing(struct destination to, bool is_training, const struct ps_key_batch *batch,
                         const struct ps_key_subset *missing)
{
    const struct ps_embedding_table *t = to.table;
    if (to.has_row) {
        memset(to.has_row, 1, batch->count);
        for (size_t i = 0; i < missing->count; i++)
            to.has_row[missing->at[i]] = 0;
    }
    if (is_training && t->config.admit_after <= 1 && !t->spec->is_frozen) {
        uint64_t keys[PS_KEY_BATCH_MAX];
        float *rows[PS_KEY_BATCH_MAX];
        for (size_t i = 0; i < missing->count; i++) {
            keys[i] = batch->keys[missing->at[i]];
            rows[i] = to.rows + missing->at[i] * t->form.width;
        }
        ps_write_initial_values(t, keys, missing->count, rows);
    } else {
        for (size_t i = 0; i < missing->count; i++)
            ps_row_zero(to.rows + missing->at[i] * t->form.width, t->form.width);
    }
}

static void read_batch(struct destination to, bool is_training, const struct ps_key_batch *batch,
                       const struct ps_key_subset *all, struct ps_item_numbers *leader)
{
    const struct ps_embedding_table *t = to.table;
    struct ps_key_subset pending;
    const struct ps_key_subset *wanted = all;
    for (const struct ps_overlay *l = t->current; l && l->total_step >= to.total_step;
         l = l->older) {
        struct ps_item_search search = {.partitions = l->partitions[PS_ROW],
                                        .pool = &l->pools[PS_ROW],
                                        .used_size = ps_row_floats_offset(t->form) +
                                                     t->form.width * sizeof(float),
                                        .leader = l == t->current ? leader : NULL};
        struct ps_found_items items;
        ps_key_batch_find(batch, wanted, search, &items);
        pending = items.missing;
        copy_rows(to, &items, &pending);
        wanted = &pending;
    }
    fill_missing(to, is_training, batch, wanted);
}

static void read_task(void *argument, size_t task, size_t thread)
{
    const struct read *r = argument;
    size_t end = PS_MIN((task + 1) * r->task_key_count, r->key_count);
    for (size_t first = task * r->task_key_count; first < end; first += PS_KEY_BATCH_MAX) {
        struct ps_key_batch batch;
        struct ps_key_subset all;
        struct ps_item_numbers leader;
        leader.partitions = NULL;
        batch.count = PS_MIN(end - first, PS_KEY_BATCH_MAX);
        memcpy(batch.keys, r->keys + first, batch.count * sizeof *batch.keys);
        ps_key_batch_hash(&batch, 0);
        ps_key_subset_fill(&all, batch.count);
        for (size_t m = 0; m < r->group.count; m++) {
            const struct ps_embedding_table *t = r->group.tables[m];
            struct destination to = {.table = t,
                                     .total_step = ps_total_step(t, r->version),
                                     .decay = ps_embedding_table_state(t, r->version)->decay,
                                     .rows = r->rows[m] + first * t->form.width};
            if (r->has_row && r->has_row[m])
                to.has_row = r->has_row[m] + first;
            read_batch(to, r->is_training, &batch, &all, &leader);
        }
    }
}

bool ps_table_group_read(struct ps_table_group group, uint64_t version, bool is_training,
                         const uint64_t *keys, size_t key_count, float *const *rows,
                         uint8_t *const *has_row)
{
    for (size_t m = 0; m < group.count; m++)
        if (!ps_embedding_table_state(group.tables[m], version))
            return false;
    size_t task_count = ps_table_group_task_count(group, key_count);
    struct read r = {.group = group,
                     .version = version,
                     .is_training = is_training,
                     .keys = keys,
                     .key_count = key_count,
                     .task_key_count = ps_divide_up(key_count, task_count),
                     .rows = rows,
                     .has_row = has_row};
    if (task_count == 1)
        read_task(&r, 0, 0);
    else
        ps_parallel_for_run(group.threads, task_count, read_task, &r);
    return true;
}
