/* An import gives the same shard, log and error on any number of threads, wherever its blocks end.
 * The reference is an import whose block is larger than its input, so that it forks nothing. */
#include "check.h"

#include "base/random.h"
#include "data/shard_reader.h"
#include "import/import.h"
#include "import/readers/csv/byte_scan.h"
#include "os/install_paths.h"
#include "parquet/writer.h"

#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROW_COUNT = 1500, SEED_COUNT = 40, NO_BLOCKS = 1 << 30 };

static struct ps_error err;
static uint64_t seed, draw_count;

static size_t draw(size_t count)
{
    return ps_random_draw(seed, draw_count++) % count;
}

#define PICK(...)                                                                                  \
    ((const char *[]){__VA_ARGS__}[draw(PS_COUNT_OF(((const char *[]){__VA_ARGS__})))])

struct input {
    struct ps_file file;
    char path[32];
    FILE *text;
};

static void open_input(struct input *input)
{
    input->file = (struct ps_file){memfd_create("input", 0), "input"};
    snprintf(input->path, sizeof input->path, "/proc/self/fd/%d", input->file.descriptor);
    input->text = fdopen(input->file.descriptor, "w");
    require(input->text);
}

struct outcome {
    int result;
    struct ps_buffer shard, messages;
    struct ps_shard_reader reader; /* open if result is 0 */
};

static void note_message(void *context, enum ps_log_level level, const char *text)
{
    ps_put_bytes(context, text, strlen(text));
    ps_put_u8(context, '\n');
}

static void run_import(struct outcome *outcome, struct input *input, struct ps_import import)
{
    const struct ps_importer *importer = ps_install_load_module("import", "ps_importer", &err);
    require(importer && fflush(input->text) == 0);
    *outcome = (struct outcome){0};
    import.paths = (struct ps_texts){&(const char *){input->path}, 1};
    import.unpack_ratio = 1;
    struct ps_file out = {memfd_create("out", 0), "out"};
    struct ps_log log = {.context = &outcome->messages, .line = note_message};
    outcome->result = importer->run(&import, &out, &log, &err);
    note_message(&outcome->messages, PS_LOG_NOTE, outcome->result < 0 ? err.text : "");
    ps_put_u8(&outcome->messages, 0);
    size_t size = (size_t)ps_file_size(&out);
    assert_succeeds(ps_file_read_at(&out, ps_buffer_extend(&outcome->shard, size), size, 0, &err));
    lseek(out.descriptor, 0, SEEK_SET);
    if (outcome->result == 0)
        assert_succeeds(ps_shard_reader_start(&outcome->reader, out, &err));
    else
        ps_file_close(&out);
}

static void free_outcome(struct outcome *outcome)
{
    if (outcome->result == 0)
        ps_shard_reader_close(&outcome->reader);
    ps_buffer_free(&outcome->shard);
    ps_buffer_free(&outcome->messages);
}

static void compare_threads(struct outcome *reference, struct input *input, struct ps_import import)
{
    static const size_t thread_counts[] = {1, 2, 7};
    import.thread_count = 1;
    import.block_size = NO_BLOCKS;
    run_import(reference, input, import);
    for (size_t i = 0; i < PS_COUNT_OF(thread_counts); i++) {
        struct outcome found;
        import.thread_count = thread_counts[i];
        import.is_output_atomic = draw(2); /* which lets the first pass make assumptions */
        import.block_size = 40 + draw((size_t)100 << draw(7));
        run_import(&found, input, import);
        if (strcmp((char *)found.messages.data, (char *)reference->messages.data) != 0 ||
            found.shard.size != reference->shard.size ||
            memcmp(found.shard.data, reference->shard.data, found.shard.size) != 0)
            fail_msg("seed %ju differs on %zu threads with blocks of %zu bytes:\n%s\n%s",
                     (uintmax_t)seed, import.thread_count, import.block_size,
                     reference->messages.data, found.messages.data);
        free_outcome(&found);
    }
}

/* `write` makes a text with an oddity in about one of `rarity` cells or lines. Each text is also
 * imported --like the one before it. */
static void compare_random_texts(void (*write)(FILE *text, size_t rarity), size_t seed_count)
{
    struct outcome last = {.result = -1};
    size_t success_count = 0;
    for (seed = 0; seed < seed_count; seed++) {
        struct input input;
        struct outcome inferred, like;
        draw_count = 0;
        open_input(&input);
        write(input.text, (size_t)50 << draw(8));
        struct ps_import import = {.skip_bad = seed % 3 ? (size_t)1 << draw(12) : 0};
        compare_threads(&inferred, &input, import);
        if (last.result == 0) {
            import.like = &last.reader.schema;
            compare_threads(&like, &input, import);
            free_outcome(&like);
        }
        free_outcome(&last);
        last = inferred;
        success_count += inferred.result == 0;
        fclose(input.text);
    }
    free_outcome(&last);
    assert_in_range(success_count, seed_count / 4, seed_count - 1);
}

static void write_csv(FILE *text, size_t rarity)
{
    const char *end = PICK("\n", "\n", "\r\n"), *escape = PICK("\"\"", "\"\"", "\\\"");
    const char *header = PICK(",label,count,id,real,note,tags", ",class,count,id,real,note,tags");
    size_t number_share = draw(4); /* of the ids, in quarters */
    fprintf(text, "%s%s", header, end);
    for (size_t row = 0, number = 0; row < ROW_COUNT; row++, number++) {
        if (draw(rarity) == 0)
            fprintf(text, "%s%s",
                    PICK("", ",,,,,,", "# a comment", "1,2", "Total,1,2,3,4.5,x,", header), end);
        number += draw(20 * rarity) == 0;
        fprintf(text, "%zu,%s,", number, draw(rarity) ? PICK("a", "b") : PICK("c", "d", "True"));
        if (draw(rarity))
            fprintf(text, "%d,", (int)draw(2000) - 100);
        else
            fprintf(text, "%s,", PICK("", "NA", "7.0", " 5 ", "1.5", "007", "-0", "x"));
        if (draw(rarity))
            fprintf(text, draw(4) < number_share ? "%zu," : "u%zx,", draw(1 << 20));
        else
            fprintf(text, "%s,",
                    PICK("", "NA", "12.0", "1234.00", "[12345]", "TRUE", "caf\xc3\xa9", "12\""));
        fprintf(text, draw(rarity) ? "%.3f," : "%e,", (double)draw(100000) / 64);
        if (draw(8))
            fprintf(text, "%s,", PICK("plain", "\"a, b\"", ""));
        else if (row > ROW_COUNT / 3 && draw(2))
            fprintf(text, "\"say %shi%s now\",", escape, escape);
        else
            fprintf(text, "\"one%s%stwo\",", end, PICK("", "\n", "1,2\n"));
        fprintf(text, "%s%s", PICK("\"['x', 'y']\"", "[]", "['z']"), end);
    }
    fputs(draw(4) ? "" : PICK("Total,a,1,2,3.5,x,\n", "1,\"open", "1,\xff\n"), text);
}

static void write_one_column(FILE *text, size_t rarity)
{
    fputs("x\n", text);
    for (size_t row = 0; row < ROW_COUNT; row++)
        fprintf(text, "%s\n", draw(rarity) ? PICK("1", "22", "", " ") : PICK("2,3", "NA", "4.5"));
}

static void write_jsonl(FILE *text, size_t rarity)
{
    for (size_t row = 0; row < ROW_COUNT; row++) {
        if (row > 0 && draw(rarity) == 0)
            fprintf(text, "%s\n", PICK("", "// a comment", "{", "{\"label\": [1, 2]}"));
        fprintf(text, "{\"label\": %zu, \"id\": \"%s%zu\", \"items\": [%zu%s]%s}\n",
                draw(2 + row / 100), PICK("u", "v", ""), draw(1000), draw(50),
                draw(rarity) ? ", 1" : PICK("", ", 2.5", ", \"x\""),
                draw(rarity) ? "" : PICK(", \"new\": 1", ", \"more\": {\"a\": true}"));
    }
}

static void write_libsvm(FILE *text, size_t rarity)
{
    bool has_labels = draw(3);
    for (size_t row = 0; row < ROW_COUNT; row++) {
        if (row > 0 && draw(20) == 0)
            fputs(PICK("\n", " \n", "\n\n", "# a comment\n"), text);
        fprintf(text, "%s%zu:%.2f %zu:1%s\n", has_labels ? PICK("+1 ", "-1 ") : "", 2 + draw(50),
                (double)draw(400) / 8, 60 + draw(1000),
                draw(rarity) ? "" : PICK(" qid:3", " x", " 99999999999999999999:1"));
    }
}

static void write_multi_label(FILE *text, size_t rarity)
{
    for (size_t row = 0; row < ROW_COUNT; row++)
        fprintf(text, "%s %zu:1\n", draw(rarity) ? PICK("0", "3") : PICK("1,9", "2,3,40", "", "x"),
                2 + draw(50));
}

static void write_libffm(FILE *text, size_t rarity)
{
    for (size_t row = 0; row < ROW_COUNT; row++)
        fprintf(text, "%zu 0:%zu:1 %zu:%zu:1%s\n", draw(2), draw(50), 1 + draw(3), draw(1000),
                draw(rarity)
                    ? ""
                    : PICK(" 0:7:1", " 1:7:0.5", " 9:1:1", " x", " 2:99999999999999999999:1"));
}

static void write_vowpal_wabbit(FILE *text, size_t rarity)
{
    for (size_t row = 0; row < ROW_COUNT; row++)
        fprintf(text, "%s %s|user u%zu |words w%zu w%zu%s\n", PICK("1", "-1"),
                draw(rarity) ? "" : PICK("2.5 ", "'tag ", "1 0.5 ", "x "), draw(50), draw(9),
                draw(900),
                draw(rarity) ? "" : PICK(" n:2", " |user v", " |new:3 a", " n:1x", " 7.0"));
}

static void write_movielens(FILE *text, size_t rarity)
{
    for (size_t row = 0; row < ROW_COUNT; row++)
        fprintf(text, "%zu::%zu::%s::%zu\n", draw(50), draw(900),
                draw(rarity) ? PICK("1", "5") : PICK("3.5", "", "1::2"), 978300000 + draw(9999));
}

static void sparse_texts_are_the_same_on_any_threads(void **state)
{
    compare_random_texts(write_multi_label, SEED_COUNT / 4);
    compare_random_texts(write_libffm, SEED_COUNT / 4);
    compare_random_texts(write_vowpal_wabbit, SEED_COUNT / 4);
}

static void movielens_is_the_same_on_any_threads(void **state)
{
    compare_random_texts(write_movielens, SEED_COUNT / 4);
}

static void csv_is_the_same_on_any_threads(void **state)
{
    compare_random_texts(write_csv, SEED_COUNT);
}

static void blank_records_are_the_same_on_any_threads(void **state)
{
    compare_random_texts(write_one_column, SEED_COUNT);
}

static void jsonl_is_the_same_on_any_threads(void **state)
{
    compare_random_texts(write_jsonl, SEED_COUNT);
}

static void libsvm_is_the_same_on_any_threads(void **state)
{
    compare_random_texts(write_libsvm, SEED_COUNT);
}

/* Of every length that an i64 has, with both signs. */
static int64_t integer_of_row(size_t row)
{
    int64_t size = (int64_t)(ps_random_draw(1, row) >> (1 + row % 63));
    return row % 5 ? size : -size;
}

static void assert_value(struct ps_span found, const void *wanted, size_t size)
{
    assert_int_equal(found.size, size);
    assert_memory_equal(found.data, wanted, size);
}

static void blocks_give_the_right_values_and_lines(void **state)
{
    enum { COUNT = 9000 }; /* several chunks */
    struct input input;
    struct outcome outcome;
    open_input(&input);
    fputs("label,integer,late,note\n", input.text);
    for (size_t row = 0; row < COUNT; row++)
        fprintf(input.text, "%zu,%jd,%zu%s,\"say \"\"%zu\"\"\nagain\"\n", row / 1000,
                (intmax_t)integer_of_row(row), row, row == COUNT - 100 ? ".5" : "", row);
    struct ps_import import = {.thread_count = 7, .block_size = 1000};
    run_import(&outcome, &input, import);
    assert_succeeds(outcome.result);
    assert_int_equal(outcome.reader.schema.fields[0].class_count, COUNT / 1000);
    for (size_t row = 0; row < COUNT; row++) {
        char note[32];
        assert_int_equal(ps_shard_reader_next(&outcome.reader, &err), 1);
        const struct ps_span *values = outcome.reader.values;
        assert_value(values[0], &(int32_t){(int32_t)(row / 1000)}, 4);
        assert_value(values[1], &(int64_t){integer_of_row(row)}, 8);
        assert_value(values[2], &(double){(double)row + (row == COUNT - 100 ? 0.5 : 0)}, 8);
        assert_value(values[3], note, (size_t)sprintf(note, "say \"%zu\"\nagain", row));
    }
    assert_int_equal(ps_shard_reader_next(&outcome.reader, &err), 0);
    free_outcome(&outcome);

    for (size_t row = 0; row < COUNT; row++)
        fputs(row % 100 == 50 ? "1,2\n" : "1,2,3,x\n", input.text);
    run_import(&outcome, &input, import);
    assert_fails(outcome.result, "line 18052: it has 2 cells");
    free_outcome(&outcome);
    fclose(input.text);
}

/* Up to 19 digits, with the point anywhere. Every fourth lies midway between two doubles, or next
 * to such a place. */
static void spell_float(char *text, size_t row)
{
    uint64_t bits = ps_random_draw(2, row), digits = bits % 10000000000000000000U >> row % 61;
    int scale = 1 + (int)(ps_random_draw(3, row) % 26);
    if (row % 4 == 0) {
        scale = 3;
        digits = (bits >> 11 | (uint64_t)1 << 53 | 1) * 125 + row / 4 % 3 - 1;
    }
    int size = sprintf(text, "%s%0*ju", bits & 1 ? "-" : "", scale + 1, (uintmax_t)digits);
    memmove(text + size - scale + 1, text + size - scale, (size_t)scale + 1);
    text[size - scale] = '.';
}

static void floats_are_the_nearest_doubles(void **state)
{
    enum { COUNT = 200000 };
    struct input input;
    struct outcome outcome;
    char text[48];
    open_input(&input);
    fputs("x\n", input.text);
    for (size_t row = 0; row < COUNT; row++) {
        spell_float(text, row);
        fprintf(input.text, "%s\n", text);
    }
    struct ps_settings type = {.items = &(struct ps_setting){"x", "f64"}, .count = 1};
    run_import(&outcome, &input, (struct ps_import){.type = type, .thread_count = 2});
    assert_succeeds(outcome.result);
    for (size_t row = 0; row < COUNT; row++) {
        spell_float(text, row);
        assert_int_equal(ps_shard_reader_next(&outcome.reader, &err), 1);
        assert_value(outcome.reader.values[0], &(double){strtod(text, NULL)}, sizeof(double));
    }
    free_outcome(&outcome);
    fclose(input.text);
}

enum { PARQUET_COLUMN_COUNT = 9 };

struct parquet_row {
    int32_t label, day;
    int64_t count;
    uint64_t hash;
    double whole, real;
    float single, vector[3];
    char id[16];
};

static struct parquet_row draw_parquet_row(size_t rarity)
{
    struct parquet_row row = {.label = (int32_t)draw(draw(rarity) ? 2 : 5),
                              .day = 20000 + (int32_t)draw(9),
                              .count = draw(rarity) ? (int64_t)draw(2000) - 100 : INT64_MAX - 1,
                              .hash = draw(rarity) ? draw(1000) : UINT64_MAX - draw(9),
                              .whole = (double)draw(100) + (draw(8 * rarity) ? 0 : 0.5),
                              .real = (double)draw(100) / 8,
                              .single = draw(8 * rarity) ? (float)draw(9) : 0x1p25F,
                              .vector = {(float)draw(9), 0.5F, 1}};
    if (draw(rarity))
        snprintf(row.id, sizeof row.id, "u%zx", draw(1 << 20));
    else
        snprintf(row.id, sizeof row.id, "%s", PICK("", "NA", "7.0", "True", "[1]", "Zoë", "\xff"));
    return row;
}

static void write_parquet(FILE *text, size_t rarity)
{
    static const struct ps_parquet_column columns[PARQUET_COLUMN_COUNT] = {
        {"label", PS_PARQUET_INT32},      {"day", PS_PARQUET_DATE},
        {"count", PS_PARQUET_INT64},      {"hash", PS_PARQUET_UINT64},
        {"whole", PS_PARQUET_DOUBLE},     {"real", PS_PARQUET_DOUBLE},
        {"single", PS_PARQUET_FLOAT},     {"id", PS_PARQUET_STRING},
        {"vector", PS_PARQUET_FLOAT_LIST}};
    struct ps_file file = {fileno(text), "input"};
    struct ps_parquet_writer *writer =
        ps_parquet_writer_open(&file, columns, PARQUET_COLUMN_COUNT, &err);
    require(writer);
    for (size_t i = 0; i < ROW_COUNT / 2; i++) {
        struct parquet_row row = draw_parquet_row(rarity);
        struct ps_parquet_value values[PARQUET_COLUMN_COUNT] = {
            PS_PARQUET_VALUE(row.label),  PS_PARQUET_VALUE(row.day),
            PS_PARQUET_VALUE(row.count),  PS_PARQUET_VALUE(row.hash),
            PS_PARQUET_VALUE(row.whole),  PS_PARQUET_VALUE(row.real),
            PS_PARQUET_VALUE(row.single), {.bytes = ps_text_span(row.id)},
            PS_PARQUET_VALUE(row.vector)};
        values[1 + draw(PARQUET_COLUMN_COUNT - 2)].is_null = true;
        if (draw(rarity) == 0)
            values[draw(PARQUET_COLUMN_COUNT)].is_null = true;
        assert_succeeds(ps_parquet_writer_add(writer, values, &err));
    }
    assert_succeeds(ps_parquet_writer_close(writer, 0, &err));
}

static void parquet_is_the_same_on_any_threads(void **state)
{
    compare_random_texts(write_parquet, SEED_COUNT);
}

/* pyarrow has written it, in several row groups with dictionaries, of which one fills up. */
static void parquet_dictionaries_are_the_same_on_any_threads(void **state)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/samples/parquet/long.parquet", getenv("PS_SOURCE"));
    struct input input = {.text = fopen(path, "r")};
    require(input.text);
    snprintf(input.path, sizeof input.path, "/proc/self/fd/%d", fileno(input.text));
    for (seed = 0; seed < SEED_COUNT / 4; seed++) {
        struct outcome inferred, like;
        compare_threads(&inferred, &input, (struct ps_import){0});
        assert_succeeds(inferred.result);
        assert_int_equal(inferred.reader.schema.fields[3].spelling, PS_SPELLING_RESPELLED);
        compare_threads(&like, &input, (struct ps_import){.like = &inferred.reader.schema});
        assert_int_equal(like.shard.size, inferred.shard.size);
        assert_memory_equal(like.shard.data, inferred.shard.data, like.shard.size);
        free_outcome(&like);
        free_outcome(&inferred);
    }
    fclose(input.text);
}

static void assert_scans(ps_scan_function *scan)
{
    for (seed = 0; seed < 1000; seed++) {
        uint8_t text[PS_SCAN_STRIDE];
        struct ps_scan_bits wanted = {0};
        for (size_t i = 0; i < sizeof text; i++) {
            text[i] = draw(4) ? (uint8_t)draw(256) : ';';
            wanted.separators |= (uint64_t)(text[i] == ';') << i;
            wanted.specials |= (uint64_t)(text[i] <= '"' || text[i] >= 0x80) << i;
        }
        assert_int_equal(scan(text, ';').separators, wanted.separators);
        assert_int_equal(scan(text, ';').specials, wanted.specials);
    }
}

static void each_instruction_set_finds_the_same_bytes(void **state)
{
    assert_scans(ps_scan_stride);
#ifdef PS_SCAN_WIDE
    if (ps_scan_has_wide())
        assert_scans(ps_scan_stride_wide);
#endif
}

RUN_TESTS(TEST(each_instruction_set_finds_the_same_bytes),
          TEST(blocks_give_the_right_values_and_lines), TEST(floats_are_the_nearest_doubles),
          TEST(csv_is_the_same_on_any_threads), TEST(blank_records_are_the_same_on_any_threads),
          TEST(jsonl_is_the_same_on_any_threads), TEST(libsvm_is_the_same_on_any_threads),
          TEST(sparse_texts_are_the_same_on_any_threads),
          TEST(movielens_is_the_same_on_any_threads), TEST(parquet_is_the_same_on_any_threads),
          TEST(parquet_dictionaries_are_the_same_on_any_threads))
