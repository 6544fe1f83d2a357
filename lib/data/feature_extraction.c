#include "data/feature_extraction.h"

#include "data/distinct_keys.h"
#include "data/feature_numbers.h"
#include "data/key_frequency.h"

#include <stdlib.h>

/* Keys are numbered so many at a time, so that the numbers stay in the nearest cache. */
enum { BLOCK_COUNT = 1024 };

/* A table's distinct keys, and room for their rows. */
struct table_keys {
    size_t leader; /* the first table that looks up the same keys; only that one has any */
    size_t frequency_capacity, value_capacity, has_row_capacity;
    struct ps_distinct_keys distinct;
    uint32_t *frequencies;
    uint8_t *has_row;
    float *values;
};

struct ps_features {
    struct ps_arena arena;
    const struct ps_feature_spec *plan;
    const struct ps_schema *schema;
    const struct ps_layout *layout;
    struct table_keys *tables;           /* by table */
    struct ps_feature_keys *keys;        /* by lookup; unopened if it shares picks */
    const struct ps_bag_entries **picks; /* by lookup */
    struct ps_key_frequency frequency;
    float **numbers;
    struct ps_key_columns key_columns;
    struct ps_log1p_table log1p_table;
};

/* The table's first lookup that has those sources. */
static size_t find_lookup(const struct ps_feature_spec *plan, size_t table,
                          const struct ps_key_source *sources)
{
    size_t l = 0;
    while (plan->lookups[l].table != table || plan->lookups[l].sources != sources)
        l++;
    return l;
}

/* The table's first lookup from that one on, or the number of lookups. One that repeats an earlier
 * one's keys is left out, as it shares those picks. */
static size_t next_lookup(const struct ps_feature_spec *plan, size_t table, size_t from)
{
    while (from < plan->lookup_count &&
           (plan->lookups[from].table != table ||
            find_lookup(plan, table, plan->lookups[from].sources) != from))
        from++;
    return from;
}

static bool look_up_the_same(const struct ps_feature_spec *plan, size_t table, size_t other)
{
    for (size_t a = 0, b = 0;; a++, b++) {
        a = next_lookup(plan, table, a);
        b = next_lookup(plan, other, b);
        if (a == plan->lookup_count || b == plan->lookup_count)
            return a == b;
        if (plan->lookups[a].sources != plan->lookups[b].sources)
            return false;
    }
}

static int open_table(struct ps_features *f, size_t table, size_t capacity, struct ps_error *err)
{
    const struct ps_feature_spec *plan = f->plan;
    size_t leader = 0;
    while (!look_up_the_same(plan, leader, table))
        leader++;
    f->tables[table].leader = leader;
    for (size_t l = 0; l < plan->lookup_count; l++) {
        if (plan->lookups[l].table != table)
            continue;
        size_t led = find_lookup(plan, leader, plan->lookups[l].sources);
        if (led == l) {
            f->keys[l] = (struct ps_feature_keys){.lookup = &plan->lookups[l], .schema = f->schema};
            if (ps_feature_keys_open(&f->keys[l], &f->arena, &f->key_columns.sources, capacity,
                                     err) < 0)
                return -1;
        }
        f->picks[l] = f->keys[led].records;
    }
    return 0;
}

static int assemble(struct ps_features *f, size_t capacity, struct ps_error *err)
{
    const struct ps_feature_spec *plan = f->plan;
    struct ps_arena *arena = &f->arena;
    size_t table_count = f->layout->table_count;
    f->tables = ps_arena_allocate(arena, table_count, sizeof *f->tables, err);
    f->keys = ps_arena_allocate(arena, plan->lookup_count, sizeof *f->keys, err);
    f->picks = ps_arena_allocate(arena, plan->lookup_count, sizeof(void *), err);
    f->numbers = ps_arena_allocate(arena, plan->numbers_count, sizeof *f->numbers, err);
    if (!f->tables || !f->keys || !f->picks || !f->numbers ||
        ps_key_columns_open(&f->key_columns, arena, plan, f->schema, err) < 0)
        return -1;
    for (size_t t = 0; t < table_count; t++)
        if (open_table(f, t, capacity, err) < 0)
            return -1;
    for (size_t n = 0; n < plan->numbers_count; n++) {
        f->numbers[n] =
            ps_arena_allocate(arena, capacity, plan->numbers[n].count * sizeof(float), err);
        if (!f->numbers[n])
            return -1;
    }
    f->frequency = (struct ps_key_frequency){f->keys, plan->lookup_count};
    return ps_key_frequency_open(&f->frequency, arena, err);
}

struct ps_features *ps_features_new(const struct ps_feature_spec *plan,
                                    const struct ps_schema *schema, const struct ps_layout *layout,
                                    size_t capacity, struct ps_error *err)
{
    struct ps_features *f = ps_allocate(1, sizeof *f, err);
    if (!f)
        return NULL;
    *f = (struct ps_features){.plan = plan, .schema = schema, .layout = layout};
    if (assemble(f, capacity, err) == 0)
        return f;
    ps_features_free(f);
    return NULL;
}

void ps_features_free(struct ps_features *f)
{
    if (!f)
        return;
    for (size_t t = 0; f->tables && t < f->layout->table_count; t++) {
        ps_distinct_keys_free(&f->tables[t].distinct);
        free(f->tables[t].frequencies);
        free(f->tables[t].values);
        free(f->tables[t].has_row);
    }
    for (size_t l = 0; f->keys && l < f->plan->lookup_count; l++)
        ps_feature_keys_close(&f->keys[l]);
    ps_key_frequency_close(&f->frequency);
    ps_key_columns_close(&f->key_columns);
    ps_arena_free(&f->arena);
    free(f);
}

/* Gives each pick the number of its distinct key, and counts the picks of each. */
static void number_keys(struct table_keys *c, struct ps_feature_keys *k)
{
    uint32_t rows[BLOCK_COUNT], *frequencies = c->frequencies;
    for (size_t first = 0; first < k->count; first += BLOCK_COUNT) {
        size_t count = PS_MIN(k->count - first, BLOCK_COUNT), known_count = c->distinct.count;
        struct ps_bag_entry *picks = k->picks + first;
        ps_distinct_keys_add(&c->distinct, k->keys + first, count, rows);
        memset(frequencies + known_count, 0, (c->distinct.count - known_count) * sizeof *rows);
        for (size_t i = 0; i < count; i++) {
            picks[i].row = rows[i];
            frequencies[rows[i]]++;
        }
    }
}

static bool is_open_for(const struct ps_feature_keys *k, size_t table)
{
    return k->lookup && k->lookup->table == table;
}

static int collect_keys(struct ps_features *f, size_t table, const struct ps_batch *batch,
                        struct ps_error *err)
{
    const struct ps_feature_spec *plan = f->plan;
    struct table_keys *c = &f->tables[table];
    size_t total = 0;
    for (size_t l = 0; l < plan->lookup_count; l++) {
        if (!is_open_for(&f->keys[l], table))
            continue;
        if (ps_feature_keys_read(&f->keys[l], batch, f->key_columns.columns, err) < 0)
            return -1;
        total += f->keys[l].count;
    }
    if (total >= UINT32_MAX)
        return ps_fail(
            err, "a batch holds over 2^32 keys of one embedding table; reduce the batch size");
    if (ps_distinct_keys_reset(&c->distinct, total, err) < 0 ||
        ps_grow(&c->frequencies, &c->frequency_capacity, total + 1, sizeof(uint32_t), err) < 0)
        return -1;
    for (size_t l = 0; l < plan->lookup_count; l++)
        if (is_open_for(&f->keys[l], table))
            number_keys(c, &f->keys[l]);
    return 0;
}

static int make_room(struct table_keys *c, size_t row_count, size_t width, struct ps_error *err)
{
    size_t float_count = row_count * width;
    if (ps_grow(&c->has_row, &c->has_row_capacity, row_count + 1, sizeof *c->has_row, err) < 0)
        return -1;
    if (c->values && float_count <= c->value_capacity)
        return 0;
    free(c->values);
    c->value_capacity = float_count + float_count / 4;
    c->values = ps_allocate_aligned(c->value_capacity * sizeof(float), err);
    return c->values ? 0 : -1;
}

int ps_features_read(struct ps_features *f, const struct ps_batch *batch,
                     struct ps_feature_batch *result, struct ps_error *err)
{
    if (ps_key_columns_read(&f->key_columns, batch, err) < 0)
        return -1;
    uint32_t *frequencies[PS_TABLES_MAX];
    for (size_t t = 0; t < f->layout->table_count; t++) {
        const struct ps_table_spec *table = &f->layout->tables[t];
        struct table_keys *c = &f->tables[t];
        if ((c->leader == t && collect_keys(f, t, batch, err) < 0) ||
            make_room(c, f->tables[c->leader].distinct.count, table->width, err) < 0)
            return ps_fail_prefix(err, "the table %s", table->name);
        frequencies[t] = c->frequencies;
    }
    if (ps_key_frequency_discount_repeats(&f->frequency, frequencies, err) < 0)
        return -1;
    for (size_t n = 0; n < f->plan->numbers_count; n++)
        if (ps_feature_numbers_read(f->numbers[n], &f->plan->numbers[n], f->schema, batch,
                                    &f->log1p_table, err) < 0)
            return -1;
    *result = (struct ps_feature_batch){f->picks, (const float *const *)f->numbers};
    return 0;
}

void ps_features_list_rows(const struct ps_features *f, struct ps_batch_rows *sets)
{
    for (size_t t = 0; t < f->layout->table_count; t++) {
        const struct table_keys *leader = &f->tables[f->tables[t].leader];
        sets[t] = (struct ps_batch_rows){.count = leader->distinct.count,
                                         .keys = leader->distinct.keys,
                                         .frequencies = leader->frequencies,
                                         .values = f->tables[t].values,
                                         .has_row = f->tables[t].has_row};
    }
}

int ps_features_count_unknown(struct ps_features *f, struct ps_batch_rows *sets,
                              struct ps_unknown_keys *sums, struct ps_error *err)
{
    /* Only leaders have lookups, so each answers for the tables that share its keys. */
    for (size_t t = 0; t < f->layout->table_count; t++) {
        size_t leader = f->tables[t].leader;
        uint8_t *all_have_row = sets[leader].has_row;
        const uint8_t *has_row = sets[t].has_row;
        for (size_t i = 0, count = leader == t ? 0 : sets[t].count; i < count; i++)
            all_have_row[i] &= has_row[i];
    }
    return ps_key_frequency_count_unknown(&f->frequency, sets, sums, err);
}
