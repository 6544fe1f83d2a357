/* The public readers on the files of tests/formats, used rightly and wrongly. */
#include "check.h"

#include "api/input_column.h"
#include "api/records.h"

#include <limits.h>
#include <pthread.h>

static struct ps_error err;

/* The call is made twice: with the error `e`, and with none. */
#define assert_misuse(fails, words)                                                                \
    do {                                                                                           \
        struct ps_error *e = &err;                                                                 \
        err = (struct ps_error){PS_ERROR_FAILED};                                                  \
        for (int round = 0; round < 2; round++, e = NULL)                                          \
            assert_true(fails);                                                                    \
        assert_int_equal(err.kind, PS_ERROR_USAGE);                                                \
        assert_fails(-1, words);                                                                   \
    } while (0)

static const char *sample(const char *name)
{
    static char path[PATH_MAX];
    const char *source = getenv("PS_SOURCE");
    snprintf(path, sizeof path, "%s/tests/formats/%s", source ? source : ".", name);
    return path;
}

static struct ps_records *open_records(const char *name)
{
    const char *paths[] = {sample(name), sample(name)};
    struct ps_records *records = ps_records_open(paths, 2, &err);
    assert_succeeds(records ? 0 : -1);
    return records;
}

static struct ps_snapshot *open_snapshot(const char *name)
{
    struct ps_snapshot *snapshot = ps_snapshot_open(sample(name), &err);
    assert_succeeds(snapshot ? 0 : -1);
    return snapshot;
}

static struct ps_predictor *open_predictor(struct ps_snapshot *snapshot, size_t batch_size)
{
    struct ps_predictor *predictor = ps_predictor_open(snapshot, NULL, 1, batch_size, &err);
    assert_succeeds(predictor ? 0 : -1);
    return predictor;
}

static void assert_column(struct ps_values column, const void *data, size_t size)
{
    assert_int_equal(column.size, size);
    assert_memory_equal(column.data, data, size);
}

enum { FEATURES, ID, NAME, IDS, TAGS, TARGET, LABEL, FIELD_COUNT };

static void records_describe_their_fields(void **state)
{
    struct ps_records *r = open_records("v2.shard");
    struct ps_field_info f;
    assert_int_equal(ps_records_count(r, &err), 6);
    assert_int_equal(ps_records_field_count(r, &err), FIELD_COUNT);
    assert_int_equal(ps_records_find(r, "tags", &err), TAGS);
    assert_succeeds(ps_records_field(r, FEATURES, &f, &err));
    assert_string_equal(f.name, "features");
    assert_true(f.use == PS_USE_INPUT && f.holds == PS_HOLDS_ARRAY && f.type == PS_TYPE_F32);
    assert_true(f.rank == 1 && f.shape[0] == 2 && f.class_count == 0);
    assert_succeeds(ps_records_field(r, IDS, &f, &err));
    assert_true(f.holds == PS_HOLDS_LIST && f.type == PS_TYPE_I64 && f.rank == 0);
    assert_succeeds(ps_records_field(r, LABEL, &f, &err));
    assert_true(f.use == PS_USE_LABEL && f.type == PS_TYPE_I32 && f.class_count == 2);
    assert_string_equal(f.class_names[1], "yes");
    ps_records_close(r);
}

static void records_come_in_any_order_with_any_cache(void **state)
{
    struct ps_records *r = open_records("v2.shard");
    struct ps_values c[FIELD_COUNT];
    for (size_t cache_size = 0; cache_size <= 4096; cache_size += 4096) {
        assert_succeeds(ps_records_set_cache(r, cache_size, &err));
        assert_int_equal(ps_records_read(r, NULL, 0, c, FIELD_COUNT, &err), 0);
        assert_true(c[FEATURES].size == 0 && c[NAME].size == 0 && c[NAME].offsets[0] == 0);
        assert_int_equal(ps_records_read(r, (uint64_t[]){4}, 1, c, FIELD_COUNT, &err), 1);
        assert_true(c[NAME].data && c[NAME].size == 0 && c[NAME].offsets[1] == 0);

        assert_int_equal(ps_records_read(r, (uint64_t[]){5, 1, 3, 2}, 4, c, FIELD_COUNT, &err), 4);
        assert_column(c[FEATURES], (float[]){5, 6, 3, 4, 1, 2, 5, 6}, 32);
        assert_null(c[FEATURES].offsets);
        assert_column(c[ID], (int64_t[]){9007199254740993, INT64_MIN, 1, 9007199254740993}, 32);
        assert_column(c[NAME], "ZoëxZoë", 9);
        assert_memory_equal(c[NAME].offsets, ((size_t[]){0, 4, 4, 5, 9}), 5 * sizeof(size_t));
        assert_column(c[IDS], (int64_t[]){1, 2, 1, 2}, 32);
        assert_memory_equal(c[IDS].offsets, ((size_t[]){0, 16, 16, 16, 32}), 5 * sizeof(size_t));
        assert_column(c[TAGS], "\1\0\0\0a\1\0\0\0b\1\0\0\0c\1\0\0\0a\1\0\0\0b", 25);
        assert_column(c[LABEL], (int32_t[]){1, 0, 0, 1}, 16);
    }
    ps_records_close(r);
}

static void records_refuse_misuse(void **state)
{
    struct ps_records *r = open_records("v2.shard");
    struct ps_values c[FIELD_COUNT];
    struct ps_field_info f;
    const uint64_t numbers[] = {0, 6};
    const char *paths[] = {sample("v2.shard"), NULL};
    assert_misuse(!ps_records_open(NULL, 1, e), "ps_records_open: paths is NULL");
    assert_misuse(!ps_records_open(paths, 0, e), "there must be a path");
    assert_misuse(!ps_records_open(paths, 2, e), "is NULL");
    assert_misuse(ps_records_count(NULL, e) < 0, "records is NULL");
    assert_misuse(ps_records_field_count(NULL, e) < 0, "records is NULL");
    assert_misuse(ps_records_field(NULL, 0, &f, e) < 0, "records is NULL");
    assert_misuse(ps_records_field(r, 0, NULL, e) < 0, "info is NULL");
    assert_misuse(ps_records_field(r, -1, &f, e) < 0, "no field -1: they go from 0 to 6");
    assert_misuse(ps_records_field(r, FIELD_COUNT, &f, e) < 0, "no field 7");
    assert_misuse(ps_records_find(NULL, "id", e) < 0, "records is NULL");
    assert_misuse(ps_records_find(r, NULL, e) < 0, "name is NULL");
    assert_misuse(ps_records_find(r, "Id", e) < 0, "no field `Id`; there are `features`, `id`");
    assert_misuse(ps_records_set_cache(NULL, 1, e) < 0, "records is NULL");
    assert_misuse(ps_records_read(NULL, numbers, 1, c, FIELD_COUNT, e) < 0, "records is NULL");
    assert_misuse(ps_records_read(r, NULL, 1, c, FIELD_COUNT, e) < 0, "numbers is NULL");
    assert_misuse(ps_records_read(r, numbers, 1, NULL, FIELD_COUNT, e) < 0, "columns is NULL");
    assert_misuse(ps_records_read(r, numbers, 1, c, 6, e) < 0, "room for 6 columns");
    assert_misuse(ps_records_read(r, numbers, 2, c, FIELD_COUNT, e) < 0, "no record 6");
    assert_misuse(ps_records_read(r, numbers, SIZE_MAX, c, FIELD_COUNT, e) < 0, "over the limit");
    assert_int_equal(ps_records_read(r, numbers, 1, c, FIELD_COUNT, NULL), 1);
    paths[0] = sample("v2.ckpt");
    assert_null(ps_records_open(paths, 1, NULL));
    assert_fails(ps_records_open(paths, 1, &err) ? 0 : -1, "v2.ckpt");
    ps_records_close(r);
    ps_records_close(NULL);
}

static void closing_a_lent_handle_leaves_it_open(void **state)
{
    struct ps_records *owner = open_records("v2.shard");
    struct ps_records *lent = &(struct ps_records){owner->dataset, owner->catalog, .is_lent = true};
    struct ps_values c[FIELD_COUNT];
    ps_records_close(lent);
    assert_int_equal(ps_records_read(lent, (uint64_t[]){2}, 1, c, FIELD_COUNT, &err), 1);
    assert_column(c[NAME], "Zoë", 4);
    ps_records_clear(lent);
    ps_records_close(owner);
}

static void a_snapshot_tells_rows_from_absent_keys(void **state)
{
    struct ps_snapshot *s = open_snapshot("v3-increments");
    struct ps_table_info info;
    assert_int_equal(ps_snapshot_version(s, &err), 6);
    assert_int_equal(ps_snapshot_table_count(s, &err), 2);
    assert_int_equal(ps_snapshot_find_table(s, "second", &err), 1);
    assert_succeeds(ps_snapshot_table(s, 0, &info, &err));
    assert_true(strcmp(info.name, "first") == 0 && info.width == 2 && info.row_count == 20);

    uint64_t keys[32];
    float rows[32][2];
    uint8_t found[32];
    for (size_t i = 0; i < 32; i++)
        rows[i][0] = rows[i][1] = (float)(keys[i] = i);
    assert_int_equal(ps_snapshot_list(s, 0, SIZE_MAX, keys, 32, &err), 0);
    assert_int_equal(ps_snapshot_list(s, 0, 0, keys, 32, &err), 20);
    assert_int_equal(ps_snapshot_look_up(s, 0, keys, 32, *rows, 64, found, &err), 20);
    for (size_t i = 0; i < 32; i++)
        assert_true(found[i] == (i < 20) && (rows[i][0] != 0 || rows[i][1] != 0) == (i < 20));
    assert_int_equal(ps_snapshot_look_up(s, 0, NULL, 0, NULL, 0, NULL, &err), 0);
    ps_snapshot_close(s);

    s = open_snapshot("v1.ckpt");
    size_t float_count = 0, statistic_count = 0;
    for (int t = 0; t < ps_snapshot_tensor_count(s, &err); t++) {
        struct ps_tensor_info tensor;
        assert_succeeds(ps_snapshot_tensor(s, t, &tensor, &err));
        assert_int_equal(ps_snapshot_find_tensor(s, tensor.name, &err), t);
        float_count += tensor.count;
        statistic_count += (size_t)tensor.is_statistic;
    }
    assert_true(float_count == 226 && statistic_count == 2);
    assert_misuse(ps_snapshot_table(s, 0, &info, e) < 0, "no table 0, nor any other");
    ps_snapshot_close(s);
}

static void a_snapshot_refuses_misuse(void **state)
{
    struct ps_snapshot *s = open_snapshot("v3-increments");
    struct ps_tensor_info tensor;
    struct ps_table_info table;
    uint64_t key = 1;
    float v[8];
    assert_misuse(!ps_snapshot_open(NULL, e), "name is NULL");
    assert_misuse(!ps_snapshot_pull(NULL, NULL, 1, e), "address is NULL");
    assert_misuse(!ps_snapshot_pull("no port", NULL, 1, e), "no port");
    assert_misuse(!ps_snapshot_pull("127.0.0.1:0", NULL, NAN, e), "above 0 seconds");
    assert_misuse(ps_snapshot_version(NULL, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_tensor_count(NULL, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_tensor(NULL, 0, &tensor, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_tensor(s, 0, NULL, e) < 0, "info is NULL");
    assert_misuse(ps_snapshot_tensor(s, 2, &tensor, e) < 0, "no tensor 2");
    assert_misuse(ps_snapshot_find_tensor(NULL, "a", e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_find_tensor(s, NULL, e) < 0, "name is NULL");
    assert_misuse(ps_snapshot_find_tensor(s, "first", e) < 0, "no tensor `first`");
    assert_misuse(ps_snapshot_read(NULL, 0, v, 1, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_read(s, 0, NULL, 1, e) < 0, "values is NULL");
    assert_misuse(ps_snapshot_read(s, -1, v, 1, e) < 0, "no tensor -1");
    assert_misuse(ps_snapshot_read(s, 0, v, 8, e) < 0, "there is room for 8");
    assert_misuse(ps_snapshot_table_count(NULL, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_table(NULL, 0, &table, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_table(s, 0, NULL, e) < 0, "info is NULL");
    assert_misuse(ps_snapshot_find_table(NULL, "a", e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_find_table(s, NULL, e) < 0, "name is NULL");
    assert_misuse(ps_snapshot_find_table(s, "", e) < 0, "no table ``");
    assert_misuse(ps_snapshot_list(NULL, 0, 0, &key, 1, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_list(s, 0, 0, NULL, 1, e) < 0, "keys is NULL");
    assert_misuse(ps_snapshot_list(s, 2, 0, &key, 1, e) < 0, "no table 2");
    assert_misuse(ps_snapshot_look_up(NULL, 0, &key, 1, v, 2, NULL, e) < 0, "snapshot is NULL");
    assert_misuse(ps_snapshot_look_up(s, 0, NULL, 1, v, 2, NULL, e) < 0, "keys is NULL");
    assert_misuse(ps_snapshot_look_up(s, 0, &key, 1, NULL, 2, NULL, e) < 0, "values is NULL");
    assert_misuse(ps_snapshot_look_up(s, 2, &key, 1, v, 2, NULL, e) < 0, "no table 2");
    assert_misuse(ps_snapshot_look_up(s, 0, &key, 1, v, 3, NULL, e) < 0, "room for 3");
    assert_misuse(ps_snapshot_look_up(s, 0, &key, SIZE_MAX / 2 + 2, v, 2, NULL, e) < 0,
                  "room for 2");
    assert_null(ps_snapshot_open(sample("v2.shard"), NULL));
    assert_fails(ps_snapshot_open(sample("v2.shard"), &err) ? 0 : -1, "v2.shard");
    ps_snapshot_close(s);
    ps_snapshot_close(NULL);
}

static const char *blas_kernels(void)
{
    const char *name = getenv("OPENBLAS_CORETYPE");
    return name ? name : "unset";
}

/* It must come before any other test that opens a predictor. */
static void a_predictor_leaves_the_environment_alone(void **state)
{
    setenv("OPENBLAS_NUM_THREADS", "7", 1);
    char before[64];
    snprintf(before, sizeof before, "%s", blas_kernels());
    struct ps_snapshot *s = open_snapshot("v1.ckpt");
    ps_predictor_close(open_predictor(s, 0));
    ps_snapshot_close(s);
    const char *threads = getenv("OPENBLAS_NUM_THREADS");
    assert_true(threads && strcmp(threads, "7") == 0);
    assert_string_equal(blas_kernels(), before);
}

enum { IMAGE_COUNT = 20, CLASS_COUNT = 10, IMAGE_SIZE = 36 };

struct scoring {
    struct ps_snapshot *snapshot;
    const struct ps_values *columns;
    size_t batch_size;
    double loss;
    pthread_t thread;
};

static void *score(void *context)
{
    struct scoring *s = context;
    struct ps_predictor *p = ps_predictor_open(s->snapshot, NULL, 1, s->batch_size, NULL);
    struct ps_values output;
    bool has_run = ps_predictor_run(p, IMAGE_COUNT, s->columns, 1, &output, 1, NULL) == 0;
    for (size_t i = 0; has_run && i < IMAGE_COUNT; i++) {
        const float *logits = (const float *)output.data + i * CLASS_COUNT;
        double total = 0;
        for (size_t k = 0; k < CLASS_COUNT; k++)
            total += exp((double)logits[k]);
        s->loss += (log(total) - logits[((const int32_t *)s->columns[1].data)[i]]) / IMAGE_COUNT;
    }
    ps_predictor_close(p);
    return NULL;
}

static void predictors_share_a_snapshot_and_give_the_known_loss(void **state)
{
    struct ps_snapshot *s = open_snapshot("v1.ckpt");
    struct ps_records *r = open_records("v1.shard");
    struct ps_values columns[2];
    uint64_t numbers[IMAGE_COUNT];
    for (size_t i = 0; i < IMAGE_COUNT; i++)
        numbers[i] = i;
    assert_succeeds(ps_records_read(r, numbers, IMAGE_COUNT, columns, 2, &err));
    struct scoring all[] = {{s, columns, 1}, {s, columns, 7}, {s, columns, 0}};
    for (size_t i = 0; i < PS_COUNT_OF(all); i++)
        require(pthread_create(&all[i].thread, NULL, score, &all[i]) == 0);
    for (size_t i = 0; i < PS_COUNT_OF(all); i++)
        pthread_join(all[i].thread, NULL);
    for (size_t i = 0; i < PS_COUNT_OF(all); i++)
        assert_near(all[i].loss, 2.150530, 1e-5);
    ps_records_close(r);
    ps_snapshot_close(s);
}

static void a_predictor_without_tables_has_no_unknown_keys(void **state)
{
    struct ps_snapshot *s = open_snapshot("v1.ckpt");
    struct ps_predictor *p = open_predictor(s, 0);
    const struct ps_field_keys *fields;
    assert_int_equal(ps_predictor_unknown_keys(p, &fields, &err), 0);
    assert_misuse(ps_predictor_unknown_keys(NULL, NULL, e) < 0, "predictor is NULL");
    assert_misuse(ps_predictor_unknown_keys(p, NULL, e) < 0, "fields is NULL");
    ps_predictor_close(p);
    ps_snapshot_close(s);
}

static void a_predictor_describes_itself_and_refuses_misuse(void **state)
{
    struct ps_snapshot *s = open_snapshot("v1.ckpt");
    assert_misuse(!ps_predictor_open(NULL, NULL, 0, 0, e), "snapshot is NULL");
    assert_misuse(!ps_predictor_open(s, "tpu", 0, 0, e), "not `tpu`");
    assert_misuse(!ps_predictor_open(s, NULL, SIZE_MAX, 0, e), "threads are over the limit");
    assert_misuse(!ps_predictor_open(s, NULL, 0, SIZE_MAX, e), "over the limit of 1048576");
    struct ps_predictor *p = open_predictor(s, 4);
    ps_snapshot_close(s);

    struct ps_field_info in;
    struct ps_output_info out;
    assert_int_equal(ps_predictor_input_count(p, &err), 1);
    assert_int_equal(ps_predictor_output_count(p, &err), 1);
    assert_succeeds(ps_predictor_input(p, 0, &in, &err));
    assert_true(strcmp(in.name, "image") == 0 && in.type == PS_TYPE_U8 && in.rank == 3);
    assert_succeeds(ps_predictor_output(p, 0, &out, &err));
    assert_true(out.kind == PS_OUTPUT_CLASSES && out.count == 10 && out.class_count == 10);
    assert_string_equal(out.class_names[9], "j");
    assert_misuse(ps_predictor_input_count(NULL, e) < 0, "predictor is NULL");
    assert_misuse(ps_predictor_output_count(NULL, e) < 0, "predictor is NULL");
    assert_misuse(ps_predictor_input(NULL, 0, &in, e) < 0, "predictor is NULL");
    assert_misuse(ps_predictor_input(p, 0, NULL, e) < 0, "info is NULL");
    assert_misuse(ps_predictor_input(p, 1, &in, e) < 0, "no input 1");
    assert_misuse(ps_predictor_output(NULL, 0, &out, e) < 0, "predictor is NULL");
    assert_misuse(ps_predictor_output(p, 0, NULL, e) < 0, "info is NULL");
    assert_misuse(ps_predictor_output(p, 1, &out, e) < 0, "no output 1");

    const uint8_t pixels[IMAGE_SIZE] = {0};
    const size_t offsets[] = {0, IMAGE_SIZE};
    struct ps_values image = {pixels, IMAGE_SIZE}, none = {NULL, IMAGE_SIZE},
                     varying = {pixels, IMAGE_SIZE, offsets}, y;
    assert_misuse(ps_predictor_run(NULL, 1, &image, 1, &y, 1, e) < 0, "predictor is NULL");
    assert_misuse(ps_predictor_run(p, 1, NULL, 1, &y, 1, e) < 0, "inputs is NULL");
    assert_misuse(ps_predictor_run(p, 1, &image, 1, NULL, 1, e) < 0, "outputs is NULL");
    assert_misuse(ps_predictor_run(p, 1, &image, 0, &y, 1, e) < 0, "0 are given");
    assert_misuse(ps_predictor_run(p, 1, &image, 1, &y, 0, e) < 0, "room for 0");
    assert_misuse(ps_predictor_run(p, SIZE_MAX, &image, 1, &y, 1, e) < 0, "over the limit");
    assert_misuse(ps_predictor_run(p, 2, &image, 1, &y, 1, e) < 0,
                  "the input `image`: 2 records of u8 [6, 6, 1] have 72 bytes, not 36");
    assert_misuse(ps_predictor_run(p, 1, &none, 1, &y, 1, e) < 0, "its data is NULL");
    assert_misuse(ps_predictor_run(p, 1, &varying, 1, &y, 1, e) < 0, "takes no offsets");
    assert_succeeds(ps_predictor_run(p, 0, &(struct ps_values){0}, 1, &y, 1, &err));
    assert_int_equal(y.size, 0);
    assert_succeeds(ps_predictor_run(p, 1, &image, 1, &y, 1, &err));
    assert_int_equal(y.size, CLASS_COUNT * sizeof(float));

    struct ps_records *r = open_records("v1.shard"), *other = open_records("v2.shard");
    const uint64_t n[] = {0, 40};
    assert_misuse(ps_predictor_run_records(NULL, r, n, 1, &y, 1, e) < 0, "predictor is NULL");
    assert_misuse(ps_predictor_run_records(p, NULL, n, 1, &y, 1, e) < 0, "records is NULL");
    assert_misuse(ps_predictor_run_records(p, r, NULL, 1, &y, 1, e) < 0, "numbers is NULL");
    assert_misuse(ps_predictor_run_records(p, r, n, 1, NULL, 1, e) < 0, "outputs is NULL");
    assert_misuse(ps_predictor_run_records(p, r, n, 1, &y, 2, e) < 0, "room for 2");
    assert_misuse(ps_predictor_run_records(p, r, n, 2, &y, 1, e) < 0, "no record 40");
    assert_fails(ps_predictor_run_records(p, other, n, 1, &y, 1, &err), "no field `image`");
    assert_int_equal(ps_predictor_run_records(p, r, n, 1, &y, 1, &err), 1);
    ps_records_close(r);
    ps_records_close(other);
    ps_predictor_close(p);
    ps_predictor_close(NULL);
}

static void unsound_columns_are_refused(void **state)
{
    const struct ps_field list = {"list", .dtype = PS_I64, .form = PS_FORM_LIST},
                          texts = {"texts", .form = PS_FORM_TEXTS},
                          label = {"label", PS_FIELD_LABEL, PS_I32, .class_count = 2};
    const uint8_t bytes[16] = {1, 0, 0, 0, 'a', 9};
    const struct {
        const struct ps_field *field;
        struct ps_values values;
        const char *words;
    } cases[] = {
        {&list, {bytes, 16}, "it is i64 [], which needs offsets"},
        {&list, {bytes, 16, (size_t[]){0, 8, 24}}, "record 1: its offsets 8 and 24 do not rise"},
        {&list, {bytes, 16, (size_t[]){8, 0, 8}}, "record 0: its offsets 8 and 0 do not rise"},
        {&list, {bytes, 16, (size_t[]){0, 8, 12}}, "its 4 bytes are not a whole number of i64"},
        {&list, {bytes, SIZE_MAX, (size_t[]){0, 0, 1 << 30}}, "over the limit"},
        {&texts, {bytes, 16, (size_t[]){0, 5, 16}}, "record 1: the sizes of its texts do not add"},
        {&label, {(int32_t[]){1, 2}, 8}, "record 1: the label 2 is out of range"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct ps_input_column inlet = {cases[i].field};
        assert_fails(ps_input_column_set(&inlet, cases[i].field, cases[i].values, 2, &err),
                     cases[i].words);
        assert_int_equal(err.kind, PS_ERROR_USAGE);
    }
}

static void times_may_be_given_as_texts(void **state)
{
    const struct ps_field field = {"ts", .dtype = PS_I64, .time = PS_TIME_TIMESTAMP,
                                   .time_format = "s"};
    const char texts[] = "1796637600.52026-12-07 11:00+01yesterday";
    struct ps_values values = {texts, sizeof texts - 1, (size_t[]){0, 12, 12, 31, 40}};
    int64_t times[3];
    struct ps_input_column input = {&field, .column = (uint8_t *)times};
    assert_succeeds(ps_input_column_set(&input, &field, values, 3, &err));
    ps_input_column_fill(&input, 0, 3);
    assert_memory_equal(times, ((int64_t[]){1796637600500000, INT64_MIN, 1796637600000000}),
                        sizeof times);
    assert_fails(ps_input_column_set(&input, &field, values, 4, &err),
                 "record 3: `yesterday` is not");
    assert_int_equal(ps_field_info_of(&field).type, PS_TYPE_TIMESTAMP);
}

RUN_TESTS(TEST(times_may_be_given_as_texts), TEST(records_describe_their_fields),
          TEST(records_come_in_any_order_with_any_cache), TEST(records_refuse_misuse),
          TEST(closing_a_lent_handle_leaves_it_open), TEST(a_snapshot_tells_rows_from_absent_keys),
          TEST(a_snapshot_refuses_misuse), TEST(a_predictor_leaves_the_environment_alone),
          TEST(predictors_share_a_snapshot_and_give_the_known_loss),
          TEST(a_predictor_without_tables_has_no_unknown_keys),
          TEST(a_predictor_describes_itself_and_refuses_misuse), TEST(unsound_columns_are_refused))
