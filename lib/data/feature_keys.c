#include "data/feature_keys.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>

enum { KEYS_MAX = 1 << 28, WEIGHT_BLOCK_COUNT = 64 };

/* One source, or several whose keys lie side by side and need nothing but copying. */
struct ps_key_run {
    const struct ps_key_source *source; /* the first */
    struct ps_key_column column;
    size_t first_slot, slot_count;
};

int ps_feature_keys_open(struct ps_feature_keys *k, struct ps_arena *arena,
                         const struct ps_key_sources *sources, size_t capacity,
                         struct ps_error *err)
{
    size_t count = k->lookup->source_count;
    k->records = ps_arena_allocate(arena, capacity, sizeof *k->records, err);
    k->column_numbers = ps_arena_allocate(arena, count, sizeof *k->column_numbers, err);
    k->runs = ps_arena_allocate(arena, count, sizeof *k->runs, err);
    if (!k->records || !k->column_numbers || !k->runs)
        return -1;
    k->are_picks_uniform = true;
    for (size_t s = 0; s < count; s++) {
        const struct ps_key_source *source = &k->lookup->sources[s];
        k->column_numbers[s] = ps_key_sources_find(sources, source);
        if (!source->is_crossed)
            k->slot_count += ps_shape_count(&k->schema->fields[source->field].shape);
        k->are_picks_uniform &= source->weight_field == PS_NO_FIELD &&
                                !ps_field_is_list(&k->schema->fields[source->field]);
    }
    return 0;
}

void ps_feature_keys_close(struct ps_feature_keys *k)
{
    free(k->own_keys);
    free(k->picks);
}

static bool is_plain(const struct ps_key_run *run)
{
    return run->column.keys && !run->source->is_crossed && run->source->weight_field == PS_NO_FIELD;
}

static bool continues(const struct ps_key_run *run, const struct ps_key_run *next)
{
    return is_plain(run) && is_plain(next) && run->column.stride == next->column.stride &&
           run->column.keys + run->slot_count == next->column.keys;
}

static void find_runs(struct ps_feature_keys *k, const struct ps_key_column *columns)
{
    k->run_count = 0;
    for (size_t s = 0, slot = 0; s < k->lookup->source_count; s++) {
        const struct ps_key_source *source = &k->lookup->sources[s];
        struct ps_key_run run = {source, columns[k->column_numbers[s]], slot};
        if (!source->is_crossed)
            run.slot_count = ps_shape_count(&k->schema->fields[source->field].shape);
        slot += run.slot_count;
        if (k->run_count > 0 && continues(&k->runs[k->run_count - 1], &run))
            k->runs[k->run_count - 1].slot_count += run.slot_count;
        else
            k->runs[k->run_count++] = run;
    }
}

static size_t count_keys(const struct ps_key_run *run, size_t record)
{
    return run->column.lists ? run->column.lists[record].size / sizeof(uint64_t) : run->slot_count;
}

static size_t count_all_keys(const struct ps_feature_keys *k, size_t record_count)
{
    size_t count = 0;
    for (const struct ps_key_run *run = k->runs; run < k->runs + k->run_count; run++) {
        if (!run->column.lists)
            count += record_count * run->slot_count;
        for (size_t r = 0; run->column.lists && r < record_count; r++)
            count += count_keys(run, r);
    }
    return count;
}

static void copy_keys(struct ps_feature_keys *k, size_t record_count)
{
    uint64_t *out = k->own_keys;
    const struct ps_key_run *runs_end = k->runs + k->run_count;
    for (size_t r = 0; r < record_count; r++) {
        for (const struct ps_key_run *run = k->runs; run < runs_end; run++) {
            size_t count = count_keys(run, r);
            if (run->column.lists)
                memcpy(out, run->column.lists[r].data, count * sizeof *out);
            else if (run->source->is_crossed)
                out[-1] = ps_random_draw(out[-1], run->column.keys[r * run->column.stride]);
            else if (count == 1)
                *out = run->column.keys[r * run->column.stride];
            else
                memcpy(out, run->column.keys + r * run->column.stride, count * sizeof *out);
            out += count;
        }
    }
}

static int weigh(const struct ps_feature_keys *k, const struct ps_key_source *source,
                 const struct ps_batch *batch, size_t record, struct ps_bag_entry *picks,
                 size_t count, struct ps_error *err)
{
    const struct ps_field *field = &k->schema->fields[source->weight_field];
    const uint8_t *column = batch->columns[source->weight_field];
    struct ps_span value =
        field->form == PS_FORM_ARRAY
            ? (struct ps_span){column + record * ps_field_size(field), ps_field_size(field)}
            : ((const struct ps_span *)(const void *)column)[record];
    if (value.size != count * ps_dtype_size(field->dtype))
        return ps_fail(err, "a record has %zu items in `%s`, but %zu in `%s`", count,
                       k->schema->fields[source->field].name,
                       value.size / ps_dtype_size(field->dtype), field->name);
    for (size_t first = 0; first < count; first += WEIGHT_BLOCK_COUNT) {
        double weights[WEIGHT_BLOCK_COUNT];
        size_t block_count = PS_MIN(count - first, WEIGHT_BLOCK_COUNT);
        ps_numbers_widen(weights, field->dtype, value.data, first, block_count);
        for (size_t i = 0; i < block_count; i++)
            picks[first + i].weight = isnan(weights[i]) ? 1 : (float)weights[i];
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

static int lay_out_run(const struct ps_feature_keys *k, const struct ps_key_run *run,
                       const struct ps_batch *batch, size_t record, struct ps_bag_entry *picks,
                       struct ps_error *err)
{
    size_t count = count_keys(run, record);
    bool takes_mean = run->column.lists && run->source->takes_mean;
    bool has_weights = run->source->weight_field != PS_NO_FIELD && !run->source->is_crossed;
    float weight = takes_mean && count > 0 ? (float)(1.0 / (double)count) : 1;
    /* The items of a list share one slot, and those of an array each have their own. */
    uint32_t slot = (uint32_t)run->first_slot, slot_step = run->column.lists ? 0 : 1;
    for (size_t i = 0; i < count; i++, slot += slot_step)
        picks[i] = (struct ps_bag_entry){slot, .weight = weight};
    if (has_weights && weigh(k, run->source, batch, record, picks, count, err) < 0)
        return -1;
    if (has_weights && takes_mean)
        take_mean(picks, count);
    return 0;
}

static int lay_out_picks(struct ps_feature_keys *k, const struct ps_batch *batch,
                         struct ps_error *err)
{
    if (batch->count <= k->laid_out_count)
        return 0;
    k->laid_out_count = 0;
    if (ps_grow(&k->picks, &k->pick_capacity, k->count + 1, sizeof *k->picks, err) < 0)
        return -1;
    struct ps_bag_entry *picks = k->picks;
    for (size_t r = 0; r < batch->count; r++) {
        k->records[r].first = picks;
        for (const struct ps_key_run *run = k->runs; run < k->runs + k->run_count; run++) {
            if (lay_out_run(k, run, batch, r, picks, err) < 0)
                return -1;
            picks += count_keys(run, r);
        }
        k->records[r].end = picks;
    }
    k->laid_out_count = k->are_picks_uniform ? batch->count : 0;
    return 0;
}

int ps_feature_keys_read(struct ps_feature_keys *k, const struct ps_batch *batch,
                         const struct ps_key_column *columns, struct ps_error *err)
{
    find_runs(k, columns);
    k->count = count_all_keys(k, batch->count);
    if (k->count > KEYS_MAX)
        return ps_fail(err, "a batch holds %zu keys, over the limit of 2^28; reduce the batch size",
                       k->count);
    if (k->run_count == 1 && k->runs->column.keys &&
        k->runs->column.stride == k->runs->slot_count) {
        k->keys = k->runs->column.keys;
    } else {
        if (ps_grow(&k->own_keys, &k->key_capacity, k->count + 1, sizeof *k->own_keys, err) < 0)
            return -1;
        copy_keys(k, batch->count);
        k->keys = k->own_keys;
    }
    return lay_out_picks(k, batch, err);
}
