#include "check.h"

#include "base/random.h"
#include "data/order.h"

enum { CHUNKS_MAX = 800, RECORDS_MAX = 64000, BATCH_MAX = 64 };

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

static struct ps_order *make_order(const struct data *d, struct ps_order_rules rules)
{
    struct ps_error err;
    struct ps_order *order = ps_order_new(&d->catalog, rules, &err);
    require(order);
    return order;
}

static void each_epoch_holds_every_record_once(void **state)
{
    for (uint64_t seed = 1; seed <= 400; seed++) {
        struct data d;
        uint64_t count = make_data(&d, 1, 1 + ps_random_draw(seed, 1001) % 30, 20, seed);
        struct ps_order_rules rules = {seed, 1 + ps_random_draw(seed, 1002) % 17,
                                       1 + ps_random_draw(seed, 1003) % 9,
                                       1 + ps_random_draw(seed, 1004) % 150};
        struct ps_order *order = make_order(&d, rules);
        bool seen[600] = {false};
        for (uint64_t batch = ps_divide_up(count, rules.batch_size); batch-- > 0;) {
            uint64_t records[BATCH_MAX], keys[BATCH_MAX];
            size_t size = ps_order_batch(order, seed % 3, batch, records, keys);
            assert_int_equal(size, PS_MIN(rules.batch_size, count - batch * rules.batch_size));
            for (size_t i = 0; i < size; i++) {
                require(records[i] < count && !seen[records[i]]);
                seen[records[i]] = true;
            }
        }
        ps_order_free(order);
    }
}

static void the_order_follows_from_seed_and_epoch(void **state)
{
    struct data d;
    make_data(&d, 1, 20, 50, 0);
    uint64_t records[4][BATCH_MAX], keys[4][BATCH_MAX];
    struct ps_order *order = make_order(&d, (struct ps_order_rules){1, BATCH_MAX, 2, 300});
    struct ps_order *reseeded = make_order(&d, (struct ps_order_rules){2, BATCH_MAX, 2, 300});
    for (size_t i = 0; i < 4; i++)
        ps_order_batch(i == 3 ? reseeded : order, i == 1, 5, records[i], keys[i]);
    assert_memory_equal(records[0], records[2], sizeof records[0]);
    assert_memory_equal(keys[0], keys[2], sizeof keys[0]);
    assert_memory_not_equal(records[0], records[1], sizeof records[0]);
    assert_memory_not_equal(records[0], records[3], sizeof records[0]);
    ps_order_free(order);
    ps_order_free(reseeded);
}

/* The sizes are those of Fashion-MNIST. */
static void batches_mix_data_that_is_sorted_by_class(void **state)
{
    for (size_t slot_count = 1; slot_count <= 256; slot_count *= 4) {
        struct data d;
        uint64_t count = make_data(&d, 788, 715, 84, 0);
        struct ps_order *order =
            make_order(&d, (struct ps_order_rules){0, BATCH_MAX, slot_count, PS_WINDOW_SIZE});
        for (uint64_t batch = 0; batch < count / BATCH_MAX; batch++) {
            uint64_t records[BATCH_MAX], keys[BATCH_MAX];
            unsigned classes = 0;
            for (size_t i = ps_order_batch(order, 0, batch, records, keys); i-- > 0;)
                classes |= 1U << records[i] * 10 / count;
            assert_in_range(__builtin_popcount(classes), 8, 10);
        }
        ps_order_free(order);
    }
}

static void lanes_share_almost_no_chunk(void **state)
{
    struct data d;
    uint64_t count = make_data(&d, 3076, CHUNKS_MAX, RECORDS_MAX / CHUNKS_MAX, 0);
    struct ps_order *order =
        make_order(&d, (struct ps_order_rules){0, BATCH_MAX, 4, PS_WINDOW_SIZE});
    unsigned readers[CHUNKS_MAX] = {0};
    for (uint64_t batch = 0; batch < count / BATCH_MAX; batch++) {
        uint64_t records[BATCH_MAX], keys[BATCH_MAX];
        for (size_t i = ps_order_batch(order, 0, batch, records, keys); i-- > 0;)
            readers[ps_find_start(d.starts, CHUNKS_MAX, records[i])] |= 1U << batch % 4;
    }
    size_t read_count = 0;
    for (size_t i = 0; i < CHUNKS_MAX; i++)
        read_count += (size_t)__builtin_popcount(readers[i]);
    assert_in_range(read_count, CHUNKS_MAX, CHUNKS_MAX + 3);
    ps_order_free(order);
}

RUN_TESTS(TEST(each_epoch_holds_every_record_once), TEST(the_order_follows_from_seed_and_epoch),
          TEST(batches_mix_data_that_is_sorted_by_class), TEST(lanes_share_almost_no_chunk))
