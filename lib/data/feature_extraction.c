#include "data/feature_extraction.h"

#include "data/key_frequency.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* A table's distinct keys, and room for their rows. */
struct table_keys {
    size_t leader; /* the first table that looks up the same keys; only that one has any */
    size_t count, key_capacity, frequency_capacity, value_capacity, has_row_capacity;
    uint64_t *keys;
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
    struct ps_feature_keys *keys;        /* by lookup, for those of leaders */
    const struct ps_bag_entries **picks; /* by lookup */
    struct ps_key_frequency frequency;
    float **numbers;
    uint32_t *buckets; /* open addressing: a key's row plus one, or 0 */
    size_t bucket_capacity;
};

/* The table's first lookup from that one on, or the number of lookups. */
static size_t next_lookup(const struct ps_feature_spec *plan, size_t table, size_t from)
{
    while (from < plan->lookup_count && plan->lookups[from].table != table)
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
    size_t led = next_lookup(plan, leader, 0); /* the leader's lookup that matches l */
    for (size_t l = 0; l < plan->lookup_count; l++) {
        if (plan->lookups[l].table != table)
            continue;
        if (led == l) {
            f->keys[l] = (struct ps_feature_keys){.lookup = &plan->lookups[l], .schema = f->schema};
            if (ps_feature_keys_open(&f->keys[l], &f->arena, capacity, err) < 0)
                return -1;
        }
        f->picks[l] = f->keys[led].records;
        led = next_lookup(plan, leader, led + 1);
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
    if (!f->tables || !f->keys || !f->picks || !f->numbers)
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
        free(f->tables[t].keys);
        free(f->tables[t].frequencies);
        free(f->tables[t].values);
        free(f->tables[t].has_row);
    }
    for (size_t l = 0; f->keys && l < f->plan->lookup_count; l++)
        ps_feature_keys_close(&f->keys[l]);
    ps_key_frequency_close(&f->frequency);
    free(f->buckets);
    ps_arena_free(&f->arena);
    free(f);
}

/* Gives each pick the number of its distinct key. Keys are hashes already. */
static void number_keys(struct table_keys *c, struct ps_feature_keys *k, uint32_t *buckets,
                        size_t mask)
{
    size_t count = c->count;
    for (size_t i = 0; i < k->count; i++) {
        uint64_t key = k->keys[i];
        size_t at = key & mask;
        while (buckets[at] && c->keys[buckets[at] - 1] != key)
            at = (at + 1) & mask;
        if (!buckets[at]) {
            c->keys[count] = key;
            c->frequencies[count] = 0;
            buckets[at] = (uint32_t)++count;
        }
        k->picks[i].row = buckets[at] - 1;
        c->frequencies[buckets[at] - 1]++;
    }
    c->count = count;
}

static int collect_keys(struct ps_features *f, size_t table, const struct ps_batch *batch,
                        struct ps_error *err)
{
    const struct ps_feature_spec *plan = f->plan;
    struct table_keys *c = &f->tables[table];
    size_t first = next_lookup(plan, table, 0), total = 0, bucket_count = 16;
    for (size_t l = first; l < plan->lookup_count; l = next_lookup(plan, table, l + 1)) {
        if (ps_feature_keys_read(&f->keys[l], batch, err) < 0)
            return -1;
        total += f->keys[l].count;
    }
    if (total >= UINT32_MAX)
        return ps_fail(
            err, "a batch holds over 2^32 keys of one embedding table; reduce the batch size");
    while (bucket_count < 3 * total)
        bucket_count *= 2;
    if (ps_grow(&f->buckets, &f->bucket_capacity, bucket_count, sizeof *f->buckets, err) < 0 ||
        ps_grow(&c->keys, &c->key_capacity, total + 1, sizeof *c->keys, err) < 0 ||
        ps_grow(&c->frequencies, &c->frequency_capacity, total + 1, sizeof *c->frequencies, err) <
            0)
        return -1;
    memset(f->buckets, 0, bucket_count * sizeof *f->buckets);
    c->count = 0;
    for (size_t l = first; l < plan->lookup_count; l = next_lookup(plan, table, l + 1))
        number_keys(c, &f->keys[l], f->buckets, bucket_count - 1);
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

static float read_number(const struct ps_numeric_input *n, size_t index, double x)
{
    if (n->transform == PS_NUMERIC_LOG1P)
        x = copysign(log1p(fabs(x)), x);
    if (n->means)
        x = (x - n->means[index]) / n->deviations[index];
    if (!(fabs(x) <= FLT_MAX))
        return n->missing;
    return n->transform == PS_NUMERIC_IS_MISSING ? 0 : (float)x;
}

static int read_numbers(const struct ps_features *f, const struct ps_numeric_input *n,
                        const struct ps_batch *batch, float *out, struct ps_error *err)
{
    for (size_t i = 0, first = 0; i < n->field_count; i++) {
        const struct ps_field *field = &f->schema->fields[n->fields[i]];
        const uint8_t *column = batch->columns[n->fields[i]];
        size_t count = ps_shape_count(&field->shape);
        for (size_t r = 0; r < batch->count; r++) {
            float *row = out + r * n->count + first;
            for (size_t k = 0; k < count; k++)
                row[k] =
                    read_number(n, first + k, ps_dtype_read(field->dtype, column, r * count + k));
            if (n->refuses_missing && !ps_floats_are_finite(row, count))
                return ps_fail(err,
                               "a value of `%s` is missing or not finite, and the model has no "
                               "number for that; fill it in, or have it taken as 0 with the "
                               "model's fill_missing=true",
                               field->name);
        }
        first += count;
    }
    return 0;
}

int ps_features_read(struct ps_features *f, const struct ps_batch *batch,
                     struct ps_feature_batch *result, struct ps_error *err)
{
    uint32_t *frequencies[PS_TABLES_MAX];
    for (size_t t = 0; t < f->layout->table_count; t++) {
        const struct ps_table_spec *table = &f->layout->tables[t];
        struct table_keys *c = &f->tables[t];
        if ((c->leader == t && collect_keys(f, t, batch, err) < 0) ||
            make_room(c, f->tables[c->leader].count, table->width, err) < 0)
            return ps_fail_prefix(err, "the table %s", table->name);
        frequencies[t] = c->frequencies;
    }
    if (ps_key_frequency_discount_repeats(&f->frequency, frequencies, err) < 0)
        return -1;
    for (size_t n = 0; n < f->plan->numbers_count; n++)
        if (read_numbers(f, &f->plan->numbers[n], batch, f->numbers[n], err) < 0)
            return -1;
    *result = (struct ps_feature_batch){f->picks, (const float *const *)f->numbers};
    return 0;
}

void ps_features_list_rows(const struct ps_features *f, struct ps_batch_rows *sets)
{
    for (size_t t = 0; t < f->layout->table_count; t++) {
        const struct table_keys *leader = &f->tables[f->tables[t].leader];
        sets[t] = (struct ps_batch_rows){.count = leader->count,
                                         .keys = leader->keys,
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
        for (size_t i = 0; leader != t && i < sets[t].count; i++)
            sets[leader].has_row[i] &= sets[t].has_row[i];
    }
    return ps_key_frequency_count_unknown(&f->frequency, sets, sums, err);
}
