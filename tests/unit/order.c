#include "check.h"

#include "base/random.h"
#include "data/sampler.h"

enum { CHUNKS_MAX = 50000, CLASSES_MAX = 1000, BATCH_MAX = 64 };

struct data {
    struct ps_field field;
    uint64_t starts[CHUNKS_MAX + 1];
    struct ps_catalog catalog;
};

/* With a seed, chunks have any size up to the one given. */
static uint64_t make_data(struct data *d, size_t record_size, size_t chunk_count,
                          uint64_t chunk_records, uint64_t seed)
{
    *d = (struct data){{"x", .shape = {1, {record_size}}}};
    for (size_t i = 0; i < chunk_count; i++)
        d->starts[i + 1] =
            d->starts[i] + (seed ? 1 + ps_random_draw(seed, i) % chunk_records : chunk_records);
    d->catalog =
        (struct ps_catalog){{&d->field, 1}, .chunk_count = chunk_count, .starts = d->starts};
    return d->starts[chunk_count];
}

static struct ps_sampler *make_order(const struct data *d, struct ps_sampler_config rules)
{
    struct ps_error err;
    struct ps_sampler *order = ps_sampler_new(&d->catalog, rules, &err);
    require(order);
    return order;
}

static void each_epoch_holds_every_record_once(void **state)
{
    for (uint64_t seed = 1; seed <= 400; seed++) {
        struct data d;
        uint64_t count = make_data(&d, 1, 1 + ps_random_draw(seed, 1001) % 30, 20, seed);
        struct ps_sampler_config rules = {seed, 1 + ps_random_draw(seed, 1002) % 17,
                                          1 + ps_random_draw(seed, 1003) % 9,
                                          1 + ps_random_draw(seed, 1004) % 150};
        struct ps_sampler *order = make_order(&d, rules);
        bool seen[600] = {false};
        for (uint64_t batch = ps_divide_up(count, rules.batch_size); batch-- > 0;) {
            uint64_t records[BATCH_MAX], keys[BATCH_MAX];
            size_t size = ps_sampler_batch(order, seed % 3, batch, records, keys);
            assert_int_equal(size, PS_MIN(rules.batch_size, count - batch * rules.batch_size));
            for (size_t i = 0; i < size; i++) {
                require(records[i] < count && !seen[records[i]]);
                seen[records[i]] = true;
            }
        }
        ps_sampler_free(order);
    }
}

static void the_order_follows_from_seed_and_epoch(void **state)
{
    struct data d;
    make_data(&d, 1, 20, 50, 0);
    uint64_t records[4][BATCH_MAX], keys[4][BATCH_MAX];
    struct ps_sampler *order = make_order(&d, (struct ps_sampler_config){1, BATCH_MAX, 2, 300});
    struct ps_sampler *reseeded = make_order(&d, (struct ps_sampler_config){2, BATCH_MAX, 2, 300});
    for (size_t i = 0; i < 4; i++)
        ps_sampler_batch(i == 3 ? reseeded : order, i == 1, 5, records[i], keys[i]);
    assert_memory_equal(records[0], records[2], sizeof records[0]);
    assert_memory_equal(keys[0], keys[2], sizeof keys[0]);
    assert_memory_not_equal(records[0], records[1], sizeof records[0]);
    assert_memory_not_equal(records[0], records[3], sizeof records[0]);
    ps_sampler_free(order);
    ps_sampler_free(reseeded);
}

/* The sizes are those of Fashion-MNIST. */
static void batches_mix_data_that_is_sorted_by_class(void **state)
{
    for (size_t slot_count = 1; slot_count <= 256; slot_count *= 4) {
        struct data d;
        uint64_t count = make_data(&d, 788, 715, 84, 0);
        struct ps_sampler *order =
            make_order(&d, (struct ps_sampler_config){0, BATCH_MAX, slot_count, PS_WINDOW_SIZE});
        for (uint64_t batch = 0; batch < count / BATCH_MAX; batch++) {
            uint64_t records[BATCH_MAX], keys[BATCH_MAX];
            unsigned classes = 0;
            for (size_t i = ps_sampler_batch(order, 0, batch, records, keys); i-- > 0;)
                classes |= 1U << records[i] * 10 / count;
            assert_in_range(__builtin_popcount(classes), 8, 10);
        }
        ps_sampler_free(order);
    }
}

struct sorted {
    size_t record_size, chunk_count, chunk_records, class_count;
};

/* How far the classes in stretches of `length` batches are from their shares: the mean of the
 * squares, over what a full shuffle gives. */
static double unevenness(struct sorted s, struct ps_sampler_config rules, size_t length)
{
    struct data d;
    uint64_t count = make_data(&d, s.record_size, s.chunk_count, s.chunk_records, 0);
    struct ps_sampler *order = make_order(&d, rules);
    size_t stretch_count = count / BATCH_MAX / length;
    double drawn = (double)(length * BATCH_MAX), share = drawn / (double)s.class_count, sum = 0;
    for (size_t stretch = 0; stretch < stretch_count; stretch++) {
        double seen[CLASSES_MAX] = {0};
        for (size_t batch = stretch * length; batch < (stretch + 1) * length; batch++) {
            uint64_t records[BATCH_MAX], keys[BATCH_MAX];
            for (size_t i = ps_sampler_batch(order, 0, batch, records, keys); i-- > 0;)
                seen[records[i] * s.class_count / count]++;
        }
        for (size_t k = 0; k < s.class_count; k++)
            sum += (seen[k] - share) * (seen[k] - share);
    }
    ps_sampler_free(order);
    return sum / (double)stretch_count / (drawn - share) / (1 - drawn / (double)count);
}

static void sorted_classes_come_as_evenly_as_in_a_full_shuffle(void **state)
{
    const struct sorted cifar = {3076, 2273, 22, 10}, imagenet = {100000, CHUNKS_MAX, 1, 1000};
    for (size_t slot_count = 1; slot_count <= 4; slot_count *= 4) {
        struct ps_sampler_config rules = {0, BATCH_MAX, slot_count, PS_WINDOW_SIZE};
        for (size_t length = 1; length <= 144; length *= 12) {
            require(unevenness(cifar, rules, length) < 1.5);
            require(unevenness(imagenet, rules, length) < 1.1);
        }
    }
}

/* Evenness must not tie a chunk to a part of the epoch, or to the same company. */
static void chunks_meet_and_part_as_by_chance(void **state)
{
    enum { CHUNKS = 45, WINDOWS = 3, EPOCHS = 600 };
    struct data d;
    make_data(&d, 1, CHUNKS, 1, 0);
    struct ps_sampler *order =
        make_order(&d, (struct ps_sampler_config){0, CHUNKS / WINDOWS, 1, CHUNKS / WINDOWS});
    size_t visits[CHUNKS][WINDOWS] = {0}, meetings[CHUNKS][CHUNKS] = {0};
    for (uint64_t batch = 0; batch < (uint64_t)EPOCHS * WINDOWS; batch++) {
        uint64_t records[BATCH_MAX], keys[BATCH_MAX];
        size_t size = ps_sampler_batch(order, batch / WINDOWS, batch % WINDOWS, records, keys);
        for (size_t i = 0; i < size; i++) {
            visits[records[i]][batch % WINDOWS]++;
            for (size_t k = 0; k < size; k++)
                meetings[records[i]][records[k]] += k != i;
        }
    }
    for (size_t i = 0; i < CHUNKS; i++) {
        for (size_t window = 0; window < WINDOWS; window++)
            assert_in_range(visits[i][window], 140, 260);
        for (size_t k = 0; k < CHUNKS; k++)
            assert_in_range(meetings[i][k], 0, EPOCHS / 2);
    }
    ps_sampler_free(order);
}

static void lanes_share_almost_no_chunk(void **state)
{
    enum { CHUNKS = 800 };
    struct data d;
    uint64_t count = make_data(&d, 3076, CHUNKS, 80, 0);
    struct ps_sampler *order =
        make_order(&d, (struct ps_sampler_config){0, BATCH_MAX, 4, PS_WINDOW_SIZE});
    unsigned readers[CHUNKS] = {0};
    for (uint64_t batch = 0; batch < count / BATCH_MAX; batch++) {
        uint64_t records[BATCH_MAX], keys[BATCH_MAX];
        for (size_t i = ps_sampler_batch(order, 0, batch, records, keys); i-- > 0;)
            readers[ps_find_start(d.starts, CHUNKS, records[i])] |= 1U << batch % 4;
    }
    size_t read_count = 0;
    for (size_t i = 0; i < CHUNKS; i++)
        read_count += (size_t)__builtin_popcount(readers[i]);
    assert_in_range(read_count, CHUNKS, CHUNKS + 3);
    ps_sampler_free(order);
}

/* Stored jobs resume in this order, so it can never change. */
static void a_range_is_permuted_as_each_index_is(void **state)
{
    static const uint64_t cases[][2] = {
        {300, 36}, {80000, 76397}, {UINT64_MAX, 0x530a5da96578096e}};
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        uint64_t places[290];
        ps_random_permute_range(5, cases[i][0], 10, places, PS_COUNT_OF(places));
        assert_int_equal(places[200], cases[i][1]);
        for (size_t k = 0; k < PS_COUNT_OF(places); k++)
            assert_int_equal(places[k], ps_random_permute(5, cases[i][0], 10 + k));
    }
}

RUN_TESTS(TEST(a_range_is_permuted_as_each_index_is), TEST(each_epoch_holds_every_record_once),
          TEST(the_order_follows_from_seed_and_epoch),
          TEST(batches_mix_data_that_is_sorted_by_class),
          TEST(sorted_classes_come_as_evenly_as_in_a_full_shuffle),
          TEST(chunks_meet_and_part_as_by_chance), TEST(lanes_share_almost_no_chunk))
