/* ps-work: a worker process, for a training job or for a distributed ps-eval. */
#include "cli/cli.h"

#include "eval/worker.h"

static int work(struct cli *cli)
{
    if (!cli->connection.connect)
        return ps_fail_usage(&cli->err, "expected --connect, with the address of server 0");
    return cli_work(cli, (struct ps_worker_process_config){.eval = ps_eval_worker_callbacks});
}

int main(int argc, char **argv)
{
    // clang-format off
    static const struct cli_command command = {
        .run = work,
        .summary = "Runs a worker, which computes gradients and evaluates until the job ends.",
        .example = "ps-work --key-file job.key --connect head:2222",
        .shared_options = "key-file connect wait seal device threads profile json quiet"};
    // clang-format on
    return cli_main(argv, "ps-work", (const struct cli_command *[]){&command, NULL});
}
