/* Checkpoints hold rows under these keys, so the hashing rules can never change. */
#include "data/feature_keys.h"

#include "base/canonical_id.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

enum { KEYS_MAX = 1 << 28 };

int ps_feature_keys_open(struct ps_feature_keys *k, struct ps_arena *arena, size_t capacity,
                         struct ps_error *err)
{
    const struct ps_lookup *lookup = k->lookup;
    k->records = ps_arena_allocate(arena, capacity, sizeof *k->records, err);
    k->ends = ps_arena_allocate(arena, capacity, sizeof *k->ends, err);
    k->seeds = ps_arena_allocate(arena, lookup->source_count, sizeof *k->seeds, err);
    if (!k->records || !k->ends || !k->seeds)
        return -1;
    for (size_t s = 0; s < lookup->source_count; s++)
        k->seeds[s] = XXH3_64bits(lookup->sources[s].name, strlen(lookup->sources[s].name));
    return 0;
}

void ps_feature_keys_close(struct ps_feature_keys *k)
{
    free(k->keys);
    free(k->picks);
}

static uint64_t integer_of(double number)
{
    if (isnan(number))
        return (uint64_t)PS_MISSING_I64;
    if (number == trunc(number) && fabs(number) < 0x1p63)
        return (uint64_t)(int64_t)number;
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static uint64_t bucket_of(const struct ps_key_source *source, double number)
{
    if (isnan(number))
        return integer_of(number);
    if (source->digit_count) {
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        bits &= UINT64_MAX << (53 - source->digit_count);
        memcpy(&number, &bits, sizeof bits);
        return integer_of(number);
    }
    size_t low = 0, high = source->edge_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (source->edges[middle] <= number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* One field's column. */
struct column {
    const struct ps_field *field;
    const uint8_t *values;
    size_t size; /* of a record's array */
};

static struct column column_of(const struct ps_feature_keys *k, const struct ps_batch *batch,
                               size_t field)
{
    const struct ps_field *found = &k->schema->fields[field];
    return (struct column){found, batch->columns[field], ps_field_size(found)};
}

static struct ps_span value_at(const struct column *c, size_t record)
{
    return c->field->form == PS_FORM_ARRAY
               ? (struct ps_span){c->values + record * c->size, c->size}
               : ((const struct ps_span *)(const void *)c->values)[record];
}

static size_t count_items(const struct ps_field *field, struct ps_span value)
{
    if (field->form <= PS_FORM_LIST)
        return value.size / ps_dtype_size(field->dtype);
    if (field->form != PS_FORM_TEXTS)
        return 1;
    size_t count = 0;
    for (struct ps_cursor texts = {value}; texts.rest.size > 0 && !texts.failed; count++)
        ps_get_span(&texts);
    return count;
}

static bool is_list(const struct ps_field *field)
{
    return field->form == PS_FORM_LIST || field->form == PS_FORM_TEXTS;
}

/* Makes room, and leaves in `ends` where each record's picks start. */
static int lay_out(struct ps_feature_keys *k, const struct ps_batch *batch, struct ps_error *err)
{
    size_t fixed_count = 0;
    memset(k->ends, 0, batch->count * sizeof *k->ends);
    for (size_t s = 0; s < k->lookup->source_count; s++) {
        const struct ps_key_source *source = &k->lookup->sources[s];
        struct column c = column_of(k, batch, source->field);
        if (!is_list(c.field))
            fixed_count += source->is_crossed ? 0 : ps_shape_count(&c.field->shape);
        for (size_t r = 0; is_list(c.field) && r < batch->count; r++)
            k->ends[r] += count_items(c.field, value_at(&c, r));
    }
    k->count = 0;
    for (size_t r = 0; r < batch->count; r++) {
        size_t count = fixed_count + k->ends[r];
        k->ends[r] = k->count;
        k->count += count;
    }
    if (k->count > KEYS_MAX)
        return ps_fail(err, "a batch holds %zu keys, over the limit of 2^28; reduce the batch size",
                       k->count);
    if (ps_grow(&k->keys, &k->key_capacity, k->count + 1, sizeof *k->keys, err) < 0 ||
        ps_grow(&k->picks, &k->pick_capacity, k->count + 1, sizeof *k->picks, err) < 0)
        return -1;
    for (size_t r = 0; r < batch->count; r++)
        k->records[r] = (struct ps_bag_entries){
            k->picks + k->ends[r], k->picks + (r + 1 < batch->count ? k->ends[r + 1] : k->count)};
    return 0;
}

/* An id has one key, whether its column came out as integers or as texts. */
static uint64_t key_of_canonical(struct ps_span text, uint64_t seed)
{
    struct ps_id_buffer room;
    int64_t integer = PS_MISSING_I64;
    if (ps_id_may_be_noncanonical(text))
        text = ps_id_canonical(text, &room);
    if (text.size == 0 || ps_id_to_integer(text, &integer))
        return ps_random_draw(seed, (uint64_t)integer);
    return XXH3_64bits_withSeed(text.data, text.size, seed);
}

static void make_keys(const struct ps_key_source *source, const struct ps_field *field,
                      uint64_t seed, struct ps_span value, size_t count, uint64_t *keys)
{
    if (field->form > PS_FORM_LIST) {
        struct ps_cursor texts = {value};
        for (size_t i = 0; i < count; i++) {
            struct ps_span text = field->form == PS_FORM_TEXTS ? ps_get_span(&texts) : value;
            keys[i] = ps_field_is_canonical(field)
                          ? key_of_canonical(text, seed)
                          : XXH3_64bits_withSeed(text.data, text.size, seed);
        }
    } else if (source->digit_count || source->edge_count) {
        /* The elements of an array are different features, so each has its own seed. */
        for (size_t i = 0; i < count; i++)
            keys[i] = ps_random_draw(seed + (is_list(field) ? 0 : i),
                                     bucket_of(source, ps_dtype_read(field->dtype, value.data, i)));
    } else if (field->dtype == PS_I64) {
        for (size_t i = 0; i < count; i++) {
            uint64_t integer;
            memcpy(&integer, value.data + i * sizeof integer, sizeof integer);
            keys[i] = ps_random_draw(seed, integer);
        }
    } else {
        for (size_t i = 0; i < count; i++)
            keys[i] = ps_random_draw(seed, integer_of(ps_dtype_read(field->dtype, value.data, i)));
    }
}

static int weigh(const struct column *items, const struct column *weights, size_t record,
                 struct ps_bag_entry *picks, size_t count, struct ps_error *err)
{
    struct ps_span value = value_at(weights, record);
    if (count_items(weights->field, value) != count)
        return ps_fail(err, "a record has %zu items in `%s`, but %zu in `%s`", count,
                       items->field->name, count_items(weights->field, value),
                       weights->field->name);
    for (size_t i = 0; i < count; i++) {
        double weight = ps_dtype_read(weights->field->dtype, value.data, i);
        picks[i].weight = isnan(weight) ? 1 : (float)weight;
    }
    return 0;
}

static void take_mean(struct ps_bag_entry *picks, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += picks[i].weight;
    for (size_t i = 0; i < count; i++)
        picks[i].weight = total == 0 ? 0 : (float)(picks[i].weight / total);
}

static void cross(struct ps_feature_keys *k, const struct ps_batch *batch, size_t s)
{
    const struct ps_key_source *source = &k->lookup->sources[s];
    struct column c = column_of(k, batch, source->field);
    for (size_t r = 0; r < batch->count; r++) {
        uint64_t key, *before = &k->keys[k->ends[r] - 1];
        make_keys(source, c.field, k->seeds[s], value_at(&c, r), 1, &key);
        *before = ps_random_draw(*before, key);
    }
}

static int fill_slots(struct ps_feature_keys *k, const struct ps_batch *batch, size_t s,
                      size_t slot, struct ps_error *err)
{
    const struct ps_key_source *source = &k->lookup->sources[s];
    bool has_weights = source->weight_field != PS_NO_FIELD;
    struct column c = column_of(k, batch, source->field),
                  weights = has_weights ? column_of(k, batch, source->weight_field) : c;
    /* The items of a list share one slot, and those of an array each have their own. */
    size_t slot_step = is_list(c.field) ? 0 : 1;
    size_t count = ps_shape_count(&c.field->shape);
    for (size_t r = 0; r < batch->count; r++) {
        struct ps_span value = value_at(&c, r);
        struct ps_bag_entry *picks = k->picks + k->ends[r];
        count = is_list(c.field) ? count_items(c.field, value) : count;
        make_keys(source, c.field, k->seeds[s], value, count, k->keys + k->ends[r]);
        for (size_t i = 0; i < count; i++)
            picks[i] = (struct ps_bag_entry){(uint32_t)(slot + i * slot_step), .weight = 1};
        if (has_weights && weigh(&c, &weights, r, picks, count, err) < 0)
            return -1;
        if (source->takes_mean && is_list(c.field))
            take_mean(picks, count);
        k->ends[r] += count;
    }
    return 0;
}

int ps_feature_keys_read(struct ps_feature_keys *k, const struct ps_batch *batch,
                         struct ps_error *err)
{
    if (lay_out(k, batch, err) < 0)
        return -1;
    for (size_t s = 0, slot = 0; s < k->lookup->source_count; s++) {
        const struct ps_key_source *source = &k->lookup->sources[s];
        if (source->is_crossed) {
            cross(k, batch, s);
            continue;
        }
        if (fill_slots(k, batch, s, slot, err) < 0)
            return -1;
        slot += ps_shape_count(&k->schema->fields[source->field].shape);
    }
    return 0;
}
