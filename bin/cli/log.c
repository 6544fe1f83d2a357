/* Standard error: messages, and progress as a bar on a terminal or an occasional line elsewhere. */
#include "internal.h"

#include "base/text.h"
#include "os/clock.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 16, BAR_EVERY_MS = 200, LINE_EVERY_MS = 10000 };

/* stderr's own lock guards the progress too, as any thread may log. */
void cli_clear_progress(struct cli *cli)
{
    flockfile(stderr);
    if (cli->progress.is_on_screen)
        fputs("\r\033[K", stderr);
    cli->progress.is_on_screen = false;
    funlockfile(stderr);
}

static void print_message(struct cli *cli, const char *prefix, const char *text)
{
    char clean[2048];
    ps_text_sanitize(clean, sizeof clean, ps_text_span(text));
    flockfile(stderr);
    cli_clear_progress(cli);
    fprintf(stderr, "%s: %s%s\n", cli->tool, prefix, clean);
    funlockfile(stderr);
}

int cli_report_error(struct cli *cli)
{
    print_message(cli, "error: ", cli->err.text);
    return ps_exit_status(&cli->err);
}

static void log_line(void *context, enum ps_log_level level, const char *text)
{
    struct cli *cli = context;
    if (level == PS_LOG_WARNING || !cli->common.quiet)
        print_message(cli, level == PS_LOG_WARNING ? "warning: " : "", text);
}

static void draw_bar(struct cli *cli, double share, const char *text)
{
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int room = (window.ws_col ? window.ws_col : 80) - BAR_WIDTH - 4;
    int filled = (int)(share * BAR_WIDTH);
    flockfile(stderr);
    fprintf(stderr, "\r[%.*s%*s] %.*s\033[K", filled, "################", BAR_WIDTH - filled, "",
            PS_MAX(room, 0), text);
    cli->progress.is_on_screen = true;
    funlockfile(stderr);
}

static void log_progress(void *context, uint64_t done, uint64_t total, double records_per_second,
                         const char *detail)
{
    struct cli *cli = context;
    struct cli_progress *p = &cli->progress;
    double now_ms = ps_clock_ms();
    if (p->last_done == 0 || done <= p->last_done) {
        p->start_ms = p->shown_at_ms = now_ms;
        p->first_done = done;
    }
    p->last_done = done;
    if (done == total)
        cli_clear_progress(cli);
    if (cli->common.quiet || done == total || now_ms - p->shown_at_ms < BAR_EVERY_MS)
        return;
    bool is_terminal = isatty(STDERR_FILENO);
    if (!is_terminal && now_ms - p->shown_at_ms < LINE_EVERY_MS)
        return;
    p->shown_at_ms = now_ms;
    double share = total ? (double)done / (double)total : 0;
    double seconds_each = (now_ms - p->start_ms) / 1e3 / (double)(done - p->first_done);
    uintmax_t left = (uintmax_t)fmin(seconds_each * (double)(total - done), 1e15);
    char text[200];
    snprintf(text, sizeof text, "%2d%%, %.0f records/s, %ju:%02ju:%02ju left%s%s",
             (int)(100 * share), records_per_second, left / 3600, left / 60 % 60, left % 60,
             *detail ? ", " : "", detail);
    if (total == 0)
        snprintf(text, sizeof text, "step %ju, %.0f records/s, %s", (uintmax_t)done,
                 records_per_second, detail);
    if (is_terminal)
        draw_bar(cli, share, text);
    else
        print_message(cli, "", text);
}

struct ps_log cli_log(struct cli *cli)
{
    return (struct ps_log){cli, log_line, log_progress};
}
