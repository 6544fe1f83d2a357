/* What people write: models, metrics, lists of ids, job files, spaces to search, keys and
 * addresses. */
#include "base/address.h"
#include "base/text.h"
#include "bench.h"
#include "drive.h"
#include "eval/id_set.h"
#include "job/job.h"
#include "net/shared_key.h"
#include "target.h"
#include "tune/search_space.h"

/* A line with --set's pairs, or nothing; then the text. It gets data if that line ends with `+`. */
int fuzz_model(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    char *pairs = fuzz_cut_text(&input, "\n", &arena);
    bool has_data = ps_text_ends_with(pairs, "+");
    pairs[strlen(pairs) - has_data] = '\0';
    struct ps_model_source source = {"fuzz.model", ps_text_decode(&arena, input, err)};
    struct ps_metrics score = {0};
    int result = -1;
    if (source.text && fuzz_model_is_slow(source.text))
        result = ps_fail(err, "it repeats too much to be tried");
    else if (source.text &&
             (!*pairs || ps_settings_parse_pairs(&source.parameters, &arena, pairs, err) == 0))
        result = fuzz_drive(&source, has_data ? fuzz_sample_data() : NULL, &score, err);
    if (result == 0)
        ps_metrics_to_text(&score, true);
    ps_metrics_clear(&score);
    ps_arena_free(&arena);
    return result;
}

/* A line with a --slice, and then a --metric for a model with a head of each kind. */
int fuzz_metric(struct ps_span input, struct ps_error *err)
{
    static const struct ps_model_source source = {
        "heads.model", "x = numbers(\"age\")\n"
                       "output a = x | dense(1)\noutput b = x | dense(3)\noutput c = x | dense(1)\n"
                       "loss binary_cross_entropy(a, label()) + cross_entropy(b, label(\"kind\"))\n"
                       "loss squared_error(c, label(\"price\"))\nmetric a: pr_auc\n"};
    struct ps_arena arena = {0};
    const char *slice = fuzz_cut_text(&input, "\n", &arena);
    const char *statement = ps_arena_copy(&arena, input.data, input.size, err);
    struct ps_metric_request request = {{&statement, 1}, {&slice, *slice ? 1 : 0}};
    struct ps_metrics score = {0};
    int result =
        statement ? fuzz_drive_with(&source, request, fuzz_sample_data(), &score, err) : -1;
    if (result == 0)
        ps_metrics_finalize(&score);
    ps_metrics_clear(&score);
    ps_arena_free(&arena);
    return result;
}

/* The --values of ps-ckpt embeddings, for a field of each type. */
int fuzz_ids(struct ps_span input, struct ps_error *err)
{
    static const struct ps_field fields[] = {{"user", .dtype = PS_I64},
                                             {"day", .dtype = PS_I64, .time = PS_TIME_DATE},
                                             {"price", .dtype = PS_F32},
                                             {"tags", .form = PS_FORM_TEXTS}};
    struct ps_arena arena = {0};
    const char *path = fuzz_write_file("ids", input, &arena);
    int result = 0;
    for (size_t i = 0; result == 0 && i < PS_COUNT_OF(fields); i++) {
        struct ps_file file;
        struct ps_id_set set;
        fuzz_must(ps_file_open(&file, path, err), err);
        ps_id_set_open(&set, &fields[i]);
        result = ps_id_set_add_lines(&set, &file, err);
        FUZZ_REQUIRE(set.ids.count + set.misfits.count <= input.size);
        ps_id_set_close(&set);
        ps_file_close(&file);
    }
    ps_arena_free(&arena);
    return result;
}

/* Settings that can be written read back as they were. */
static void check_round_trip(const struct ps_settings *settings, struct ps_arena *arena)
{
    struct ps_error err;
    struct ps_settings again = {0};
    const char *text = ps_settings_text(settings, arena, &err);
    if (!text)
        return;
    char *decoded = ps_text_decode(arena, ps_text_span(text), &err);
    fuzz_must(decoded ? ps_settings_parse(&again, arena, "", decoded, &err) : -1, &err);
    FUZZ_REQUIRE(again.count == settings->count);
    for (size_t i = 0; i < again.count; i++)
        FUZZ_REQUIRE(strcmp(again.items[i].value, settings->items[i].value) == 0);
}

static int read_job(struct ps_job *job, struct ps_span input, struct ps_error *err)
{
    struct ps_arena *arena = &job->arena;
    struct ps_settings given = {0};
    char *text = ps_text_decode(arena, input, err);
    if (!text || ps_settings_parse(&given, arena, "fuzz.job", text, err) < 0 ||
        ps_job_options_read(&job->options, arena, &given, err) < 0)
        return -1;
    check_round_trip(&given, arena);
    if (ps_job_settings_overlay(&job->settings, arena, &given, err) < 0 ||
        ps_job_settings_complete(&job->settings, arena, &(struct ps_settings){0}, err) < 0 ||
        ps_job_derive(job, err) < 0)
        return -1;
    fuzz_use_job(job);
    fuzz_must(ps_job_settings_check_resume(&job->settings, arena, &job->settings, err), err);
    return 0;
}

int fuzz_job(struct ps_span input, struct ps_error *err)
{
    struct ps_table_spec tables[] = {{"vectors", 4}, {"deep.biases", 1}};
    struct ps_job job = {.model_text = "any",
                         .layout = {&(struct ps_tensor){"w"}, 1, 1, tables, PS_COUNT_OF(tables)},
                         .data = {{1000}, {100}}};
    int result = read_job(&job, input, err);
    ps_arena_free(&job.arena);
    return result;
}

static int draw_trial(const struct ps_search_space *space, uint64_t trial, struct ps_arena *arena,
                      struct ps_error *err)
{
    struct ps_settings values = {0}, job = {0};
    fuzz_must(ps_search_space_draw(space, 1, trial, &values, arena, err), err);
    for (size_t i = 0; i < values.count; i++)
        if (ps_search_dimension_set(&space->dimensions[i], values.items[i].value, &job, arena,
                                    err) < 0)
            return -1;
    if (ps_job_options_read(&(struct ps_job_options){0}, arena, &job, err) < 0)
        return -1;
    check_round_trip(&job, arena);
    return 0;
}

/* Each line is a --vary. */
int fuzz_space(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_texts lines = {0};
    struct ps_search_space space;
    while (input.size > 0)
        fuzz_must(ps_texts_add(&lines, &arena, fuzz_cut_text(&input, "\n", &arena), err), err);
    int result = ps_search_space_parse(&space, &arena, &lines, err);
    for (uint64_t i = 0; result == 0 && i < 3 && (!space.grid_count || i < space.grid_count); i++)
        result = draw_trial(&space, i, &arena, err);
    ps_arena_free(&arena);
    return result;
}

/* A line with an address, and then a key file. */
int fuzz_key(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_address_parts parts, again;
    const char *address = fuzz_cut_text(&input, "\n", &arena);
    int result = ps_address_split(&parts, address, err);
    ps_address_complete(address, "host:1");
    if (result == 0) {
        fuzz_must(ps_address_split(&again, ps_address_join(parts.host, parts.port).text, err), err);
        FUZZ_REQUIRE(again.port == parts.port && strcmp(again.host, parts.host) == 0);
        struct ps_shared_key key = {0};
        result = ps_shared_key_load(&key, fuzz_write_file("key", input, &arena), &ps_log_null, err);
        ps_shared_key_free(&key);
    }
    ps_arena_free(&arena);
    return result;
}
