#include "drive.h"

#include "backend/ref/ref.h"
#include "bench.h"
#include "data/shard_writer.h"
#include "executor/executor.h"

enum { BATCH_SIZE = 3, NUMBERS_MAX = 1 << 13, RECORD_COUNT = 5 };

struct rows {
    struct ps_arena arena;
    const struct ps_layout *layout;
};

static int give_zeros(void *context, struct ps_batch_rows *sets, struct ps_error *err)
{
    struct rows *rows = context;
    for (size_t t = 0; t < rows->layout->table_count; t++) {
        size_t size = rows->layout->tables[t].width * sizeof(float);
        sets[t].values = ps_arena_allocate(&rows->arena, sets[t].count, size, err);
        sets[t].gradient = ps_arena_allocate(&rows->arena, sets[t].count, size, err);
    }
    return 0;
}

static bool is_small(const struct ps_model *model)
{
    size_t count = 0;
    for (size_t i = 0; i < model->graph.value_count; i++)
        count += ps_shape_count(&model->graph.values[i].shape);
    for (size_t i = 0; i < model->graph.node_count; i++)
        count += 16 * model->graph.nodes[i].attributes.size * model->graph.nodes[i].attributes.size;
    return count <= NUMBERS_MAX;
}

static int run_batch(struct ps_executor_config config, struct ps_metrics *metrics,
                     struct ps_error *err)
{
    struct rows rows = {.layout = config.layout};
    struct ps_executor engine;
    config.rows = (struct ps_row_source){&rows, give_zeros};
    if (ps_executor_open(&engine, config, err) < 0)
        return -1;
    size_t count = config.layout->count;
    float *weights = ps_arena_allocate(&rows.arena, count, sizeof(float), err),
          *gradient = ps_arena_allocate(&rows.arena, count, sizeof(float), err);
    ps_layout_initialise(config.layout, 0, (struct ps_slice){0, count}, weights);
    uint64_t record_count = ps_catalog_record_count(ps_dataset_catalog(config.data));
    int result = -1;
    if (config.purpose == PS_MODEL_TRAIN) {
        struct ps_batch_rows *sets = ps_executor_load(&engine, 0, 0, 0, err);
        if (sets && give_zeros(&rows, sets, err) == 0)
            result = ps_executor_compute(&engine, 0, weights, 0, gradient, metrics, err);
    } else {
        size_t batch_size = PS_MIN(record_count, BATCH_SIZE);
        result = ps_executor_evaluate(&engine, 0, batch_size, weights, metrics, err);
    }
    ps_executor_close(&engine);
    ps_arena_free(&rows.arena);
    return result;
}

int fuzz_drive(const struct ps_model_source *source, struct ps_dataset *data,
               struct ps_metrics *score, struct ps_error *err)
{
    return fuzz_drive_with(source, (struct ps_metric_request){0}, data, score, err);
}

int fuzz_drive_with(const struct ps_model_source *source, struct ps_metric_request metrics,
                    struct ps_dataset *data, struct ps_metrics *score, struct ps_error *err)
{
    const struct ps_schema *schema = data ? &ps_dataset_catalog(data)->schema : NULL;
    int result = 0;
    for (enum ps_model_mode purpose = 0; result == 0 && purpose <= PS_MODEL_PREDICT; purpose++) {
        struct ps_arena arena = {0};
        struct ps_model model;
        struct ps_executor_config config = {{&ps_ref_backend, 1},
                                            *source,
                                            schema,
                                            &model.layout,
                                            data,
                                            purpose,
                                            {0, BATCH_SIZE, 1, PS_WINDOW_SIZE},
                                            .metrics = metrics};
        result = ps_model_build(&model, &arena, source, schema, purpose, err);
        if (result == 0 && data && purpose != PS_MODEL_PREDICT && is_small(&model))
            result =
                run_batch(config, purpose == PS_MODEL_EVAL ? score : &(struct ps_metrics){0}, err);
        ps_arena_free(&arena);
    }
    return result;
}

static void write_sample(const struct ps_file *file)
{
    static const char *names[] = {"no", "yes"};
    static struct ps_field fields[] = {
        {"label", PS_FIELD_LABEL, PS_I32, .class_count = 2, .class_names = names},
        {"kind", PS_FIELD_LABEL, PS_I32, .class_count = 3},
        {"price", PS_FIELD_TARGET, PS_F32},
        {"image", .dtype = PS_U8, .shape = {3, {4, 4, 3}}},
        {"age", .dtype = PS_F32},
        {"user", .dtype = PS_I64},
        {"pair", .dtype = PS_I16, .shape = {1, {2}}},
        {"city", .form = PS_FORM_TEXT},
        {"tags", .form = PS_FORM_TEXTS},
        {"ids", .dtype = PS_I64, .form = PS_FORM_LIST},
        {"weights", .dtype = PS_F32, .form = PS_FORM_LIST},
    };
    static const struct ps_schema schema = {fields, PS_COUNT_OF(fields)};
    struct ps_error err;
    struct ps_shard_writer *writer = ps_shard_writer_open(file, &schema, &err);
    FUZZ_REQUIRE(writer);
    for (size_t i = 0; i < RECORD_COUNT; i++) {
        const uint8_t *any =
            (const uint8_t *)"0123456789:;<=>?@ABCDEFG0123456789:;<=>?@ABCDEFG0123";
        const struct ps_span values[] = {
            {(uint8_t[4]){i % 2}, 4},
            {(uint8_t[4]){(uint8_t)(i % 3)}, 4},
            {any + i, 4},
            {any + i, 48},
            {any + i, 4},
            {any + i, 8},
            {any + i, 4},
            {any, i},
            {(uint8_t[10]){1, 0, 0, 0, 'a', 1}, i % 3 * 5},
            {any, 8 * i},
            {any, 4 * i},
        };
        fuzz_must(ps_shard_writer_add(writer, values, &err), &err);
    }
    fuzz_must(ps_shard_writer_close(writer, 0, &err), &err);
}

struct ps_dataset *fuzz_sample_data(void)
{
    static struct ps_dataset *data;
    static struct fuzz_file sample;
    static const char *path = sample.path;
    if (!data) {
        struct ps_error err;
        struct ps_span packed;
        sample = fuzz_open_file();
        write_sample(&sample.file);
        data = ps_dataset_open(&(struct ps_texts){&path, 1}, NULL, &err);
        fuzz_must(data ? ps_dataset_read(data, 0, &packed, &err) : -1, &err);
    }
    return data;
}

bool fuzz_model_is_slow(const char *text)
{
    double product = 1;
    for (const char *at = text; (at = strstr(at, "repeat")); at++) {
        const char *line_end = at + strcspn(at, "\n"), *digits = at + strcspn(at, "0123456789\n");
        for (char *end; digits < line_end; digits = end + strcspn(end, "0123456789\n"))
            product *= fmax(strtod(digits, &end), 1);
    }
    return product > 1000;
}

void fuzz_use_job(const struct ps_job *job)
{
    const struct ps_step_plan *pace = &job->step_plan;
    const uint64_t versions[] = {0, pace->version_count / 2, pace->version_count - 1};
    FUZZ_REQUIRE(pace->version_count > 0 && ps_job_peer_timeout_ms(job) > 0);
    for (size_t i = 0; i < PS_COUNT_OF(versions); i++) {
        uint64_t batch = ps_step_plan_first_batch(pace, versions[i]);
        FUZZ_REQUIRE(ps_step_plan_batch_records(pace, batch) > 0);
        FUZZ_REQUIRE(ps_step_plan_next_in_lane(pace, batch) > batch);
        FUZZ_REQUIRE(ps_job_learning_rate(job, versions[i]) >= 0);
    }
    for (size_t t = 0; t < job->layout.table_count; t++)
        FUZZ_REQUIRE(ps_job_row_form(job, t).state_count < 3);
}
