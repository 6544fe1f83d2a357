#include "data/key_columns.h"

#include "schema/time_feature.h"

struct ps_hashed_column {
    struct ps_buffer keys, lists;
};

size_t ps_key_sources_find(const struct ps_key_sources *sources, const struct ps_key_source *source)
{
    size_t k = 0;
    while (k < sources->count && (sources->items[k]->field != source->field ||
                                  !ps_key_sources_hash_alike(sources->items[k], source)))
        k++;
    return k;
}

int ps_key_sources_list(struct ps_key_sources *sources, struct ps_arena *arena,
                        const struct ps_feature_spec *spec, struct ps_error *err)
{
    *sources = (struct ps_key_sources){0};
    for (size_t l = 0; l < spec->lookup_count; l++) {
        for (size_t s = 0; s < spec->lookups[l].source_count; s++) {
            const struct ps_key_source *source = &spec->lookups[l].sources[s];
            if (ps_key_sources_find(sources, source) == sources->count &&
                PS_ARENA_APPEND(arena, sources->items, sources->count, source, err) < 0)
                return -1;
        }
    }
    return 0;
}

int ps_key_columns_open(struct ps_key_columns *k, struct ps_arena *arena,
                        const struct ps_feature_spec *spec, const struct ps_schema *schema,
                        struct ps_error *err)
{
    k->schema = schema;
    if (ps_key_sources_list(&k->sources, arena, spec, err) < 0)
        return -1;
    k->columns = ps_arena_allocate(arena, k->sources.count, sizeof *k->columns, err);
    k->hashed = ps_arena_allocate(arena, k->sources.count, sizeof *k->hashed, err);
    return k->columns && k->hashed ? 0 : -1;
}

void ps_key_columns_close(struct ps_key_columns *k)
{
    for (size_t i = 0; k->hashed && i < k->sources.count; i++) {
        ps_buffer_free(&k->hashed[i].keys);
        ps_buffer_free(&k->hashed[i].lists);
    }
    ps_buffer_free(&k->ends);
    ps_buffer_free(&k->values);
    ps_buffer_free(&k->ages);
    ps_buffer_free(&k->scratch);
    ps_item_column_free(&k->column);
}

/* Lays values that vary in size end to end. */
static int join_spans(struct ps_key_columns *k, const struct ps_span *spans, size_t count,
                      struct ps_chunk_column *plain, struct ps_error *err)
{
    size_t size = 0;
    for (size_t r = 0; r < count && size <= UINT32_MAX; r++)
        size += spans[r].size;
    if (size > UINT32_MAX)
        return ps_fail(err, "a batch holds over 4 GiB of one field; reduce the batch size");
    uint32_t *ends = ps_room_reserve(&k->ends, count, sizeof *ends, err);
    uint8_t *values = ps_room_reserve(&k->values, size, 1, err);
    if (!ends || !values)
        return -1;
    for (size_t r = 0, end = 0; r < count; r++) {
        if (spans[r].size > 0)
            memcpy(values + end, spans[r].data, spans[r].size);
        end += spans[r].size;
        ends[r] = (uint32_t)end;
    }
    *plain = (struct ps_chunk_column){values, ends};
    return 0;
}

/* Replaces the column's times by their ages at each record's time in `ats`. */
static int take_ages(struct ps_key_columns *k, const struct ps_time_feature *age,
                     const uint8_t *ats, struct ps_error *err)
{
    struct ps_item_column *c = &k->column;
    double *ages = ps_room_reserve(&k->ages, c->item_count, sizeof *ages, err);
    if (!ages)
        return -1;
    if (!c->item_ends)
        ps_time_feature_read(ages, age, c->entries, ats, c->item_count);
    for (size_t r = 0; c->item_ends && r < c->record_count; r++) {
        struct ps_time_feature fixed = *age;
        size_t first = ps_start_of(c->item_ends, r);
        memcpy(&fixed.at, ats + r * sizeof fixed.at, sizeof fixed.at);
        ps_time_feature_read(ages + first, &fixed, c->entries + first * sizeof(int64_t), NULL,
                             c->item_ends[r] - first);
    }
    c->entries = (const uint8_t *)ages;
    return 0;
}

static int hash_column(struct ps_key_columns *k, size_t number, const struct ps_batch *batch,
                       struct ps_error *err)
{
    const struct ps_key_source *source = k->sources.items[number];
    const struct ps_field *field = &k->schema->fields[source->field];
    struct ps_hashed_column *hashed = &k->hashed[number];
    struct ps_item_column *c = &k->column;
    struct ps_chunk_column plain = {batch->columns[source->field]};
    if ((field->form != PS_FORM_ARRAY &&
         join_spans(k, (const void *)plain.values, batch->count, &plain, err) < 0) ||
        ps_item_column_split(c, field, &plain, batch->count, err) < 0)
        return -1;
    const struct ps_field ages = {.dtype = PS_F64, .form = field->form};
    if (ps_time_feature_is_relative(source->time)) {
        if (take_ages(k, source->time, batch->columns[source->time->at_field], err) < 0)
            return -1;
        field = &ages;
    }
    size_t stride = ps_shape_count(&field->shape);
    uint64_t *keys = ps_room_reserve(&hashed->keys, c->item_count, sizeof *keys, err);
    if (!keys || ps_item_column_hash(c, field, source, keys, stride, &k->scratch, err) < 0)
        return -1;
    k->columns[number] = (struct ps_key_column){keys, stride};
    if (!c->item_ends)
        return 0;
    struct ps_span *lists = ps_room_reserve(&hashed->lists, batch->count, sizeof *lists, err);
    if (!lists)
        return -1;
    for (size_t r = 0; r < batch->count; r++) {
        size_t first = ps_start_of(c->item_ends, r);
        lists[r] = (struct ps_span){(const uint8_t *)(keys + first),
                                    (c->item_ends[r] - first) * sizeof *keys};
    }
    k->columns[number] = (struct ps_key_column){.lists = lists};
    return 0;
}

int ps_key_columns_read(struct ps_key_columns *k, const struct ps_batch *batch,
                        struct ps_error *err)
{
    for (size_t i = 0; i < k->sources.count; i++) {
        const struct ps_key_column *brought = batch->key_columns ? &batch->key_columns[i] : NULL;
        if (brought && (brought->keys || brought->lists))
            k->columns[i] = *brought;
        else if (hash_column(k, i, batch, err) < 0)
            return -1;
    }
    return 0;
}
