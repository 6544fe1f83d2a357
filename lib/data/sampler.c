#include "data/sampler.h"

#include "base/random.h"

#include <assert.h>
#include <stdlib.h>

struct stripe {
    uint64_t first, count; /* positions in the sequence of shuffled chunks */
    uint64_t window_count; /* of records in each window but the last */
    bool is_in_use;        /* in this epoch */
};

struct ps_sampler {
    struct ps_arena arena;
    const struct ps_catalog *catalog;
    struct ps_sampler_config config;
    struct stripe *stripes;
    size_t stripe_count, used_stripe_count;
    bool is_even;

    uint64_t epoch;
    size_t *chunks;   /* in the epoch's order */
    uint64_t *starts; /* the position of each chunk's first record in that order */
};

static void cut_stripes(struct ps_sampler *s, uint64_t window_records)
{
    uint64_t record_count = ps_catalog_record_count(s->catalog);
    size_t batch_size = s->config.batch_size, slot_count = s->config.lane_count;
    assert(slot_count > 0 && s->stripe_count > 0);
    uint64_t batch_count = ps_divide_up(record_count, batch_size);
    for (size_t lane = 0; lane < slot_count && lane < batch_count; lane++)
        s->stripes[lane % s->stripe_count].count +=
            ps_divide_up(batch_count - lane, slot_count) * batch_size;
    s->stripes[(batch_count - 1) % slot_count % s->stripe_count].count -=
        batch_count * batch_size - record_count;

    uint64_t first = 0;
    for (struct stripe *stripe = s->stripes; stripe < s->stripes + s->stripe_count; stripe++) {
        stripe->first = first;
        first += stripe->count;
        if (stripe->count > 0)
            stripe->window_count =
                ps_divide_up(stripe->count, ps_divide_up(stripe->count, window_records));
    }
}

struct ps_sampler *ps_sampler_new(const struct ps_catalog *catalog, struct ps_sampler_config config,
                                  struct ps_error *err)
{
    struct ps_sampler *s = ps_allocate(1, sizeof *s, err);
    if (!s)
        return NULL;
    uint64_t window_records = ps_divide_up(config.window_size, ps_catalog_record_size(catalog));
    uint64_t window_count = ps_divide_up(ps_catalog_record_count(catalog), window_records);
    *s = (struct ps_sampler){.catalog = catalog, .config = config, .epoch = UINT64_MAX};
    if (catalog->is_stream)
        return s;
    s->is_even = window_count > 1;
    s->stripe_count = PS_MIN(window_count, config.lane_count);
    s->stripes = ps_arena_allocate(&s->arena, s->stripe_count, sizeof *s->stripes, err);
    s->chunks = ps_arena_allocate(&s->arena, catalog->chunk_count, sizeof *s->chunks, err);
    s->starts = ps_arena_allocate(&s->arena, catalog->chunk_count, sizeof *s->starts, err);
    if (!s->stripes || !s->chunks || !s->starts) {
        ps_sampler_free(s);
        return NULL;
    }
    cut_stripes(s, window_records);
    return s;
}

void ps_sampler_free(struct ps_sampler *s)
{
    if (s)
        ps_arena_free(&s->arena);
    free(s);
}

static uint64_t epoch_key(const struct ps_sampler *s, const char *purpose)
{
    return ps_random_draw(ps_random_key(s->config.seed, purpose), s->epoch);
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

static void enter_epoch(struct ps_sampler *s, uint64_t epoch)
{
    s->epoch = epoch;
    uint64_t key = epoch_key(s, "chunks"), position = 0;
    for (size_t i = 0, count = s->catalog->chunk_count; i < count; i++) {
        s->chunks[i] =
            s->is_even ? permute_evenly(key, count, i) : ps_random_permute(key, count, i);
        s->starts[i] = position;
        position += ps_catalog_chunk_records(s->catalog, s->chunks[i]);
    }
    for (size_t i = 0; i < s->stripe_count; i++)
        s->stripes[i].is_in_use = false;
    s->used_stripe_count = 0;
}

static size_t list_stream(struct ps_sampler *s, uint64_t batch, uint64_t *records, uint64_t *keys)
{
    uint64_t key = ps_random_key(s->config.seed, "stream");
    for (size_t i = 0; i < s->config.batch_size; i++) {
        records[i] = batch * s->config.batch_size + i;
        keys[i] = ps_random_draw(key, records[i]);
    }
    return s->config.batch_size;
}

/* Lists a stripe's records from `at` on, up to the end of that window. Returns their count. */
static size_t list_window(const struct ps_sampler *s, const struct stripe *stripe, uint64_t at,
                          uint64_t *records, size_t count_max)
{
    uint64_t window = at - at % stripe->window_count, first = stripe->first + window;
    uint64_t window_count = PS_MIN(stripe->window_count, stripe->count - window);
    size_t count = PS_MIN(count_max, window + window_count - at);
    ps_random_permute_range(ps_random_draw(epoch_key(s, "windows"), first), window_count,
                            at - window, records, count);
    size_t low = ps_find_start(s->starts, s->catalog->chunk_count, first);
    size_t high = ps_find_start(s->starts, s->catalog->chunk_count, first + window_count - 1);
    for (size_t i = 0; i < count; i++) {
        uint64_t position = first + records[i];
        size_t place = low + ps_find_start(s->starts + low, high - low + 1, position);
        records[i] = s->catalog->starts[s->chunks[place]] + position - s->starts[place];
    }
    return count;
}

size_t ps_sampler_batch(struct ps_sampler *s, uint64_t epoch, uint64_t batch, uint64_t *records,
                        uint64_t *keys)
{
    if (s->catalog->is_stream)
        return list_stream(s, batch, records, keys);
    if (epoch != s->epoch)
        enter_epoch(s, epoch);
    size_t lane = batch % s->config.lane_count, number = lane % s->stripe_count;
    struct stripe *stripe = &s->stripes[number];
    if (!stripe->is_in_use)
        s->used_stripe_count++;
    stripe->is_in_use = true;

    uint64_t stripe_lanes = ps_divide_up(s->config.lane_count - number, s->stripe_count);
    uint64_t batches_before = batch / s->config.lane_count * stripe_lanes + lane / s->stripe_count;
    uint64_t at = batches_before * s->config.batch_size;
    size_t count = 0;
    while (count < s->config.batch_size && at + count < stripe->count)
        count += list_window(s, stripe, at + count, records + count, s->config.batch_size - count);
    uint64_t record_key = epoch_key(s, "records");
    for (size_t i = 0; i < count; i++)
        keys[i] = ps_random_draw(record_key, records[i]);
    return count;
}

size_t ps_sampler_working_size(const struct ps_sampler *s)
{
    if (s->used_stripe_count == 0)
        return 0;
    /* Records vary in size, and each end of a window cuts through a chunk. */
    size_t window_size = s->config.window_size;
    size_t chunk_size = PS_MIN(s->catalog->raw_size / s->catalog->chunk_count, window_size);
    return s->used_stripe_count * (window_size + window_size / 8 + 2 * chunk_size);
}
