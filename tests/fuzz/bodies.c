/* The bodies of messages that have a codec of their own. The input's first byte says which. */
#include "bench.h"
#include "data/chunk.h"
#include "data/sampler.h"
#include "drive.h"
#include "eval/request.h"
#include "job/early_stopping.h"
#include "target.h"

enum body { JOB, CATALOG, METRICS, REQUEST, EARLY_STOPPING, CHUNK, BODY_COUNT };

static int check_finished(const struct ps_cursor *cursor, struct ps_error *err)
{
    return ps_cursor_finished(cursor) ? 0 : ps_fail(err, "it is malformed");
}

static int take_job(struct ps_cursor *in, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_job job;
    int result = ps_job_get(&job, in->rest, err);
    if (result == 0)
        fuzz_use_job(&job);
    ps_arena_free(&job.arena);
    return result;
}

static int take_catalog(struct ps_cursor *in, struct ps_arena *arena, struct ps_error *err)
{
    enum { BATCH_SIZE = 4, RECORDS_MAX = 1 << 16 };
    struct ps_catalog catalog;
    ps_catalog_get(in, arena, &catalog);
    if (check_finished(in, err) < 0)
        return -1;
    uint64_t record_count = ps_catalog_record_count(&catalog), records[BATCH_SIZE],
             keys[BATCH_SIZE];
    FUZZ_REQUIRE(ps_catalog_shard_of(&catalog, catalog.chunk_count - 1) < catalog.shard_count);
    if (record_count > RECORDS_MAX && !catalog.is_stream)
        return 0;
    struct ps_sampler *order =
        ps_sampler_new(&catalog, (struct ps_sampler_config){1, BATCH_SIZE, 2, 1 << 12}, err);
    for (uint64_t batch = 0; order && batch < 3; batch++)
        for (size_t i = ps_sampler_batch(order, batch, batch, records, keys); i-- > 0;)
            FUZZ_REQUIRE(records[i] < record_count);
    int result = order ? 0 : -1;
    ps_sampler_free(order);
    return result;
}

/* One report or more, which the coordinator adds up. */
static int take_metrics(struct ps_cursor *in, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_metrics sum = {0}, report;
    int result;
    do {
        ps_metrics_get(in, &report);
        result = in->failed ? check_finished(in, err) : ps_metrics_merge(&sum, &report, err);
        ps_metrics_clear(&report);
    } while (result == 0 && in->rest.size > 0);
    if (result == 0) {
        ps_metrics_finalize(&sum);
        ps_metrics_to_text(&sum, true);
    }
    ps_metrics_clear(&sum);
    return result;
}

static int take_request(struct ps_cursor *in, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_eval_request request;
    struct ps_eval_result eval_result;
    ps_eval_request_get(in, arena, &request);
    fuzz_must(ps_eval_result_open(&eval_result, &request, 1, err), err);
    ps_eval_result_get(in, &eval_result);
    ps_eval_result_close(&eval_result);
    return check_finished(in, err);
}

static const struct ps_job stopping_job = {.options = {.keep_best = "auc", .monitor = "loss"}};

static int take_early_stopping(struct ps_cursor *in, struct ps_arena *arena, struct ps_error *err)
{
    return ps_early_stopping_get(&(struct ps_early_stopping){0}, in->rest, &stopping_job, 0)
               ? 0
               : ps_fail(err, "it is malformed");
}

/* A count of records and a chunk. What lies within that is for `shard`. */
static int take_chunk(struct ps_cursor *in, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_chunk chunk = {0};
    struct ps_chunk_decoder decoder = {0};
    size_t count = ps_get_u32(in);
    int result = ps_chunk_decode(&chunk, &decoder, &ps_dataset_catalog(fuzz_sample_data())->schema,
                                 in->rest, count, 0, err);
    ps_chunk_free(&chunk);
    ps_chunk_decoder_free(&decoder);
    return result;
}

int fuzz_bodies(struct ps_span input, struct ps_error *err)
{
    static int (*const takers[BODY_COUNT])(struct ps_cursor *, struct ps_arena *,
                                           struct ps_error *) = {
        take_job, take_catalog, take_metrics, take_request, take_early_stopping, take_chunk};
    struct ps_cursor in = {input};
    struct ps_arena arena = {0};
    enum body body = ps_get_u8(&in) % BODY_COUNT;
    int result = takers[body](&in, &arena, err);
    ps_arena_free(&arena);
    return result;
}

static void put_job(struct ps_buffer *out, const struct ps_catalog *catalog, const char *pairs)
{
    struct ps_error err;
    struct ps_tensor tensor = {"w", .shape = {2, {2, 3}}};
    struct ps_job job = {.model_name = "m",
                         .model_text = "",
                         .schema = {catalog->schema.fields, 1},
                         .layout = {&tensor, 1, 6, &(struct ps_table_spec){"t", 2}, 1},
                         .data = {{100}, {10}}};
    fuzz_must(ps_settings_parse_pairs(&job.settings, &job.arena, pairs, &err), &err);
    fuzz_must(ps_job_settings_complete(&job.settings, &job.arena, &(struct ps_settings){0}, &err),
              &err);
    ps_job_put(out, &job);
    ps_arena_free(&job.arena);
}

static void put_evaluation(struct ps_buffer *out, const char *metrics)
{
    const char *slice = "tags";
    struct ps_metric_request request = {.slices = {&slice, strstr(metrics, "gauc") ? 1 : 0}};
    struct ps_error err;
    struct ps_metrics evaluation = {0};
    char text[256];
    snprintf(text, sizeof text,
             "output y = input() | dense(2)\nloss cross_entropy(y, label())\nmetric only %s",
             metrics);
    fuzz_must(fuzz_drive_with(&(struct ps_model_source){"m", text}, request, fuzz_sample_data(),
                              &evaluation, &err),
              &err);
    ps_metrics_put(out, &evaluation);
    ps_metrics_clear(&evaluation);
}

/* Takes what the buffer holds behind its first byte. */
static void sow(struct fuzz_seeds *seeds, struct ps_buffer *out, enum body body, const char *title)
{
    out->data[0] = (uint8_t)body;
    fuzz_seeds_add(seeds, (struct fuzz_seed){title, .input = ps_buffer_span(out)});
    out->size = 1;
}

void fuzz_sow_bodies(struct fuzz_seeds *seeds)
{
    static const char *const evaluations[] = {
        "auc", "f1, confusion", "gauc(group=\"city\"), calibration, calibration_curve",
        "m = mean(abs(label - rank))"};
    struct ps_error err;
    struct ps_buffer out = {0};
    struct ps_catalog catalog = *ps_dataset_catalog(fuzz_sample_data());
    ps_put_u8(&out, 0);
    put_job(&out, &catalog, "epochs=2,warmup=5%,schedule=cosine,table=admit-after=2");
    sow(seeds, &out, JOB, "a sync job");
    put_job(&out, &catalog, "steps=9,mode=async,lanes=2,optimizer=adam");
    sow(seeds, &out, JOB, "an async job");
    catalog.starts = (uint64_t[]){0, 5, 40, 41, 90};
    catalog.chunk_count = 4;
    ps_catalog_put(&out, &catalog);
    sow(seeds, &out, CATALOG, "a catalog");
    ps_catalog_put_stream(&out, &catalog.schema);
    sow(seeds, &out, CATALOG, "a stream's catalog");
    for (size_t i = 0; i < PS_COUNT_OF(evaluations); i++) {
        put_evaluation(&out, evaluations[i]);
        put_evaluation(&out, evaluations[i]);
        sow(seeds, &out, METRICS, evaluations[i]);
    }
    ps_eval_request_put(
        &out, &(struct ps_eval_request){8, .ids = {(const char *[]){"user"}, 1},
                                        .metrics.statements = {(const char *[]){"pr_auc"}, 1}});
    put_evaluation(&out, "recall");
    ps_put_text(&out, "a row\n");
    sow(seeds, &out, REQUEST, "a brief and its yield");
    ps_early_stopping_put(&out, &(struct ps_early_stopping){3, {2, 0.5}, {1, 0.7}, .rate_scale = 1},
                          &stopping_job, 0);
    sow(seeds, &out, EARLY_STOPPING, "steering");
    struct ps_span packed;
    fuzz_must(ps_dataset_read(fuzz_sample_data(), 0, &packed, &err), &err);
    ps_put_u32(&out, ps_catalog_chunk_records(&catalog, 0));
    ps_put_bytes(&out, packed.data, packed.size);
    sow(seeds, &out, CHUNK, "a chunk");
    ps_put_bytes(&out, "\1\0\0\0\x28\xb5\x2f\xfd\xa0\0\0\0\x10\1\0\0", 16);
    sow(seeds, &out, CHUNK, "a frame of twelve bytes that claims 256 MiB");
    seeds->items[seeds->count - 1].refusal = "cannot hold";
    ps_buffer_free(&out);
}
