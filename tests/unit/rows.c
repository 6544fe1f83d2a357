#include "check.h"

#include "base/text.h"
#include "embedding/table_group.h"
#include "infer/frozen_table.h"

enum { WIDTH = 3, KEY_COUNT = 6000, VERSION_COUNT = 60, BATCH_KEYS = 700 };

static const struct ps_table_spec table = {"t", WIDTH, 0.5};

static struct ps_embedding_table *make_rows(struct ps_table_config rules)
{
    struct ps_error err;
    struct ps_embedding_table *rows = ps_embedding_table_new(&table, &rules, 1, 0, 1, &err);
    require(rows);
    return rows;
}

static void apply(struct ps_embedding_table *rows, const struct ps_batch_rows *set, double rate,
                  uint64_t version)
{
    struct ps_error err;
    const float *gradients = set->gradient;
    struct ps_group_gradient gradient = {set->keys, set->frequencies, &gradients, NULL, set->count};
    assert_succeeds(ps_embedding_table_begin_step(rows, rate, 1, version, &err));
    assert_succeeds(ps_table_group_update((struct ps_table_group){&rows, 1}, gradient, &err));
    assert_succeeds(ps_embedding_table_end_step(rows, &err));
}

static void read_rows(struct ps_embedding_table *rows, uint64_t version, bool is_training,
                      const uint64_t *wanted, size_t count, float *out)
{
    require(ps_table_group_read((struct ps_table_group){&rows, 1}, version, is_training, wanted,
                                count, &out, NULL));
}

static void step(struct ps_embedding_table *rows, uint64_t key, float gradient, double rate,
                 uint64_t version)
{
    float floats[WIDTH] = {gradient, gradient, gradient};
    struct ps_batch_rows set = {gradient != 0, &key, &(uint32_t){1}, NULL, floats};
    apply(rows, &set, rate, version);
}

static float weight_of(struct ps_embedding_table *rows, uint64_t key)
{
    float values[WIDTH];
    read_rows(rows, PS_CURRENT_VERSION, true, &key, 1, values);
    return values[0];
}

static void decay_catches_up_on_the_steps_that_a_row_missed(void **state)
{
    struct ps_embedding_table *rows = make_rows((struct ps_table_config){.weight_decay = 0.5});
    double wanted = weight_of(rows, 7);
    for (uint64_t version = 1; version <= 3000; version++) {
        double rate = 0.2 + 0.1 * sin((double)version);
        float gradient = version % 97 == 1 ? 0.25F : 0;
        wanted = wanted * (1 - rate * 0.5) - rate * gradient;
        step(rows, 7, gradient, rate, version);
        assert_near(weight_of(rows, 7) / wanted, 1, 1e-6);
    }
    ps_embedding_table_free(rows);
}

/* Algorithm 1 of McMahan et al., "Ad Click Prediction: a View from the Trenches", with beta 0. */
static void ftrl_follows_the_paper(void **state)
{
    const double alpha = 0.3, l1 = 0.4, l2 = 0.7;
    struct ps_embedding_table *rows = make_rows((struct ps_table_config){
        (unsigned)ps_optimizer_find("ftrl", true), alpha, .l1 = l1, .l2 = l2});
    double w = weight_of(rows, 7), z = 0, n = 0;
    size_t zero_count = 0;
    for (uint64_t version = 1; version <= 200; version++) {
        float g = (float)sin((double)version / 3) + 0.3F * (float)w;
        z += g - (sqrt(n + g * g) - sqrt(n)) / alpha * w;
        n += g * g;
        w = fabs(z) <= l1 ? 0 : -(z - copysign(l1, z)) / (sqrt(n) / alpha + l2);
        step(rows, 7, g, alpha, version);
        assert_near(weight_of(rows, 7), w, 1e-5);
        zero_count += weight_of(rows, 7) == 0;
    }
    assert_in_range(zero_count, 5, 150);
    ps_embedding_table_free(rows);
}

/* The same table in plain arrays, by key. */
struct model {
    struct {
        uint32_t stamp, frequencies;
        bool has_row;
        float weight;
    } keys[KEY_COUNT];
};

/* A few partitions, so that their shelves grow, collide and shrink. */
static uint64_t keys[KEY_COUNT];

static void choose_keys(void)
{
    for (uint64_t key = 0, count = 0; count < KEY_COUNT; key++)
        if (ps_partition_of(ps_key_hash(key)) % 100 == 0)
            keys[count++] = key;
}

static size_t number_of(uint64_t key)
{
    size_t low = 0;
    for (size_t stride = 8192; stride > 0; stride /= 2)
        low += low + stride < KEY_COUNT && keys[low + stride] <= key ? stride : 0;
    require(keys[low] == key);
    return low;
}

static void train_both(struct ps_embedding_table *rows, struct model *m,
                       struct ps_embedding_table *fresh, uint64_t admit_after, uint32_t version)
{
    uint64_t batch[BATCH_KEYS];
    uint32_t frequencies[BATCH_KEYS];
    float gradient[BATCH_KEYS * WIDTH];
    for (size_t i = 0; i < BATCH_KEYS; i++) {
        size_t k = ps_random_permute(version, KEY_COUNT, i);
        batch[i] = keys[k];
        m->keys[k].frequencies += frequencies[i] = 1 + (uint32_t)(i % 2);
        m->keys[k].stamp = version;
        gradient[i * WIDTH] = gradient[i * WIDTH + 1] = gradient[i * WIDTH + 2] = (float)i;
        if (!m->keys[k].has_row && m->keys[k].frequencies >= admit_after) {
            m->keys[k].has_row = true;
            m->keys[k].weight = weight_of(fresh, keys[k]);
        }
        m->keys[k].weight -= m->keys[k].has_row ? (float)i : 0;
    }
    apply(rows, &(struct ps_batch_rows){BATCH_KEYS, batch, frequencies, NULL, gradient}, 1,
          version);
}

/* Forgets what lies below the floors, and checks that those are where the rules want them. */
static void evict(struct model *m, const struct ps_table_state *state, struct ps_table_config rules,
                  uint32_t version)
{
    size_t sizes[PS_PARTITION_COUNT] = {0}, quota = rules.memory_size / PS_PARTITION_COUNT;
    size_t row_cost = ps_row_memory_size(ps_row_layout_of(&rules, WIDTH));
    bool has_evicted[PS_PARTITION_COUNT] = {false};
    for (size_t k = 0; k < KEY_COUNT; k++) {
        size_t p = ps_partition_of(ps_key_hash(keys[k]));
        uint32_t stamp = m->keys[k].stamp;
        bool is_gone =
            ps_lru_key_is_below((struct ps_lru_key){stamp, keys[k]}, state->watermarks[p]);
        if (stamp > 0 && rules.evict_after)
            require(is_gone ? version - stamp >= rules.evict_after
                            : version - stamp < rules.evict_after * 9 / 8);
        has_evicted[p] |= stamp > 0 && is_gone;
        if (is_gone)
            memset(&m->keys[k], 0, sizeof m->keys[k]);
        else if (stamp > 0)
            sizes[p] += m->keys[k].has_row ? row_cost : row_cost - (WIDTH - 1) * sizeof(float);
    }
    for (size_t p = 0; quota && p < PS_PARTITION_COUNT; p++)
        require(sizes[p] <= quota && (!has_evicted[p] || sizes[p] > quota * 9 / 10));
}

static void assert_holds(struct ps_embedding_table *rows, uint64_t version, const struct model *m)
{
    static float values[KEY_COUNT][WIDTH];
    size_t left_count = 0;
    read_rows(rows, version, false, keys, KEY_COUNT, values[0]);
    for (size_t k = 0; k < KEY_COUNT; k++) {
        require(values[k][0] == m->keys[k].weight);
        left_count += m->keys[k].stamp > 0;
    }
    struct ps_buffer page = {0};
    for (uint64_t first = 0, last = 0; last != UINT64_MAX; first = last + 1, page.size = 0) {
        last = ps_embedding_table_dump(rows, version, 0, first, 3000, &page);
        for (struct ps_cursor cursor = {.rest = ps_buffer_span(&page)}; cursor.rest.size > 0;
             left_count--) {
            struct ps_table_entry entry;
            ps_table_entry_get(&cursor, &entry, sizeof values[0]);
            size_t k = number_of(entry.key);
            require(ps_key_hash(entry.key) >= first && ps_key_hash(entry.key) <= last);
            require(entry.last_used == m->keys[k].stamp &&
                    entry.frequency == (m->keys[k].has_row ? 0 : m->keys[k].frequencies));
            require(!entry.row ||
                    memcmp(entry.row, (const uint8_t *)values[k], sizeof values[k]) == 0);
        }
    }
    require(left_count == 0);
    ps_buffer_free(&page);
}

static void pins_keep_their_version_through_admission_and_eviction(void **state)
{
    const struct ps_table_config cases[] = {
        {.admit_after = 1},
        {.admit_after = 3, .evict_after = 16},
        {.admit_after = 2, .memory_size = 8 << 20, .when_full = PS_FULL_EVICTS},
    };
    static struct model now, pinned[4];
    choose_keys();
    struct ps_embedding_table *fresh = make_rows(cases[0]);
    for (size_t c = 0; c < PS_COUNT_OF(cases); c++) {
        struct ps_error err;
        struct ps_embedding_table *rows = make_rows(cases[c]);
        uint64_t pins[PS_COUNT_OF(pinned)] = {0};
        memset(&now, 0, sizeof now);
        for (uint32_t version = 1; version <= VERSION_COUNT; version++) {
            train_both(rows, &now, fresh, cases[c].admit_after, version);
            evict(&now, ps_embedding_table_state(rows, PS_CURRENT_VERSION), cases[c], version);
            size_t p = ps_random_draw(c, version) % PS_COUNT_OF(pins);
            if (pins[p]) {
                assert_holds(rows, pins[p], &pinned[p]);
                assert_succeeds(ps_embedding_table_release(rows, pins[p], &err));
                require(!ps_embedding_table_state(rows, pins[p]));
            } else {
                assert_succeeds(ps_embedding_table_snapshot(rows, version, 1, &err));
                pinned[p] = now;
            }
            pins[p] = pins[p] ? 0 : version;
        }
        assert_holds(rows, PS_CURRENT_VERSION, &now);
        ps_embedding_table_free(rows);
    }
    ps_embedding_table_free(fresh);
}

static void sizes_are_read_as_people_write_them(void **state)
{
    const struct {
        const char *text;
        uint64_t size;
    } good[] = {{"0", 0},           {"64KiB", 65536}, {"1.5 GB", 1500000000},
                {"2t", 2ULL << 40}, {"3Mi", 3 << 20}, {"1kB", 1000}};
    const char *const bad[] = {"", "512", "-1G", "1X", "1GiBs", "G", "1e9P", "1,5GB"};
    uint64_t size;
    for (size_t i = 0; i < PS_COUNT_OF(good); i++)
        require(ps_text_to_size(good[i].text, &size) && size == good[i].size);
    for (size_t i = 0; i < PS_COUNT_OF(bad); i++)
        require(!ps_text_to_size(bad[i], &size));
}

struct key_list {
    uint64_t keys[300];
    size_t next;
    float row;
};

static int begin_keys(void *context, size_t number, struct ps_table_state *state,
                      struct ps_error *err)
{
    state->decay = PS_NO_DECAY;
    return 0;
}

static int next_key(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct key_list *list = context;
    if (list->next == PS_COUNT_OF(list->keys))
        return 0;
    *entry = (struct ps_table_entry){.key = list->keys[list->next++],
                                     .row = (const uint8_t *)&list->row};
    list->row = (float)entry->key;
    return 1;
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t left = ps_key_hash(*(const uint64_t *)a), right = ps_key_hash(*(const uint64_t *)b);
    return (left > right) - (left < right);
}

static void a_frozen_table_finds_keys_that_crowd_one_bucket(void **state)
{
    struct key_list list = {0};
    uint64_t end = 1;
    for (size_t count = 0; count < PS_COUNT_OF(list.keys); end++)
        if (ps_key_hash(end) >> 56 == 0)
            list.keys[count++] = end;
    qsort(list.keys, PS_COUNT_OF(list.keys), sizeof *list.keys, compare_hashes);
    struct ps_error err;
    struct ps_frozen_table frozen = {0};
    assert_succeeds(ps_frozen_table_load(&frozen,
                                         (struct ps_entry_stream){&list, begin_keys, next_key}, 0,
                                         (struct ps_row_layout){.width = 1}, &err));
    for (uint64_t key = 1; key < 2 * end; key++) {
        float row;
        bool is_held = key < end && ps_key_hash(key) >> 56 == 0;
        assert_int_equal(ps_frozen_table_look_up(&frozen, &key, 1, &row, NULL), is_held);
        assert_true(row == (is_held ? (float)key : 0));
    }
    ps_frozen_table_free(&frozen);
}

RUN_TESTS(TEST(decay_catches_up_on_the_steps_that_a_row_missed), TEST(ftrl_follows_the_paper),
          TEST(a_frozen_table_finds_keys_that_crowd_one_bucket),
          TEST(pins_keep_their_version_through_admission_and_eviction),
          TEST(sizes_are_read_as_people_write_them))
