#include "data/sampler.h"

#include "base/random.h"

#include <assert.h>
#include <stdlib.h>

struct lane {
    uint64_t first, count; /* positions in the sequence of shuffled chunks */
    uint64_t window_count; /* of records in each window but the last */
    bool is_in_use;
};

struct ps_sampler {
    struct ps_arena arena;
    const struct ps_catalog *catalog;
    struct ps_sampler_rules rules;
    struct lane *lanes;
    size_t lane_count, used_lane_count;
    bool is_even;

    uint64_t epoch;
    size_t *chunks;   /* in the epoch's order */
    uint64_t *starts; /* the position of each chunk's first record in that order */
};

static void cut_lanes(struct ps_sampler *o, uint64_t window_records)
{
    uint64_t record_count = ps_catalog_record_count(o->catalog);
    size_t batch_size = o->rules.batch_size, slot_count = o->rules.slot_count;
    assert(slot_count > 0 && o->lane_count > 0);
    uint64_t batch_count = ps_divide_up(record_count, batch_size);
    for (size_t slot = 0; slot < slot_count && slot < batch_count; slot++)
        o->lanes[slot % o->lane_count].count +=
            ps_divide_up(batch_count - slot, slot_count) * batch_size;
    o->lanes[(batch_count - 1) % slot_count % o->lane_count].count -=
        batch_count * batch_size - record_count;

    uint64_t first = 0;
    for (struct lane *lane = o->lanes; lane < o->lanes + o->lane_count; lane++) {
        lane->first = first;
        first += lane->count;
        if (lane->count > 0)
            lane->window_count =
                ps_divide_up(lane->count, ps_divide_up(lane->count, window_records));
    }
}

struct ps_sampler *ps_sampler_new(const struct ps_catalog *catalog, struct ps_sampler_rules rules,
                                  struct ps_error *err)
{
    struct ps_sampler *o = ps_allocate(1, sizeof *o, err);
    if (!o)
        return NULL;
    uint64_t window_records = ps_divide_up(rules.window_size, ps_catalog_record_size(catalog));
    uint64_t window_count = ps_divide_up(ps_catalog_record_count(catalog), window_records);
    *o = (struct ps_sampler){.catalog = catalog, .rules = rules, .epoch = UINT64_MAX};
    if (catalog->is_stream)
        return o;
    o->is_even = window_count > 1;
    o->lane_count = PS_MIN(window_count, rules.slot_count);
    o->lanes = ps_arena_allocate(&o->arena, o->lane_count, sizeof *o->lanes, err);
    o->chunks = ps_arena_allocate(&o->arena, catalog->chunk_count, sizeof *o->chunks, err);
    o->starts = ps_arena_allocate(&o->arena, catalog->chunk_count, sizeof *o->starts, err);
    if (!o->lanes || !o->chunks || !o->starts) {
        ps_sampler_free(o);
        return NULL;
    }
    cut_lanes(o, window_records);
    return o;
}

void ps_sampler_free(struct ps_sampler *o)
{
    if (o)
        ps_arena_free(&o->arena);
    free(o);
}

static uint64_t epoch_key(const struct ps_sampler *o, const char *purpose)
{
    return ps_random_draw(ps_random_key(o->rules.seed, purpose), o->epoch);
}

/* A permutation in which each two neighbours come from the two halves of [0, total), in a random
 * order, and likewise within each half. So any stretch of it has its share of any range, to within
 * about one, where a plain shuffle is off by the share's square root. */
static uint64_t permute_evenly(uint64_t key, uint64_t total, uint64_t index)
{
    uint64_t first = ps_random_draw(key, 3) % total; /* so that no place is special */
    for (uint64_t count = total; count > 1; index /= 2) {
        bool is_upper_longer = ps_random_draw(key, 0) & 1;
        uint64_t lower_count = (count + !is_upper_longer) / 2;
        bool is_upper = index / 2 == count / 2 ? is_upper_longer
                                               : (ps_random_draw(key, 4 + index / 2) ^ index) & 1;
        first += is_upper ? lower_count : 0;
        count = is_upper ? count - lower_count : lower_count;
        key = ps_random_draw(key, 1 + is_upper);
    }
    return first % total;
}

static void enter_epoch(struct ps_sampler *o, uint64_t epoch)
{
    o->epoch = epoch;
    uint64_t key = epoch_key(o, "chunks"), position = 0;
    for (size_t i = 0, count = o->catalog->chunk_count; i < count; i++) {
        o->chunks[i] =
            o->is_even ? permute_evenly(key, count, i) : ps_random_permute(key, count, i);
        o->starts[i] = position;
        position += ps_catalog_chunk_records(o->catalog, o->chunks[i]);
    }
    for (size_t i = 0; i < o->lane_count; i++)
        o->lanes[i].is_in_use = false;
    o->used_lane_count = 0;
}

static size_t list_in_turn(struct ps_sampler *o, uint64_t batch, uint64_t *records, uint64_t *keys)
{
    uint64_t key = ps_random_key(o->rules.seed, "stream");
    for (size_t i = 0; i < o->rules.batch_size; i++) {
        records[i] = batch * o->rules.batch_size + i;
        keys[i] = ps_random_draw(key, records[i]);
    }
    return o->rules.batch_size;
}

size_t ps_sampler_batch(struct ps_sampler *o, uint64_t epoch, uint64_t batch, uint64_t *records,
                        uint64_t *keys)
{
    if (o->catalog->is_stream)
        return list_in_turn(o, batch, records, keys);
    if (epoch != o->epoch)
        enter_epoch(o, epoch);
    size_t slot = batch % o->rules.slot_count, number = slot % o->lane_count;
    struct lane *lane = &o->lanes[number];
    if (!lane->is_in_use)
        o->used_lane_count++;
    lane->is_in_use = true;

    uint64_t lane_slot_count = ps_divide_up(o->rules.slot_count - number, o->lane_count);
    uint64_t batches_before = batch / o->rules.slot_count * lane_slot_count + slot / o->lane_count;
    uint64_t at = batches_before * o->rules.batch_size;
    uint64_t window_key = epoch_key(o, "windows"), record_key = epoch_key(o, "records");
    size_t count = 0;
    for (; count < o->rules.batch_size && at < lane->count; count++, at++) {
        uint64_t window = at - at % lane->window_count, first = lane->first + window;
        uint64_t position =
            first + ps_random_permute(ps_random_draw(window_key, first),
                                      PS_MIN(lane->window_count, lane->count - window),
                                      at - window);
        size_t i = ps_find_start(o->starts, o->catalog->chunk_count, position);
        records[count] = o->catalog->starts[o->chunks[i]] + position - o->starts[i];
        keys[count] = ps_random_draw(record_key, records[count]);
    }
    return count;
}

size_t ps_sampler_working_size(const struct ps_sampler *o)
{
    /* A batch may reach into the next window, and a window's ends cut through chunks. */
    return o->used_lane_count * (o->rules.window_size + o->rules.window_size / 8);
}
