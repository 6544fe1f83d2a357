#include "ctl/commands.h"

#include "os/output.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int keygen(struct cli *cli)
{
    const char *path = cli->options.output;
    struct stat status;
    if (ps_path_is_file(path))
        return ps_fail(&cli->err, "%s exists, and a job may be using that key; remove it first",
                       path);
    /* The shell made this file under the user's umask, and a key is nobody else's business. */
    if (strcmp(path, "-") == 0 && fstat(fileno(stdout), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size == 0)
        fchmod(fileno(stdout), status.st_mode & S_IRWXU);
    umask(S_IRWXG | S_IRWXO);
    struct ps_output output;
    if (cli_make_key(cli) < 0 || ps_output_open(&output, path, false, &cli->err) < 0)
        return -1;
    return ps_output_close(&output, ps_key_write(&cli->key, &output.file, &cli->err), &cli->err);
}

int main(int argc, char **argv)
{
    static const struct ps_option of_status[] = {
        {"watch", PS_OPTION_FLAG, offsetof(struct cli_options, watch), NULL,
         "go on until the job ends"},
        {"interval", PS_OPTION_DURATION, offsetof(struct cli_options, interval_ms), "TIME",
         "between the updates of --watch", "2s", 100},
        {0},
    };
    static const struct cli_command commands[] = {
        {"status", "[RUN]", "Shows how a job is going, from its run folder or from server 0.",
         "ps-ctl status --watch run", "key-file connect wait json quiet", 0, 1, ctl_status,
         .own_options = of_status},
        {"checkpoint", "", "Has a job save its present version, and waits for that.",
         "ps-ctl checkpoint --key-file job.key --connect head:2222",
         "key-file connect wait json quiet", 0, 0, ctl_checkpoint},
        {"stop", "", "Has a job save its present version and end, so that it can be resumed.",
         "ps-ctl stop --key-file job.key --connect head:2222", "key-file connect wait json quiet",
         0, 0, ctl_stop},
        {"report", "RUN...", "Writes an HTML page with the runs' curves and confusion matrices.",
         "ps-ctl report run-a run-b -o report.html", "output", 1, SIZE_MAX, ctl_report},
        {"keygen", "", "Writes a new key for a job.", "ps-ctl keygen > job.key", "output", 0, 0,
         keygen},
        {0},
    };
    return cli_main(argc, argv, "ps-ctl", commands);
}
