/* ps-ctl: monitors and controls a job, and generates keys. The other subcommands are in ctl/. */
#include "ctl/commands.h"

#include "os/atomic_file.h"

#include <sys/stat.h>

static int keygen(struct cli *cli)
{
    const char *path = cli->common.output;
    struct stat status;
    if (ps_path_is_file(path))
        return ps_fail(&cli->err, "%s exists, and a job may be using that key; remove it first",
                       path);
    /* The shell made this file under the user's umask, and only the owner may read a key. */
    if (strcmp(path, "-") == 0 && fstat(fileno(stdout), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size == 0)
        fchmod(fileno(stdout), status.st_mode & S_IRWXU);
    umask(S_IRWXG | S_IRWXO);
    struct ps_atomic_file output;
    if (cli_make_key(cli) < 0 || ps_atomic_file_open(&output, path, false, &cli->err) < 0)
        return -1;
    return ps_atomic_file_close(&output, ps_shared_key_write(&cli->key, &output.file, &cli->err),
                                &cli->err);
}

// clang-format off
static const struct cli_command ctl_keygen = {
    .verb = "keygen", .run = keygen,
    .summary = "Generates a secret key for a job.",
    .example = "ps-ctl keygen > job.key",
    .shared_options = "output"};
// clang-format on

int main(int argc, char **argv)
{
    static const struct cli_command *const commands[] = {&ctl_status, &ctl_checkpoint, &ctl_stop,
                                                         &ctl_report, &ctl_keygen,     NULL};
    return cli_main(argv, "ps-ctl", commands);
}
