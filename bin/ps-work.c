#include "cli/cli.h"

#include "eval/worker.h"

static int work(struct cli *cli)
{
    struct ps_work_config config = {&cli->key, &cli->log, cli->options.connect,
                                    cli->options.wait_ms};
    config.quit = cli_quit;
    config.context = cli;
    config.work_for_ps_eval = ps_hand_work;
    if (!config.address)
        return ps_fail_usage(&cli->err, "expected --connect, with the address of server 0");
    if (cli_prepare_network(cli) < 0 || cli_device(cli, &config.device) < 0)
        return -1;
    struct ps_ending ending = ps_work(config);
    cli_print_profile(cli);
    return cli_status_of(cli, &ending);
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {NULL, "", "Computes gradients and scores for a job, until it ends.",
         "ps-work --key-file job.key --connect head:2222",
         "key-file connect wait seal device threads profile json quiet", 0, 0, work},
        {0},
    };
    return cli_main(argc, argv, "ps-work", commands);
}
