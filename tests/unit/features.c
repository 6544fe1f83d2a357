/* How fields become keys, picks and numbers. */
#include "check.h"

#include "data/feature_extraction.h"
#include "model/model.h"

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

static void numbers_are_scaled_and_missing_ones_filled(void **state)
{
    static const struct {
        const char *body;
        float numbers[COUNT];
    } cases[] = {
        {"x = numbers(\"size\", standardize=false)", {2.75F, -6, 0}},
        {"x = numbers(\"size\", mean=2, deviation=4)", {0.1875F, -2, 0}},
        {"x = numbers(\"size\", true, false)", {1.3217558F, -1.9459101F, 0}},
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

RUN_TESTS(TEST(keys_are_as_documented), TEST(each_distinct_key_is_one_row),
          TEST(tables_with_the_same_keys_share_them),
          TEST(numbers_are_scaled_and_missing_ones_filled), TEST(errors_name_the_field))
