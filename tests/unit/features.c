/* How fields become keys, picks and numbers. */
#include "check.h"

#include "base/random.h"
#include "data/distinct_keys.h"
#include "data/feature_extraction.h"
#include "data/shard_writer.h"
#include "executor/model_loader.h"

enum { COUNT = 3 };
enum { ID, CITY, SIZE, PAIR, IDS, WEIGHTS, WORDS, SHORT, LABEL, FIELD_COUNT };

static struct ps_field fields[FIELD_COUNT] = {
    [ID] = {"id", PS_FIELD_FEATURE, PS_I64},
    [CITY] = {"city", .form = PS_FORM_TEXT},
    [SIZE] = {"size", PS_FIELD_FEATURE, PS_F32},
    [PAIR] = {"pair", PS_FIELD_FEATURE, PS_I32, {1, {2}}},
    [IDS] = {"ids", PS_FIELD_FEATURE, PS_I64, .form = PS_FORM_LIST},
    [WEIGHTS] = {"weights", PS_FIELD_FEATURE, PS_F32, .form = PS_FORM_LIST},
    [WORDS] = {"words", .form = PS_FORM_TEXTS},
    [SHORT] = {"short", PS_FIELD_FEATURE, PS_F32, .form = PS_FORM_LIST},
    [LABEL] = {"label", PS_FIELD_LABEL, PS_I32, .class_count = 2},
};

/* The first two are one number as doubles. */
static const int64_t ids[] = {(1LL << 62) + 1, 1LL << 62, PS_MISSING_I64};
static const float amounts[] = {1, 3, NAN};

#define SPAN(data, size)                                                                           \
    {                                                                                              \
        (const uint8_t *)(data), size                                                              \
    }

static const void *const columns[FIELD_COUNT] = {
    [ID] = ids,
    [CITY] = (const struct ps_span[]){SPAN("Oslo", 4), SPAN("", 0), SPAN("Oslo", 4)},
    [SIZE] = (const float[]){2.75F, -6, NAN},
    [PAIR] = (const int32_t[]){9, 9, 7, 8, 9, 7},
    [IDS] = (const struct ps_span[]){SPAN(ids, 16), SPAN(ids, 0), SPAN(ids, 24)},
    [WEIGHTS] = (const struct ps_span[]){SPAN(amounts, 8), SPAN(amounts, 0), SPAN(amounts, 12)},
    [WORDS] = (const struct ps_span[]){SPAN("\1\0\0\0a\4\0\0\0Oslo", 13), SPAN("", 0),
                                       SPAN("\1\0\0\0a", 5)},
    [SHORT] = (const struct ps_span[]){SPAN(amounts, 8), SPAN(amounts, 0), SPAN(amounts, 4)},
    [LABEL] = (const int32_t[]){0, 1, 0},
};

struct reading {
    struct ps_arena arena;
    struct ps_model model;
    struct ps_features *features;
    struct ps_feature_batch batch;
    struct ps_batch_rows sets[3];
};

static int try_reading(struct reading *r, const char *body, struct ps_error *err)
{
    *r = (struct reading){0};
    const struct ps_model *m = &r->model;
    struct ps_model_source source = {
        "m", ps_arena_print(&r->arena, err,
                            "%s\noutput y = x | dense(2)\nloss cross_entropy(y, label())", body)};
    if (ps_model_build(&r->model, &r->arena, &source, &(struct ps_schema){fields, FIELD_COUNT},
                       PS_MODEL_TRAIN, err) < 0)
        return -1;
    const uint8_t *read[FIELD_COUNT];
    for (size_t i = 0; i < m->schema.field_count; i++)
        read[i] = columns[ps_schema_find(&(struct ps_schema){fields, FIELD_COUNT},
                                         m->schema.fields[i].name)];
    r->features = ps_features_new(&m->features, &m->schema, &m->layout, COUNT, err);
    if (!r->features ||
        ps_features_read(r->features, &(struct ps_batch){COUNT, read}, &r->batch, err) < 0)
        return -1;
    ps_features_list_rows(r->features, r->sets);
    return 0;
}

static void open_reading(struct reading *r, const char *body)
{
    struct ps_error err;
    assert_succeeds(try_reading(r, body, &err));
}

static void close_reading(struct reading *r)
{
    ps_features_free(r->features);
    ps_arena_free(&r->arena);
}

/* The keys are what the formulas of pskit-model(5) give. Checkpoints depend on them. */
static void keys_are_as_documented(void **state)
{
    static const struct {
        const char *keys;
        size_t record, pick;
        uint64_t key;
    } cases[] = {
        {"categories(\"id\")", 0, 0, 0xea408214544e29a7},
        {"categories(\"id\")", 2, 0, 0x798181d6f4242343},
        {"categories(\"ids\", as=\"id\")", 2, 0, 0xea408214544e29a7},
        {"categories(\"city\")", 2, 0, 0x780309ebba0e0dd9},
        {"categories(\"city\")", 1, 0, 0x43aae4b7a099069e},
        {"categories(\"words\", as=\"city\")", 0, 1, 0x780309ebba0e0dd9},
        {"categories(\"size\")", 0, 0, 0x8aa831bdfe871ded},
        {"categories(\"size\", as=\"id\")", 2, 0, 0x798181d6f4242343},
        {"buckets(\"size\")", 0, 0, 0x0512d4ff6f227478},
        {"buckets(\"size\", [0, 2.75, 3])", 0, 0, 0x5197ce000bfc0692},
        {"buckets(\"size\", [0], as=\"id\")", 2, 0, 0x798181d6f4242343},
        {"buckets(\"pair\")", 0, 1, 0x055092747132fb76},
        {"crosses(categories(\"id city\"), \"city:id\")", 0, 0, 0x3ce6a3e475fc5d69},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        char body[128];
        struct reading r;
        snprintf(body, sizeof body, "x = %s | embed(2)", cases[i].keys);
        open_reading(&r, body);
        if (r.sets[0].keys[r.batch.bag_entries[0][cases[i].record].first[cases[i].pick].row] !=
            cases[i].key)
            fail_msg("case %zu has another key: %s", i, body);
        close_reading(&r);
    }
}

/* Each record as slot:row*weight, and then each row's sightings. */
static void describe(const struct reading *r, char *text, size_t size)
{
    FILE *file = fmemopen(text, size, "w");
    require(file);
    for (const struct ps_bag_entries *p = r->batch.bag_entries[0];
         p < r->batch.bag_entries[0] + COUNT; p++) {
        for (const struct ps_bag_entry *pick = p->first; pick < p->end; pick++)
            fprintf(file, "%u:%u*%g ", pick->slot, pick->row, (double)pick->weight);
        fputs("| ", file);
    }
    for (size_t i = 0; i < r->sets[0].count; i++)
        fprintf(file, "%u", r->sets[0].frequencies[i]);
    fclose(file);
}

static void each_distinct_key_is_one_row(void **state)
{
    static const char *const cases[][2] = {
        {"\"id city\"", "0:0*1 1:1*1 | 0:2*1 1:3*1 | 0:4*1 1:1*1 | 12111"},
        {"\"pair\"", "0:0*1 1:0*1 | 0:1*1 1:2*1 | 0:0*1 1:1*1 | 321"},
        {"\"ids\"", "0:0*1 0:1*1 | | 0:0*1 0:1*1 0:2*1 | 221"},
        {"\"ids weights\"", "0:0*1 0:1*3 | | 0:0*1 0:1*3 0:2*1 | 221"},
        {"\"ids\", \"mean\", \"weights\"", "0:0*0.25 0:1*0.75 | | 0:0*0.2 0:1*0.6 0:2*0.2 | 221"},
        {"\"city words\", \"mean\"", "0:0*1 1:1*0.5 1:2*0.5 | 0:3*1 | 0:0*1 1:1*1 | 2211"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        char text[256];
        struct reading r;
        snprintf(text, sizeof text, "x = categories(%s) | embed(2)", cases[i][0]);
        open_reading(&r, text);
        describe(&r, text, sizeof text);
        assert_string_equal(text, cases[i][1]);
        close_reading(&r);
    }
}

static void tables_with_the_same_keys_share_them(void **state)
{
    struct reading r;
    open_reading(
        &r, "k = categories(\"id\")\n"
            "x = concat(a: embed(k, 2), b: embed(k, 1), c: embed(k, 1),\n"
            "           c: embed(categories(\"ids city\", as=\"id\"), 1) | sum | reshape([1, 1]))");
    assert_ptr_equal(r.sets[0].keys, r.sets[1].keys);
    assert_ptr_not_equal(r.sets[0].values, r.sets[1].values);
    assert_int_equal(r.sets[0].count, 3);
    assert_int_equal(r.sets[2].count, 5);
    assert_int_equal(r.sets[2].frequencies[0], 3);
    close_reading(&r);
}

static void a_repeated_lookup_shares_its_picks(void **state)
{
    struct reading r;
    open_reading(&r, "k = categories(\"ids\")\n"
                     "x = concat(a: embed(k, 2), b: embed(k, 1), a: embed(k, 2, squares=true))");
    assert_ptr_equal(r.batch.bag_entries[0], r.batch.bag_entries[2]);
    assert_ptr_equal(r.sets[0].keys, r.sets[1].keys);
    assert_int_equal(r.sets[0].count, 3);
    assert_memory_equal(r.sets[0].frequencies, ((uint32_t[]){2, 2, 1}), 3 * sizeof(uint32_t));
    close_reading(&r);
}

/* Long columns take shortcuts that a single value does not. */
static void a_long_column_hashes_as_each_value_alone(void **state)
{
    enum { LONG_COUNT = 600 };
    const struct ps_key_source sources[] = {
        {.name = "n", .digit_count = 2},
        {.name = "n", .edge_count = 5, .edges = (const double[]){-3, 0, 7, 255.5, 256}}};
    int64_t integers[LONG_COUNT];
    for (size_t i = 0; i < LONG_COUNT; i++)
        integers[i] = i % 37 == 5 ? PS_MISSING_I64 : (int64_t)(i * 3 % 265) - 4;
    struct ps_error err;
    struct ps_buffer scratch = {0};
    for (const struct ps_key_source *s = sources; s < sources + PS_COUNT_OF(sources); s++) {
        uint64_t keys[LONG_COUNT], key;
        struct ps_item_column c = {LONG_COUNT, LONG_COUNT, LONG_COUNT, .entries = (void *)integers};
        assert_succeeds(ps_item_column_hash(&c, &fields[ID], s, keys, 1, &scratch, &err));
        for (size_t i = 0; i < LONG_COUNT; i++) {
            c = (struct ps_item_column){1, 1, 1, .entries = (void *)&integers[i]};
            assert_succeeds(ps_item_column_hash(&c, &fields[ID], s, &key, 1, &scratch, &err));
            assert_int_equal(keys[i], key);
        }
    }
    ps_buffer_free(&scratch);
}

static void numbers_are_scaled_and_missing_ones_filled(void **state)
{
    static const struct {
        const char *body;
        float numbers[COUNT];
    } cases[] = {
        {"x = numbers(\"size\", standardize=false)", {2.75F, -6, 0}},
        {"x = numbers(\"size\", mean=2, deviation=4)", {0.1875F, -2, 0}},
        {"x = numbers(\"size\", true, false)", {1.3217558F, -1.9459101F, 0}},
        {"x = numbers(\"pair\", true, mean=[1, 2], deviation=2)",
         {0.6512925F, 0.1512925F, 0.5397208F}},
        {"x = missing(\"size\")", {0, 0, 1}},
        {"x = missing(\"id\")", {0, 0, 1}},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct reading r;
        open_reading(&r, cases[i].body);
        for (size_t k = 0; k < COUNT; k++)
            assert_near(r.batch.numbers[0][k], cases[i].numbers[k], 1e-6);
        close_reading(&r);
    }
}

static void errors_name_the_field(void **state)
{
    static const char *const cases[][2] = {
        {"x = categories(\"ids\", weights=\"short\") | t: embed(2)",
         "the table t: a record has 3 items in `ids`, but 1 in `short`"},
        {"x = categories(\"ids\", weights=\"size\") | embed(2)",
         "`size` is f32, and cannot be the weights of `ids`"},
        {"x = categories(\"town\")", "no input named `town`; its fields are `id`, `city`"},
        {"x = categories(\"label\")", "no input named `label`"},
        {"x = categories(\"ids\", \"max\")", "pooling must be \"sum\" or \"mean\""},
        {"x = categories(\"\") | embed(2)", "the set of keys is empty"},
        {"x = categories(\"id\") | embed(20000)", "width must be from 1 to 16384"},
        {"x = categories(\"id\") | embed(2, spread=1e39)", "spread must be within the range"},
        {"x = buckets(\"city\")", "`city` is text, which cannot be turned into buckets"},
        {"x = buckets(\"size\", [2, 1])", "edges must be increasing, and 1 follows 2"},
        {"x = crosses(categories(\"*\"), \"id:ids\")", "only single values can be crossed"},
        {"x = crosses(categories(\"id\"), \"id:city\")", "no field named `city`"},
        {"x = numbers(\"city\")", "`city` is text, where numbers of a fixed shape are expected"},
        {"x = numbers(\"pair\", mean=[1, 2, 3])", "one for each input, and there are 3 for 2"},
        {"x = fields(kind=\"float\")", "a kind must be integer, real, text"},
        {"k = categories(\"id\")\nx = t: embed(k, 2) + t: embed(k, 1)",
         "the embedding table t already has width 2"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct reading r;
        struct ps_error err;
        assert_fails(try_reading(&r, cases[i][0], &err), cases[i][1]);
        close_reading(&r);
    }
}

static void keys_are_numbered_by_first_occurrence(void **state)
{
    enum { KEY_COUNT = 1024 };
    struct ps_error err;
    struct ps_distinct_keys distinct = {0};
    for (uint64_t range = 1; range < 1 << 20; range *= 7) {
        uint64_t keys[KEY_COUNT], seen[KEY_COUNT];
        uint32_t numbers[KEY_COUNT];
        size_t seen_count = 0;
        for (size_t i = 0; i < KEY_COUNT; i++)
            keys[i] = ps_random_draw(range, i) % range << range % 40;
        assert_succeeds(ps_distinct_keys_reset(&distinct, KEY_COUNT, &err));
        ps_distinct_keys_add(&distinct, keys, 100, numbers);
        ps_distinct_keys_add(&distinct, keys + 100, KEY_COUNT - 100, numbers + 100);
        for (size_t i = 0; i < KEY_COUNT; i++) {
            size_t number = 0;
            while (number < seen_count && seen[number] != keys[i])
                number++;
            seen[number] = keys[i];
            seen_count += number == seen_count;
            assert_int_equal(numbers[i], number);
        }
        assert_int_equal(distinct.count, seen_count);
        assert_memory_equal(distinct.keys, seen, seen_count * sizeof *seen);
    }
    ps_distinct_keys_free(&distinct);
}

enum { STORED_COUNT = 9000, BATCH_COUNT = 150 };

/* Each record is one of the three above, so the columns get dictionaries. */
static void write_shard(const struct ps_file *file)
{
    struct ps_error err;
    struct ps_schema schema = {fields, FIELD_COUNT};
    struct ps_shard_writer *writer = ps_shard_writer_open(file, &schema, &err);
    require(writer);
    for (size_t r = 0; r < STORED_COUNT; r++) {
        struct ps_span values[FIELD_COUNT];
        for (size_t f = 0; f < FIELD_COUNT; f++) {
            size_t like = ps_random_draw(r, f == WEIGHTS ? IDS : f) % COUNT;
            size_t size = ps_field_size(&fields[f]);
            values[f] = fields[f].form == PS_FORM_ARRAY
                            ? (struct ps_span){(const uint8_t *)columns[f] + like * size, size}
                            : ((const struct ps_span *)columns[f])[like];
        }
        assert_succeeds(ps_shard_writer_add(writer, values, &err));
    }
    assert_succeeds(ps_shard_writer_close(writer, 0, &err));
}

/* One way from records to features. */
struct path {
    struct ps_loader *loader;
    struct ps_features *features;
    struct ps_batch batch;
    struct ps_feature_batch result;
    struct ps_batch_rows sets[3];
};

static void assert_paths_agree(const struct path *a, const struct path *b, const struct ps_model *m)
{
    for (size_t t = 0; t < m->layout.table_count; t++) {
        size_t count = a->sets[t].count;
        assert_int_equal(count, b->sets[t].count);
        assert_memory_equal(a->sets[t].keys, b->sets[t].keys, count * sizeof(uint64_t));
        assert_memory_equal(a->sets[t].frequencies, b->sets[t].frequencies, count * 4);
    }
    for (size_t i = 0; i < m->features.lookup_count * a->batch.count; i++) {
        size_t lookup = i / a->batch.count, record = i % a->batch.count;
        struct ps_bag_entries x = a->result.bag_entries[lookup][record];
        struct ps_bag_entries y = b->result.bag_entries[lookup][record];
        assert_int_equal(x.end - x.first, y.end - y.first);
        assert_memory_equal(x.first, y.first, (size_t)(x.end - x.first) * sizeof *x.first);
    }
    for (size_t n = 0; n < m->features.numbers_count; n++)
        assert_memory_equal(a->result.numbers[n], b->result.numbers[n],
                            a->batch.count * m->features.numbers[n].count * sizeof(float));
}

static void read_path(struct path *p, const uint64_t *records, size_t count)
{
    struct ps_error err;
    assert_succeeds(ps_loader_gather(p->loader, 0, records, count, &p->batch, &err));
    assert_succeeds(ps_features_read(p->features, &p->batch, &p->result, &err));
    ps_features_list_rows(p->features, p->sets);
}

static void compare_paths(struct ps_dataset *data, const struct ps_model *m)
{
    static const size_t counts[] = {70, BATCH_COUNT, 1, BATCH_COUNT};
    struct ps_error err;
    struct path hashed = {ps_model_loader_new(data, m, BATCH_COUNT, &err),
                          ps_features_new(&m->features, &m->schema, &m->layout, BATCH_COUNT, &err)};
    struct path plain = {ps_loader_new(data, &m->schema, BATCH_COUNT, &err)};
    require(hashed.loader && hashed.features && plain.loader);
    ps_loader_set_cache_size(plain.loader, SIZE_MAX);
    for (size_t b = 0; b < PS_COUNT_OF(counts); b++) {
        uint64_t records[BATCH_COUNT];
        ps_random_permute_range(b, STORED_COUNT, 0, records, counts[b]);
        /* A new one, so that nothing of an earlier batch is left in it. */
        plain.features = ps_features_new(&m->features, &m->schema, &m->layout, counts[b], &err);
        require(plain.features);
        ps_loader_set_cache_size(hashed.loader, b == 0 ? 0 : SIZE_MAX);
        read_path(&hashed, records, counts[b]);
        read_path(&plain, records, counts[b]);
        assert_paths_agree(&hashed, &plain, m);
        assert_null(hashed.batch.columns[ps_schema_find(&m->schema, "city")]);
        ps_features_free(plain.features);
    }
    ps_features_free(hashed.features);
    ps_loader_free(hashed.loader);
    ps_loader_free(plain.loader);
}

static void the_loaders_keys_are_those_of_plain_columns(void **state)
{
    static const char *const bodies[] = {
        "x = categories(\"id city size pair\") | embed(2)",
        "x = categories(\"city ids words\", \"mean\") + buckets(\"size pair short\") | embed(2)",
        "x = categories(\"city\") + categories(\"ids\", \"mean\", \"weights\") | embed(2)",
        "k = categories(\"id city\")\n"
        "x = concat(a: embed(crosses(k, \"city:id\") + k, 1) | reshape([3]),\n"
        "           b: embed(buckets(\"id size\", [0, 3]), 1) | reshape([2]),\n"
        "           numbers(\"size id pair\", true, false))",
    };
    struct ps_error err;
    struct ps_file file;
    char path[32];
    assert_succeeds(ps_file_open_temporary(&file, &err));
    snprintf(path, sizeof path, "/proc/self/fd/%d", file.descriptor);
    write_shard(&file);
    struct ps_dataset *data =
        ps_dataset_open(&(struct ps_texts){(const char *[]){path}, 1}, NULL, &err);
    require(data && ps_dataset_catalog(data)->chunk_count > 2);
    for (size_t i = 0; i < PS_COUNT_OF(bodies); i++) {
        struct reading r;
        open_reading(&r, bodies[i]);
        compare_paths(data, &r.model);
        close_reading(&r);
    }
    ps_dataset_close(data);
    ps_file_close(&file);
}

RUN_TESTS(TEST(a_repeated_lookup_shares_its_picks), TEST(a_long_column_hashes_as_each_value_alone),
          TEST(keys_are_numbered_by_first_occurrence),
          TEST(the_loaders_keys_are_those_of_plain_columns), TEST(keys_are_as_documented),
          TEST(each_distinct_key_is_one_row), TEST(tables_with_the_same_keys_share_them),
          TEST(numbers_are_scaled_and_missing_ones_filled), TEST(errors_name_the_field))
