/* Groups of embedding tables against plain arrays, and the hash map under collisions. */
#include "check.h"

#include "embedding/hash_map.h"
#include "embedding/table_group.h"
#include "os/thread_pool.h"

enum { SEED = 5, KEY_COUNT = 12000, STEP_KEY_COUNT = 5000, STEP_COUNT = 6, PINNED_VERSION = 3 };
#define RATE 0.05

static uint64_t undo_shift(uint64_t mixed, unsigned shift)
{
    return mixed ^ mixed >> shift ^ mixed >> 2 * shift;
}

static uint64_t key_with_hash(uint64_t hash)
{
    uint64_t key = undo_shift(hash, 31) * 0x319642b2d24d8ec3U;
    key = undo_shift(undo_shift(key, 27) * 0x96de1b173f119089U, 30) - 0x9e3779b97f4a7c15U;
    require(ps_key_hash(key) == hash);
    return key;
}

/* Keys of a few partitions, so that their indexes grow many times. In every hundred, four differ
 * only in bits that choose neither the bucket nor the tag, and so mislead the index. */
static uint64_t key_number(size_t number)
{
    size_t twin = number % 100 < 4 ? number % 100 : 0;
    uint64_t drawn = ps_random_draw(SEED, number - twin), partition = drawn % 11 * 100;
    uint64_t hash = partition << (64 - PS_PARTITION_BITS) | drawn >> PS_PARTITION_BITS;
    return key_with_hash(hash ^ twin);
}

static const struct member {
    const char *optimizer;
    size_t width;
    uint64_t admit_after;
    bool is_frozen;
    bool is_fed_backwards; /* alone, so that it has the first member's counts but not its numbers */
} members[] = {
    {"adagrad", 16},
    {"adagrad", 1},
    {"adam", 3, .is_fed_backwards = true},
    {"sgd", 2, .is_frozen = true},
    {"ftrl", 1, .admit_after = 3},
    {"sgd", 21},
    {"adam", 8, .admit_after = 2},
    {"ftrl", 50},
    {"adam", 6},
};
enum { MEMBER_COUNT = PS_COUNT_OF(members) };

/* A table, and the same in plain arrays by key number. */
struct twin {
    struct ps_table_spec spec;
    struct ps_table_config config;
    size_t float_count; /* of a row with its optimizer state */
    float *rows, *pinned_rows, *gradient, *read;
    uint32_t frequencies[KEY_COUNT];
    uint8_t has_row[KEY_COUNT], pinned_has_row[KEY_COUNT], read_has_row[KEY_COUNT];
};

struct fixture {
    struct ps_arena arena;
    struct ps_parallel_for threads;
    uint64_t keys[KEY_COUNT];
    struct twin twins[MEMBER_COUNT];
    struct ps_embedding_table *tables[MEMBER_COUNT];
};

static float *new_floats(struct fixture *f, size_t per_key_count)
{
    struct ps_error err;
    float *floats = ps_arena_allocate(&f->arena, KEY_COUNT * per_key_count, sizeof *floats, &err);
    require(floats);
    return floats;
}

static void add_member(struct fixture *f, size_t m)
{
    struct ps_error err;
    struct twin *t = &f->twins[m];
    size_t width = members[m].width;
    t->spec = (struct ps_table_spec){members[m].optimizer, width, 0.5, members[m].is_frozen};
    t->config = (struct ps_table_config){
        .optimizer = (unsigned)ps_optimizer_find(members[m].optimizer, true),
        .lr = RATE,
        .l2 = 0.01,
        .beta1 = 0.9,
        .beta2 = 0.99,
        .epsilon = 1e-8,
        .admit_after = members[m].admit_after};
    t->float_count = ps_row_size(ps_row_layout_of(&t->config, width)) / sizeof(float);
    t->rows = new_floats(f, t->float_count);
    t->pinned_rows = new_floats(f, t->float_count);
    t->gradient = new_floats(f, width);
    t->read = new_floats(f, width);
    for (size_t k = 0; k < KEY_COUNT; k++) {
        uint64_t stream = ps_random_draw(ps_random_key(SEED, t->spec.name), f->keys[k]);
        for (size_t i = 0; i < width; i++) {
            t->rows[k * t->float_count + i] = ps_random_uniform(ps_random_draw(stream, i)) - 0.5F;
            t->gradient[k * width + i] = ps_random_uniform(ps_random_draw(k, i)) - 0.5F;
        }
    }
    f->tables[m] = ps_embedding_table_new(&t->spec, &t->config, SEED, 0, 1, &err);
    require(f->tables[m]);
}

static void update_plainly(struct twin *t, const uint32_t *positions, const uint32_t *frequencies,
                           uint64_t version)
{
    struct ps_optimizer optimizer = ps_row_optimizer_of(&t->config);
    struct ps_update update = ps_update_of(&optimizer, RATE, version);
    size_t width = t->spec.width;
    for (size_t i = 0; !t->spec.is_frozen && i < STEP_KEY_COUNT; i++) {
        size_t k = positions[i];
        t->frequencies[k] += frequencies[k];
        t->has_row[k] = t->frequencies[k] >= t->config.admit_after;
        /* Float by float, so that the kernel uses no vectors. */
        for (size_t column = 0; t->has_row[k] && column < width; column++) {
            float *weight = t->rows + k * t->float_count + column;
            update.apply(&update, weight, t->float_count > width ? weight + width : NULL,
                         t->float_count > 2 * width ? weight + 2 * width : NULL,
                         t->gradient + k * width + column, 1);
        }
    }
}

static void take_step(struct fixture *f, uint64_t version)
{
    struct ps_error err;
    static uint32_t positions[STEP_KEY_COUNT], backwards[STEP_KEY_COUNT], frequencies[KEY_COUNT];
    for (size_t i = 0; i < STEP_KEY_COUNT; i++) {
        positions[i] = (uint32_t)ps_random_permute(version, KEY_COUNT, i);
        backwards[STEP_KEY_COUNT - 1 - i] = positions[i];
        frequencies[positions[i]] = 1 + i % 2;
    }
    struct ps_embedding_table *tables[MEMBER_COUNT];
    const float *gradients[MEMBER_COUNT];
    struct ps_table_group group = {tables, 0, f->threads};
    for (size_t m = 0; m < MEMBER_COUNT; m++) {
        update_plainly(&f->twins[m], positions, frequencies, version);
        assert_succeeds(ps_embedding_table_begin_step(f->tables[m], RATE, 1, version, &err));
        tables[group.count] = f->tables[m];
        gradients[group.count] = members[m].is_frozen ? NULL : f->twins[m].gradient;
        struct ps_group_gradient alone = {f->keys, frequencies, gradients + group.count, backwards,
                                          STEP_KEY_COUNT};
        if (members[m].is_fed_backwards)
            assert_succeeds(
                ps_table_group_update((struct ps_table_group){f->tables + m, 1}, alone, &err));
        else
            group.count++;
    }
    const size_t cuts[] = {0, 0, 1, 100 * version, STEP_KEY_COUNT};
    for (size_t c = PS_COUNT_OF(cuts) - 1; c > 0; c--) {
        struct ps_group_gradient part = {f->keys, frequencies, gradients, positions + cuts[c - 1],
                                         cuts[c] - cuts[c - 1]};
        assert_succeeds(ps_table_group_update(group, part, &err));
    }
    for (size_t m = 0; m < MEMBER_COUNT; m++)
        assert_succeeds(ps_embedding_table_end_step(f->tables[m], &err));
}

static void assert_reads(struct fixture *f, uint64_t version, bool is_training)
{
    float *rows[MEMBER_COUNT];
    uint8_t *has_row[MEMBER_COUNT];
    for (size_t m = 0; m < MEMBER_COUNT; m++) {
        rows[m] = f->twins[m].read;
        has_row[m] = f->twins[m].read_has_row;
    }
    struct ps_table_group group = {f->tables, MEMBER_COUNT, f->threads};
    require(ps_table_group_read(group, version, is_training, f->keys, KEY_COUNT, rows, has_row));
    for (size_t m = 0; m < MEMBER_COUNT; m++) {
        const struct twin *t = &f->twins[m];
        bool is_pinned = version == PINNED_VERSION;
        const float *wanted = is_pinned ? t->pinned_rows : t->rows;
        assert_memory_equal(has_row[m], is_pinned ? t->pinned_has_row : t->has_row, KEY_COUNT);
        bool would_admit = is_training && t->config.admit_after == 0 && !t->spec.is_frozen;
        for (size_t k = 0; k < KEY_COUNT; k++)
            for (size_t i = 0; i < t->spec.width; i++)
                require(rows[m][k * t->spec.width + i] ==
                        (has_row[m][k] || would_admit ? wanted[k * t->float_count + i] : 0));
    }
    require(!ps_table_group_read(group, STEP_COUNT + 1, false, f->keys, 1, rows, NULL));
}

static void train_a_group(struct ps_parallel_for threads)
{
    struct ps_error err;
    struct fixture *f = ps_allocate(1, sizeof *f, &err);
    require(f);
    f->threads = threads;
    for (size_t k = 0; k < KEY_COUNT; k++)
        f->keys[k] = key_number(k);
    for (size_t m = 0; m < MEMBER_COUNT; m++)
        add_member(f, m);
    for (uint64_t version = 1; version <= STEP_COUNT; version++) {
        take_step(f, version);
        assert_reads(f, PS_CURRENT_VERSION, version % 2);
        for (size_t m = 0; version == PINNED_VERSION && m < MEMBER_COUNT; m++) {
            struct twin *t = &f->twins[m];
            assert_succeeds(ps_embedding_table_snapshot(f->tables[m], version, 1, &err));
            memcpy(t->pinned_rows, t->rows, KEY_COUNT * t->float_count * sizeof(float));
            memcpy(t->pinned_has_row, t->has_row, KEY_COUNT);
        }
    }
    assert_reads(f, PINNED_VERSION, false);
    for (size_t m = 0; m < MEMBER_COUNT; m++)
        ps_embedding_table_free(f->tables[m]);
    ps_arena_free(&f->arena);
    free(f);
}

static void a_group_gives_the_bits_of_plain_arrays(void **state)
{
    train_a_group((struct ps_parallel_for){0});
}

static void a_group_gives_the_same_bits_on_threads(void **state)
{
    struct ps_error err;
    struct ps_thread_pool *pool = ps_thread_pool_new(3, &err);
    require(pool);
    train_a_group(ps_thread_pool_parallel_for(pool));
    ps_thread_pool_free(pool);
}

static void a_table_is_full_only_over_its_memory_limit(void **state)
{
    enum { ROW_COUNT = PS_PARTITION_COUNT };
    struct ps_error err;
    const struct ps_table_spec spec = {"t", 1};
    struct ps_table_config config = {0};
    config.memory_size = ROW_COUNT * ps_row_memory_size(ps_row_layout_of(&config, spec.width));
    struct ps_embedding_table *table = ps_embedding_table_new(&spec, &config, SEED, 0, 1, &err);
    require(table);
    const float *gradient = &(float){1};
    for (uint64_t key = 1; key <= ROW_COUNT + 1; key++) {
        struct ps_group_gradient one = {&key, &(uint32_t){1}, &gradient, NULL, 1};
        assert_succeeds(ps_embedding_table_begin_step(table, RATE, 1, key, &err));
        assert_succeeds(ps_table_group_update((struct ps_table_group){&table, 1}, one, &err));
        assert_succeeds(ps_embedding_table_end_step(table, &err));
        require(ps_embedding_table_is_full(table) == (key > ROW_COUNT));
    }
    ps_embedding_table_free(table);
}

static void count_item(void *context, const struct ps_hash_item *item)
{
    ++*(size_t *)context;
}

/* A third of the keys start in the last bucket and overflow into the first, and there are few
 * distinct tags. */
static void a_map_keeps_keys_that_overflow_and_collide(void **state)
{
    enum { COUNT = 900, ROUND_COUNT = 20000 };
    const uint64_t last_hash = UINT64_MAX >> PS_PARTITION_BITS;
    uint64_t hashes[COUNT];
    bool is_held[COUNT] = {false};
    for (uint64_t k = 0; k < COUNT; k++) {
        uint64_t home = k % 3 == 0 ? last_hash : ps_random_draw(SEED, k) & last_hash;
        hashes[k] = home >> 32 << 32 | k % 7 << 28 | k;
    }
    struct ps_error err;
    struct ps_item_pool pool = ps_item_pool_of(0, 128);
    struct ps_hash_map map = {0};
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        size_t k = ps_random_draw(SEED + 1, round) % COUNT;
        uint64_t key = key_with_hash(hashes[k]);
        uint32_t number = ps_hash_map_find(&map, &pool, key, hashes[k], true);
        require(is_held[k] ? ps_hash_map_at(&map, &pool, number)->key == key
                           : number == PS_KEY_NOT_FOUND);
        if (is_held[k])
            ps_hash_map_remove(&map, &pool, number);
        else
            require(ps_hash_map_add(&map, &pool, key, &err));
        is_held[k] = !is_held[k];
        if (round % 100 != 0)
            continue;
        size_t visited_count = 0, wanted_count = 0;
        ps_hash_map_visit(&map, &pool, hashes[k], last_hash, count_item, &visited_count);
        for (size_t other = 0; other < COUNT; other++)
            wanted_count += is_held[other] && hashes[other] >= hashes[k];
        assert_int_equal(visited_count, wanted_count);
    }
    ps_hash_map_free(&map);
    ps_item_pool_free(&pool);
}

RUN_TESTS(TEST(a_group_gives_the_bits_of_plain_arrays),
          TEST(a_group_gives_the_same_bits_on_threads),
          TEST(a_table_is_full_only_over_its_memory_limit),
          TEST(a_map_keeps_keys_that_overflow_and_collide))
