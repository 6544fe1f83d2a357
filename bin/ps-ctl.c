/* ps-ctl: monitors and controls a job, and generates keys. The other subcommands are in ctl/. */
#include "ctl/commands.h"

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
    const struct ps_file *out = cli_make_key(cli) < 0 ? NULL : cli_open_output(cli, false);
    return out ? ps_shared_key_write(&cli->key, out, &cli->err) : -1;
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
