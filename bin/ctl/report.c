/* ps-ctl report: one HTML page from the event logs of one or more runs. */
#include "commands.h"

#include "monitor/html_report.h"
#include "monitor/json_access.h"
#include "monitor/past_events.h"
#include "monitor/status_file.h"

#include <stdlib.h>
#include <unistd.h>

static bool is_live(const char *run)
{
    json_t *status = ps_status_file_read(run, &(struct ps_error){0});
    bool is_running =
        status && !ps_status_has_ended(status) && !ps_json_has(status, "state", "silent");
    json_decref(status);
    return is_running;
}

static struct ps_history *read_run(struct cli *cli, const char *run)
{
    struct ps_file file = PS_FILE_CLOSED;
    const char *path = run;
    if (ps_path_is_folder(run))
        path = ps_arena_print(&cli->arena, &cli->err, "%s/" PS_EVENTS_FILE, run);
    struct ps_history *history = NULL;
    if (path && ps_file_open(&file, path, &cli->err) == 0 &&
        ps_file_make_seekable(&file, &cli->err) == 0)
        history = ps_history_read(&file, &cli->err);
    ps_file_close(&file);
    if (!history)
        return NULL;
    history->name = ps_path_display_name(run);
    history->is_live = is_live(run);
    if (history->bad_line_count > 0)
        ps_log_printf(&cli->log, PS_LOG_WARNING,
                      "%s: line %ju is not a valid event; lines skipped: %ju", path,
                      (uintmax_t)history->first_bad_line, (uintmax_t)history->bad_line_count);
    return history;
}

static int publish(struct cli *cli, struct ps_history *const *runs, size_t run_count)
{
    char *text = NULL;
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    if (!page)
        return ps_fail(&cli->err, "out of memory");
    ps_html_write_report(page, runs, run_count);
    bool is_complete = !ferror(page);
    int result = fclose(page) == 0 && is_complete ? 0 : ps_fail(&cli->err, "out of memory");
    const struct ps_file *out = result < 0 ? NULL : cli_open_output(cli, false);
    result = out ? ps_file_write(out, text, size, &cli->err) : -1;
    free(text);
    return result;
}

static int report(struct cli *cli)
{
    struct ps_history *runs[PS_REPORT_RUNS_MAX];
    size_t count = 0;
    if (cli->operands.count > PS_REPORT_RUNS_MAX)
        return ps_fail_usage(&cli->err, "a report takes at most %d runs", PS_REPORT_RUNS_MAX);
    if (strcmp(cli->common.output, "-") == 0 && isatty(STDOUT_FILENO))
        return ps_fail_usage(&cli->err, "the report is HTML: redirect it, or give -o report.html");
    for (; count < cli->operands.count; count++) {
        runs[count] = read_run(cli, cli->operands.items[count]);
        if (!runs[count])
            break;
    }
    int result = count < cli->operands.count ? -1 : publish(cli, runs, count);
    while (count > 0)
        ps_history_free(runs[--count]);
    return result;
}

// clang-format off
const struct cli_command ctl_report = {
    .verb = "report", .operands = "RUN...", .run = report,
    .summary = "Writes an HTML report with the runs' curves, calibration, slices and confusion.",
    .example = "ps-ctl report run-a run-b -o report.html",
    .shared_options = "output"};
// clang-format on
