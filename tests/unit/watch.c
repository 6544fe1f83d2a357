#include "check.h"

#include "base/random.h"
#include "monitor/history.h"
#include "monitor/http_request.h"
#include "monitor/number_format.h"
#include "monitor/prometheus_format.h"
#include "monitor/tensorboard.h"
#include "proto/heartbeat_stats.h"

#include <sodium.h>
#include <unistd.h>

static void a_trend_forgets_an_outage_as_fast_as_any_other_time(void **state)
{
    struct ps_trend trend = {0};
    for (int i = 0; i < 50; i++)
        ps_trend_add(&trend, 100, 1000, (const double[PS_VITAL_COUNT]){200});
    assert_near(ps_trend_rate(&trend, 0), 2, 1e-12);
    ps_trend_add(&trend, 1e9, 1000, (const double[PS_VITAL_COUNT]){0});
    assert_near(ps_trend_rate(&trend, 0), 0, 1e-12);
    for (int i = 0; i < 10; i++)
        ps_trend_add(&trend, 100, 1000, (const double[PS_VITAL_COUNT]){100});
    assert_near(ps_trend_rate(&trend, 0), 1 - exp(-1), 1e-12);
}

static void figures_read_well(void **state)
{
    assert_string_equal(ps_figure_number(-1234567.4).text, "-1,234,567");
    assert_string_equal(ps_figure_number(-123456).text, "-123,456");
    assert_string_equal(ps_figure_number(0.123456).text, "0.1235");
    assert_string_equal(ps_figure_number(NAN).text, "-");
    assert_string_equal(ps_figure_size(3 << 19).text, "1.5 MiB");
    assert_string_equal(ps_figure_duration(3723.4).text, "1:02:03");
    assert_string_equal(ps_figure_metric("tags.accuracy", 0.9341).text, "93.41%");
}

/* The bytes are those of TensorBoard's own RecordWriter, for the same events. */
static void scalars_are_written_as_tensorboard_writes_them(void **state)
{
    static const char *const lines[] = {
        "{\"time\": 1000.5, \"event\": \"running\", \"version\": 299}",
        "{\"time\": 1001, \"event\": \"step\", \"version\": 300, \"records\": 8, \"loss\": 0.25, "
        "\"accuracy\": null, \"epoch\": 2, \"lr\": 0.1}",
        "{\"time\": 1002, \"event\": \"score\", \"version\": 300, \"auc\": 0.75, "
        "\"confusion\": [[1]], \"who\": \"side-car\"}"};
    static const char wanted[] =
        "100000000000000095fbfe18090000000000448f4010ac023a020801e1133350"
        "3200000000000000241956ec090000000000488f4010ac022a240a110a0a747261696e2f6c6f737315000080"
        "3e0a0f0a08747261696e2f6c7215cdcccc3df0a7460c"
        "2300000000000000b09f7743090000000000508f4010ac022a150a130a0c736964652d6361722f6175631500"
        "00403f0cb8b751";
    struct ps_error err;
    struct ps_tensorboard board = {PS_FILE_CLOSED};
    assert_succeeds(ps_file_open_scratch(&board.file, &err));
    for (size_t i = 0; i < PS_COUNT_OF(lines); i++) {
        json_t *event = json_loads(lines[i], 0, NULL);
        assert_succeeds(ps_tensorboard_note(&board, event, &err));
        json_decref(event);
    }
    uint8_t bytes[sizeof wanted / 2];
    char found[sizeof wanted];
    assert_int_equal(ps_file_size(&board.file), sizeof bytes);
    assert_succeeds(ps_file_read_at(&board.file, bytes, sizeof bytes, 0, &err));
    assert_string_equal(sodium_bin2hex(found, sizeof found, bytes, sizeof bytes), wanted);
    ps_tensorboard_close(&board);
}

static void a_request_is_judged_once_it_is_whole(void **state)
{
    static const struct {
        const char *text;
        struct ps_request wanted;
    } cases[] = {
        {"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n", {200, true}},
        {"HEAD /metrics?a=b HTTP/1.0\n\n", {200, false}},
        {"GET /metrics2 HTTP/1.1\r\n\r\n", {404, true}},
        {"POST /metrics HTTP/1.1\r\n\r\n", {405, true}},
        {"GET /metrics\r\n\r\n", {400, true}},
        {"GET\n\n", {400, true}},
        {"\x16", {400, true}},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct ps_span text = ps_text_span(cases[i].text);
        assert_int_equal(ps_request_judge(text).status, cases[i].wanted.status);
        assert_int_equal(ps_request_judge(text).wants_body, cases[i].wanted.wants_body);
        while (text.size-- > 0)
            assert_int_equal(ps_request_judge(text).status, 0);
    }
    uint8_t endless[PS_REQUEST_SIZE_MAX];
    memset(endless, 'A', sizeof endless);
    assert_int_equal(ps_request_judge((struct ps_span){endless, sizeof endless}).status, 431);
}

static void labels_stay_text_and_series_stay_apart(void **state)
{
    json_t *status =
        json_pack("{s:s, s:n, s:[{s:s, s:i}, {s:s, s:i}]}", "dir", "a\"b\\c\nd", "loss_average",
                  "workers", "name", "pod/1", "records", 5, "name", "pod/1", "records", 7);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    require(out);
    ps_exposition_write(out, status);
    fclose(out);
    assert_non_null(strstr(text, "\npskit_job_info{model=\"\",dir=\"a\\\"b\\\\c\\nd\"} 1\n"));
    assert_non_null(strstr(text, "# TYPE pskit_worker_records_total counter\n"
                                 "pskit_worker_records_total{worker=\"pod/1\"} 5\n"
                                 "pskit_worker_records_total{worker=\"pod/1#2\"} 7\n"));
    assert_null(strstr(text, "\npskit_loss "));
    free(text);
    json_decref(status);
}

enum { VERSIONS_MAX = 6000 };

/* Writes stretches that each go back to a version of chance, and keeps each version's last loss. */
static uint64_t write_stretches(int descriptor, uint64_t seed, double *losses)
{
    uint64_t version = 0, line = 0;
    dprintf(descriptor, "{\"event\": \"start\", \"format\": 1}\n");
    for (uint64_t stretch = 0; stretch < 4; stretch++) {
        version = ps_random_draw(seed, 2 * stretch) % (version + 1);
        dprintf(descriptor, "{\"event\": \"running\", \"version\": %ju}\n", (uintmax_t)version);
        for (uint64_t left = ps_random_draw(seed, 2 * stretch + 1) % (VERSIONS_MAX / 4); left > 0;
             left--) {
            losses[++version] = (double)++line;
            dprintf(descriptor,
                    "{\"time\": %ju, \"event\": \"step\", \"version\": %ju, \"records\": 4, "
                    "\"loss\": %ju}\n",
                    (uintmax_t)(2 * line + 1000 * stretch), (uintmax_t)version, (uintmax_t)line);
        }
    }
    return version;
}

static void a_history_holds_what_has_lasted_and_no_pause(void **state)
{
    static double losses[VERSIONS_MAX + 1];
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct ps_error err;
        struct ps_file file;
        assert_succeeds(ps_file_open_scratch(&file, &err));
        uint64_t last = write_stretches(file.descriptor, seed, losses);
        struct ps_history *h = ps_history_read(&file, &err);
        require(h);
        assert_int_equal(h->version, last);
        assert_near(h->record_count, 4 * last, 0);
        assert_near(h->timed_record_count / h->seconds, 2, 0);
        const struct ps_curve *curve = &h->steps[PS_CURVE_LOSS];
        double sums[PS_CURVE_POINTS_MAX] = {0};
        for (uint64_t version = 1; version <= last; version++)
            sums[version >> curve->shift] += 4 * losses[version];
        for (size_t i = 0; i < PS_CURVE_POINTS_MAX; i++)
            assert_near(curve->points[i].sum, sums[i], 0);
        assert_true(curve->shift == 0 || last >> curve->shift >= PS_CURVE_POINTS_MAX / 2);
        ps_history_free(h);
        ps_file_close(&file);
    }
}

RUN_TESTS(TEST(a_trend_forgets_an_outage_as_fast_as_any_other_time), TEST(figures_read_well),
          TEST(scalars_are_written_as_tensorboard_writes_them),
          TEST(a_request_is_judged_once_it_is_whole), TEST(labels_stay_text_and_series_stay_apart),
          TEST(a_history_holds_what_has_lasted_and_no_pause))
