/* The formats of times, and the conditions of --where. */
#include "bench.h"
#include "data/record_filter.h"
#include "data/shard_writer.h"
#include "schema/time_format.h"
#include "target.h"

/* A line with the format, and then a value. A time must come back from its own text. */
int fuzz_time(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_time_format format;
    int64_t time = 0, again;
    int result = ps_time_format_open(&format, fuzz_cut_text(&input, "\n", &arena), err);
    input = fuzz_cut(&input, "\n");
    if (result == 0 && !ps_time_format_read(&format, input, &time))
        result = ps_time_format_fail(&format, input, err);
    if (result == 0) {
        struct ps_time_text text = ps_time_text(time, format.kind);
        FUZZ_REQUIRE(time != PS_MISSING_I64 && ps_time_parse(ps_text_span(text.text), &again));
        FUZZ_REQUIRE(again == time);
    }
    ps_arena_free(&arena);
    return result;
}

static void write_records(const struct ps_file *file, struct ps_error *err)
{
    static const char *names[] = {"no", "yes"}, *stars[] = {"1", "5"};
    static struct ps_field fields[] = {
        {"label", PS_FIELD_LABEL, PS_I32, .class_count = 2, .class_names = names},
        {"stars", PS_FIELD_LABEL, PS_I32, .class_count = 2, .class_names = stars},
        {"ts", .dtype = PS_I64, .time = PS_TIME_TIMESTAMP, .time_format = "%y%m%d%H"},
        {"id", .dtype = PS_I64},
        {"x", .dtype = PS_F32},
        {"pair", .dtype = PS_I16, .shape = {1, {2}}},
        {"ids", .dtype = PS_I64, .form = PS_FORM_LIST},
        {"city", .form = PS_FORM_TEXT, .spelling = PS_SPELLING_CANONICAL},
        {"tags", .form = PS_FORM_TEXTS},
    };
    static const struct ps_schema schema = {fields, PS_COUNT_OF(fields)};
    struct ps_shard_writer *writer = ps_shard_writer_open(file, &schema, err);
    FUZZ_REQUIRE(writer);
    for (size_t i = 0; i < 4; i++) {
        const int64_t numbers[] = {PS_MISSING_I64, 1, -1, INT64_MAX};
        const uint8_t *number = (const uint8_t *)&numbers[i], class[4] = {i % 2};
        const struct ps_span values[] = {{class, 4},
                                         {class, 4},
                                         {number, 8},
                                         {number, 8},
                                         {number, 4},
                                         {number, 4},
                                         {(const uint8_t *)numbers, 8 * i},
                                         {(const uint8_t *)"7ab", i},
                                         {(const uint8_t *)"\1\0\0\0a\1\0\0\0b", i % 3 * 5}};
        fuzz_must(ps_shard_writer_add(writer, values, err), err);
    }
    fuzz_must(ps_shard_writer_close(writer, 0, err), err);
}

static int count_records(const char *path, const char *condition, uint64_t *counts,
                         struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_shard_concat input;
    struct ps_record_filter filter;
    const struct ps_texts paths = {&path, 1};
    fuzz_must(ps_shard_concat_open(&input, &paths, false, err), err);
    int result = ps_record_filter_parse(&filter, &arena, &input.schema, condition, err);
    struct ps_router_config router = {&input, 1, ps_record_filter_route, &filter, {fuzz_sink()}};
    if (result == 0)
        result = ps_route_records(router, counts, err);
    ps_shard_concat_close(&input);
    ps_arena_free(&arena);
    return result;
}

/* A condition and its negation must keep each other's dropped records. */
int fuzz_condition(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct fuzz_file shard = fuzz_open_file();
    write_records(&shard.file, err);
    const char *text = fuzz_cut_text(&input, FUZZ_BREAK, &arena);
    const char *negation = ps_arena_print(&arena, err, "not (%s)", text);
    uint64_t counts[PS_ROUTE_COUNT], others[PS_ROUTE_COUNT];
    int result = count_records(shard.path, text, counts, err);
    if (result == 0 && count_records(shard.path, negation, others, err) == 0)
        FUZZ_REQUIRE(counts[0] == others[PS_ROUTE_DROPPED] &&
                     counts[PS_ROUTE_DROPPED] == others[0]);
    ps_file_close(&shard.file);
    ps_arena_free(&arena);
    return result;
}
