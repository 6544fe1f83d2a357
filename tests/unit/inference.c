/* Lookups in frozen tables, and the numbers of prediction rows. */
#include "check.h"

#include "eval/decimal.h"
#include "infer/frozen_table.h"

enum { KEY_COUNT = 200000, WIDTH = 5, ASKED_COUNT = 1001 };

/* The even keys from 0 on, of which table 2 lacks the first by hash. */
static uint64_t keys[KEY_COUNT];

struct source {
    size_t table, next;
    float row[WIDTH];
};

static float weight_of(uint64_t key, size_t table, size_t column)
{
    return (float)(1 + key * 16 + table * WIDTH + column);
}

static int begin(void *context, size_t table, struct ps_table_state *state, struct ps_error *err)
{
    state->decay = PS_NO_DECAY;
    *(struct source *)context = (struct source){table, table == 2};
    return 0;
}

static int next(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct source *s = context;
    if (s->next == KEY_COUNT)
        return 0;
    *entry = (struct ps_table_entry){keys[s->next++], .row = (const uint8_t *)s->row};
    for (size_t i = 0; i < WIDTH; i++)
        s->row[i] = weight_of(entry->key, s->table, i);
    return 1;
}

static int compare_hashes(const void *a, const void *b)
{
    return ps_key_hash(*(const uint64_t *)a) < ps_key_hash(*(const uint64_t *)b) ? -1 : 1;
}

static void tables_with_the_same_keys_share_one_lookup(void **state)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        keys[i] = 2 * i;
    qsort(keys, KEY_COUNT, sizeof *keys, compare_hashes);
    struct ps_error err;
    struct ps_frozen_table tables[3] = {0};
    struct source source;
    for (size_t t = 0; t < PS_COUNT_OF(tables); t++)
        assert_succeeds(ps_frozen_table_load(&tables[t],
                                             (struct ps_entry_stream){&source, begin, next}, t,
                                             (struct ps_row_layout){t == 1 ? 1 : WIDTH}, &err));
    assert_true(ps_frozen_table_share_keys(&tables[1], &tables[0]));
    assert_false(ps_frozen_table_share_keys(&tables[2], &tables[0]));

    static float out[2][ASKED_COUNT * WIDTH];
    uint64_t asked[ASKED_COUNT] = {0, keys[0], keys[KEY_COUNT - 1]};
    uint8_t found[2][ASKED_COUNT];
    size_t held_count = 0;
    for (size_t i = 0; i < ASKED_COUNT; i++) {
        asked[i] = i < 3 ? asked[i] : ps_random_draw(1, i) % (2 * (uint64_t)KEY_COUNT);
        held_count += asked[i] % 2 == 0;
    }
    const struct ps_frozen_lookup lookups[] = {{&tables[0], out[0], found[0]},
                                               {&tables[1], out[1], found[1]}};
    assert_int_equal(ps_frozen_tables_look_up(lookups, 2, asked, ASKED_COUNT), held_count);
    for (size_t t = 0; t < 2; t++) {
        for (size_t i = 0, width = tables[t].width; i < ASKED_COUNT * width; i++) {
            uint64_t key = asked[i / width];
            require(found[t][i / width] == (key % 2 == 0));
            require(out[t][i] == (key % 2 ? 0 : weight_of(key, t, i % width)));
        }
    }
    assert_int_equal(ps_frozen_table_look_up(&tables[2], asked, 3, out[0], found[0]), 2);
    assert_false(found[0][1]);
    for (size_t t = 0; t < PS_COUNT_OF(tables); t++)
        ps_frozen_table_free(&tables[t]);
}

static void assert_as_printf(struct ps_buffer *text, double number)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, "%.9g", number);
    text->size = 0;
    ps_put_decimal_number(text, number);
    ps_put_u8(text, 0);
    assert_string_equal(text->data, wanted);
}

static void numbers_are_written_as_printf_writes_them(void **state)
{
    struct ps_buffer text = {0};
    const double edges[] = {0, INFINITY, NAN, 1, 0.5, 9.999999995, 9.9999999949, 1.000000005, 1.25};
    for (size_t i = 0; i < PS_COUNT_OF(edges); i++) {
        for (int exponent = -7; exponent <= 11; exponent++) {
            double number = edges[i] * pow(10, exponent);
            assert_as_printf(&text, number);
            assert_as_printf(&text, -number);
            assert_as_printf(&text, nextafter(number, 0));
            assert_as_printf(&text, nextafter(number, INFINITY));
        }
    }
    for (uint64_t i = 0; i < 100000; i++) {
        uint64_t bits = ps_random_draw(2, i);
        double number = ldexp((double)(int64_t)bits, (int)(bits % 52) - 83);
        assert_as_printf(&text, number);
        assert_as_printf(&text, (float)number);
        assert_as_printf(&text, (double)(bits % 100000000000U) / 1024); /* many are exact ties */
    }
    text.size = 0;
    ps_put_decimal_count(&text, 0);
    ps_put_decimal_count(&text, UINT64_MAX);
    ps_put_u8(&text, 0);
    assert_string_equal(text.data, "018446744073709551615");
    ps_buffer_free(&text);
}

RUN_TESTS(TEST(tables_with_the_same_keys_share_one_lookup),
          TEST(numbers_are_written_as_printf_writes_them))
