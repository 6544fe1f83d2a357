/* What ps-ctl reads of a run: its events and its status. */
#include "bench.h"
#include "monitor/html_report.h"
#include "monitor/prometheus_format.h"
#include "monitor/status_file.h"
#include "monitor/training_history.h"
#include "target.h"

/* A report has nothing that runs, whatever the events say. */
static void check_report(struct ps_history *history)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    FUZZ_REQUIRE(out);
    history->name = "run";
    ps_html_write_report(out, (struct ps_history *[]){history, history}, 1 + history->version % 2);
    FUZZ_REQUIRE(fclose(out) == 0 && !strstr(text, "<script"));
    free(text);
}

int fuzz_events(struct ps_span input, struct ps_error *err)
{
    struct fuzz_file events = fuzz_open_file();
    fuzz_must(ps_file_write(&events.file, input.data, input.size, err), err);
    struct ps_history *history = ps_history_read(&events.file, err);
    int result = history ? 0 : -1;
    if (history)
        check_report(history);
    ps_history_free(history);
    ps_file_close(&events.file);
    return result;
}

int fuzz_status(struct ps_span input, struct ps_error *err)
{
    json_t *status = ps_status_parse(input, err);
    if (!status)
        return -1;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    FUZZ_REQUIRE(out);
    ps_prometheus_write(out, status);
    FUZZ_REQUIRE(fclose(out) == 0);
    /* No name breaks out of its line. */
    for (const char *at = text; *at; at += strcspn(at, "\n"), at += *at == '\n')
        FUZZ_REQUIRE(*at == '#' || strncmp(at, "pskit_", 6) == 0);
    free(text);
    json_decref(status);
    return 0;
}
