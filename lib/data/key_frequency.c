#include "data/key_frequency.h"

#include "schema/time_feature.h"

#include <stdlib.h>

/* One lookup's use of a field, or of a cross. All uses of a field list the same values in the same
 * order. */
struct ps_field_use {
    const struct ps_key_source *sources; /* more than one for a cross */
    size_t source_count;
    size_t lookup, table, first_slot, slot_count;
    const char *name;

    uint32_t *rows; /* [count]: the row of each value in the batch */
    size_t count, capacity;
};

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

/* A time's hour and its weekday are two values. */
static int compare_sources(const struct ps_key_source *a, const struct ps_key_source *b)
{
    int order = compare_sizes(a->field, b->field);
    return order ? order : strcmp(a->time ? a->name : "", b->time ? b->name : "");
}

/* Single fields come before crosses. */
static int compare_fields(const struct ps_field_use *a, const struct ps_field_use *b)
{
    int order = compare_sizes(a->source_count, b->source_count);
    for (size_t i = 0; order == 0 && i < a->source_count; i++)
        order = compare_sources(&a->sources[i], &b->sources[i]);
    return order;
}

static int compare_uses(const void *left, const void *right)
{
    const struct ps_field_use *a = left, *b = right;
    int order = compare_fields(a, b);
    return order ? order : compare_sizes(a->table, b->table);
}

static int list_uses(struct ps_key_frequency *o, struct ps_arena *arena, size_t lookup,
                     struct ps_error *err)
{
    const struct ps_feature_keys *k = &o->keys[lookup];
    struct ps_field_use *use = NULL;
    size_t slot_count = 0;
    for (size_t s = 0; s < k->lookup->source_count; s++) {
        const struct ps_key_source *source = &k->lookup->sources[s];
        const struct ps_field *field = &k->schema->fields[source->field];
        const char *label = ps_key_source_label(source, k->schema);
        if (use && source->is_crossed) {
            use->source_count++;
            use->name = ps_arena_print(arena, err, "%.1000s:%s", use->name, label);
            if (!use->name)
                return -1;
            continue;
        }
        use = ps_arena_push(arena, &o->uses, &o->use_count, sizeof *use, err);
        if (!use)
            return -1;
        *use = (struct ps_field_use){.sources = source,
                                     .source_count = 1,
                                     .lookup = lookup,
                                     .table = k->lookup->table,
                                     .first_slot = slot_count,
                                     .slot_count = ps_shape_count(&field->shape),
                                     .name = label};
        slot_count += use->slot_count;
    }
    o->slot_uses[lookup] = ps_arena_allocate(arena, slot_count, sizeof(uint32_t), err);
    return o->slot_uses[lookup] ? 0 : -1;
}

int ps_key_frequency_open(struct ps_key_frequency *o, struct ps_arena *arena, struct ps_error *err)
{
    o->slot_uses = ps_arena_allocate(arena, o->lookup_count, sizeof *o->slot_uses, err);
    if (!o->slot_uses)
        return -1;
    for (size_t l = 0; l < o->lookup_count; l++)
        if (o->keys[l].lookup && list_uses(o, arena, l, err) < 0)
            return -1;
    if (o->use_count > 0)
        qsort(o->uses, o->use_count, sizeof *o->uses, compare_uses);
    for (size_t u = 0; u < o->use_count; u++) {
        const struct ps_field_use *use = &o->uses[u];
        for (size_t slot = use->first_slot; slot < use->first_slot + use->slot_count; slot++)
            o->slot_uses[use->lookup][slot] = (uint32_t)u;
        o->has_repeats |= u > 0 && compare_uses(use - 1, use) == 0;
    }
    return 0;
}

void ps_key_frequency_close(struct ps_key_frequency *o)
{
    for (size_t u = 0; u < o->use_count; u++)
        free(o->uses[u].rows);
}

/* Where all records have the same slots, a use's picks are at a fixed stride. */
static int copy_rows(struct ps_field_use *use, const struct ps_feature_keys *k,
                     struct ps_error *err)
{
    size_t slot_count = k->slot_count, record_count = k->count / slot_count,
           width = use->slot_count;
    use->count = record_count * width;
    if (ps_grow(&use->rows, &use->capacity, use->count, sizeof *use->rows, err) < 0)
        return -1;
    for (size_t i = 0; i < width; i++) {
        const struct ps_bag_entry *picks = k->picks + use->first_slot + i;
        for (size_t r = 0; r < record_count; r++)
            use->rows[r * width + i] = picks[r * slot_count].row;
    }
    return 0;
}

static int deal_rows(struct ps_key_frequency *o, size_t lookup, struct ps_error *err)
{
    const struct ps_feature_keys *k = &o->keys[lookup];
    for (const struct ps_bag_entry *pick = k->picks, *end = pick + k->count; pick < end;) {
        /* A list's items follow each other. */
        size_t count = 1;
        while (pick + count < end && pick[count].slot == pick->slot)
            count++;
        struct ps_field_use *use = &o->uses[o->slot_uses[lookup][pick->slot]];
        if (use->count + count > use->capacity &&
            ps_grow(&use->rows, &use->capacity, use->count + count, sizeof *use->rows, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            use->rows[use->count + i] = pick[i].row;
        use->count += count;
        pick += count;
    }
    return 0;
}

/* Gives each use the rows of its picks. */
static int sort_rows(struct ps_key_frequency *o, struct ps_error *err)
{
    for (struct ps_field_use *use = o->uses; use < o->uses + o->use_count; use++) {
        const struct ps_feature_keys *k = &o->keys[use->lookup];
        use->count = 0;
        if (k->are_picks_uniform && copy_rows(use, k, err) < 0)
            return -1;
    }
    for (size_t l = 0; l < o->lookup_count; l++)
        if (o->keys[l].count > 0 && !o->keys[l].are_picks_uniform && deal_rows(o, l, err) < 0)
            return -1;
    return 0;
}

/* Whether any use from `first` up to this one has the same row for that value. */
static bool is_repeat(const struct ps_field_use *first, const struct ps_field_use *use,
                      size_t value)
{
    while (first->rows[value] != use->rows[value])
        first++;
    return first < use;
}

int ps_key_frequency_discount_repeats(struct ps_key_frequency *o, uint32_t *const *frequencies,
                                      struct ps_error *err)
{
    if (!o->has_repeats)
        return 0;
    if (sort_rows(o, err) < 0)
        return -1;
    for (const struct ps_field_use *use = o->uses, *first = use; use < o->uses + o->use_count;
         use++) {
        if (compare_uses(first, use) != 0)
            first = use;
        for (size_t i = 0; first < use && i < use->count; i++)
            if (is_repeat(first, use, i))
                frequencies[use->table][use->rows[i]]--;
    }
    return 0;
}

/* The uses are all those of one field. */
static uint64_t count_unknown(const struct ps_field_use *first, const struct ps_field_use *end,
                              const struct ps_batch_rows *sets)
{
    uint64_t count = 0;
    if (end - first == 1) {
        const uint8_t *has_row = sets[first->table].has_row;
        for (size_t i = 0; i < first->count; i++)
            count += !has_row[first->rows[i]];
        return count;
    }
    for (size_t i = 0; i < first->count; i++) {
        bool is_known = true;
        for (const struct ps_field_use *use = first; use < end; use++)
            is_known &= sets[use->table].has_row[use->rows[i]];
        count += !is_known;
    }
    return count;
}

int ps_key_frequency_count_unknown(struct ps_key_frequency *o, const struct ps_batch_rows *sets,
                                   struct ps_unknown_keys *sums, struct ps_error *err)
{
    if (sort_rows(o, err) < 0)
        return -1;
    for (size_t first = 0, end = 0, position = 0; first < o->use_count; first = end, position++) {
        const struct ps_field_use *use = &o->uses[first];
        while (end < o->use_count && compare_fields(use, &o->uses[end]) == 0)
            end++;
        struct ps_field_keys counts = {.name = use->name,
                                       .count = use->count,
                                       .unknown_count = count_unknown(use, o->uses + end, sets)};
        if (ps_unknown_keys_add(sums, position, counts, err) < 0)
            return -1;
    }
    return 0;
}
