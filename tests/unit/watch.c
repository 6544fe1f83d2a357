#include "check.h"

#include "base/random.h"
#include "monitor/http_server.h"
#include "monitor/human_numbers.h"
#include "monitor/metrics_server.h"
#include "monitor/past_events.h"
#include "monitor/prometheus_format.h"
#include "monitor/tensorboard.h"
#include "monitor/training_history.h"
#include "os/clock.h"
#include "proto/heartbeat_stats.h"

#include <netinet/in.h>
#include <poll.h>
#include <sodium.h>
#include <sys/socket.h>
#include <unistd.h>

static void a_trend_forgets_an_outage_as_fast_as_any_other_time(void **state)
{
    struct ps_moving_rates trend = {0};
    for (int i = 0; i < 50; i++)
        ps_moving_rates_add(&trend, 100, 1000, (const double[PS_HEARTBEAT_STAT_COUNT]){200});
    assert_near(ps_moving_rate(&trend, 0), 2, 1e-12);
    ps_moving_rates_add(&trend, 1e9, 1000, (const double[PS_HEARTBEAT_STAT_COUNT]){0});
    assert_near(ps_moving_rate(&trend, 0), 0, 1e-12);
    for (int i = 0; i < 10; i++)
        ps_moving_rates_add(&trend, 100, 1000, (const double[PS_HEARTBEAT_STAT_COUNT]){100});
    assert_near(ps_moving_rate(&trend, 0), 1 - exp(-1), 1e-12);
}

static void figures_read_well(void **state)
{
    assert_string_equal(ps_human_number(-1234567.4).text, "-1,234,567");
    assert_string_equal(ps_human_number(-123456).text, "-123,456");
    assert_string_equal(ps_human_number(0.123456).text, "0.1235");
    assert_string_equal(ps_human_number(NAN).text, "-");
    assert_string_equal(ps_human_size(3 << 19).text, "1.5 MiB");
    assert_string_equal(ps_human_duration(3723.4).text, "1:02:03");
    assert_string_equal(ps_human_metric("tags.accuracy", 0.9341).text, "93.41%");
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
    assert_succeeds(ps_file_open_temporary(&board.file, &err));
    for (size_t i = 0; i < PS_COUNT_OF(lines); i++) {
        json_t *event = json_loads(lines[i], 0, NULL);
        assert_succeeds(ps_tensorboard_add_event(&board, event, &err));
        json_decref(event);
    }
    uint8_t bytes[sizeof wanted / 2];
    char found[sizeof wanted];
    assert_int_equal(ps_file_size(&board.file), sizeof bytes);
    assert_succeeds(ps_file_read_at(&board.file, bytes, sizeof bytes, 0, &err));
    assert_string_equal(sodium_bin2hex(found, sizeof found, bytes, sizeof bytes), wanted);
    ps_tensorboard_close(&board);
}

/* The server is on loopback. A read gives up after a minute. */
static int connect_to(const struct ps_address *address)
{
    struct sockaddr_in target = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(strrchr(address->text, ':') + 1, NULL, 10)),
        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval timeout = {60};
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    require(connect(descriptor, (const void *)&target, sizeof target) == 0);
    return descriptor;
}

/* Fails unless the response to that request line has the wanted text. */
static void assert_response(const struct ps_address *address, const char *line, const char *wanted)
{
    char response[8192] = "";
    int descriptor = connect_to(address);
    dprintf(descriptor, "%s\r\nHost: x\r\n\r\n", line);
    require(recv(descriptor, response, sizeof response - 1, MSG_WAITALL) > 0);
    if (!strstr(response, wanted))
        fail_msg("%s got %s", line, response);
    close(descriptor);
}

static void each_request_gets_its_status_and_the_latest_page(void **state)
{
    struct ps_error err;
    struct ps_address bound;
    struct ps_metrics_server *server = ps_metrics_server_new("127.0.0.1:0", &bound, &err);
    require(server);
    assert_response(&bound, "GET /metrics HTTP/1.1", "HTTP/1.1 503");
    ps_metrics_server_publish(server, ps_text_span("{\"version\": 7}"));
    assert_response(&bound, "GET /metrics HTTP/1.1", "\npskit_version 7\n");
    assert_response(&bound, "GET /metrics HTTP/1.1", "\npskit_version 7\n");
    ps_metrics_server_publish(server, ps_text_span("{\"version\": 8}"));
    assert_response(&bound, "GET /metrics HTTP/1.1", "\npskit_version 8\n");
    assert_response(&bound, "HEAD /metrics?a=b HTTP/1.0", " 200 OK");
    assert_response(&bound, "GET /metrics2 HTTP/1.1", " 404 ");
    assert_response(&bound, "POST /metrics HTTP/1.1", " 405 ");
    assert_response(&bound, "GET /metrics HTTX", " 400 ");
    int idle = connect_to(&bound);
    ps_metrics_server_free(server);
    close(idle);
}

/* A timeout that starts again with each byte would never close it. */
static void a_client_that_trickles_is_closed_at_its_deadline(void **state)
{
    struct ps_error err;
    struct ps_address bound;
    struct ps_metrics_server *server = ps_metrics_server_new("127.0.0.1:0", &bound, &err);
    require(server);
    double start_ms = ps_clock_ms();
    struct pollfd client = {connect_to(&bound), POLLIN};
    while (poll(&client, 1, 500) == 0) {
        require(ps_clock_ms() - start_ms < 6 * PS_HTTP_CONNECTION_MS);
        send(client.fd, "G", 1, MSG_NOSIGNAL);
    }
    assert_true(ps_clock_ms() - start_ms >= PS_HTTP_CONNECTION_MS);
    close(client.fd);
    ps_metrics_server_free(server);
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
    ps_prometheus_write(out, status);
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
        assert_succeeds(ps_file_open_temporary(&file, &err));
        uint64_t last = write_stretches(file.descriptor, seed, losses);
        struct ps_history *h = ps_history_read(&file, &err);
        require(h);
        assert_int_equal(h->version, last);
        assert_near(h->record_count, 4 * last, 0);
        assert_near(h->timed_record_count / h->seconds, 2, 0);
        const struct ps_time_series *series = &h->steps[PS_SERIES_LOSS];
        double sums[PS_SERIES_POINTS_MAX] = {0};
        for (uint64_t version = 1; version <= last; version++)
            sums[version >> series->shift] += 4 * losses[version];
        for (size_t i = 0; i < PS_SERIES_POINTS_MAX; i++)
            assert_near(series->points[i].sum, sums[i], 0);
        assert_true(series->shift == 0 || last >> series->shift >= PS_SERIES_POINTS_MAX / 2);
        ps_history_free(h);
        ps_file_close(&file);
    }
}

static void a_crash_is_told_by_the_last_line_however_long(void **state)
{
    char folder[] = "/tmp/watch-XXXXXX", path[64];
    require(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/" PS_EVENTS_FILE, folder);
    assert_false(ps_past_ends_in_crash(ps_dirfd_path_of(folder)));
    int events = open(path, O_WRONLY | O_CREAT, 0600);
    for (int size = 1; size < 1 << 24; size *= 8) {
        dprintf(events, "{\"event\": \"score\", \"text\": \"%*s\"}\n", size, "");
        assert_true(ps_past_ends_in_crash(ps_dirfd_path_of(folder)));
        dprintf(events, "{\"event\": \"end\", \"text\": \"%*s\"}\n", size, "");
        assert_false(ps_past_ends_in_crash(ps_dirfd_path_of(folder)));
    }
    close(events);
    require(unlink(path) == 0 && rmdir(folder) == 0);
}

RUN_TESTS(TEST(a_crash_is_told_by_the_last_line_however_long),
          TEST(a_trend_forgets_an_outage_as_fast_as_any_other_time), TEST(figures_read_well),
          TEST(scalars_are_written_as_tensorboard_writes_them),
          TEST(each_request_gets_its_status_and_the_latest_page),
          TEST(a_client_that_trickles_is_closed_at_its_deadline),
          TEST(labels_stay_text_and_series_stay_apart),
          TEST(a_history_holds_what_has_lasted_and_no_pause))
