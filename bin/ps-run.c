/* ps-run: launches a whole job, on this machine, over SSH or through a cluster scheduler. */
#include "run/dry_run_report.h"

#include "launch/emit.h"
#include "launch/from_env.h"
#include "launch/local_launcher.h"
#include "launch/ssh_agent.h"
#include "launch/ssh_launcher.h"

#include <strings.h>

/* The options that every mode passes on to the roles. */
#define ROLE_OPTIONS "wait seal device threads server-threads profile on on-wait json quiet"

#define POD_OPTIONS                                                                                \
    "name output key-file worker-command image worker-image secret volume volume-size mount "      \
    "server-memory worker-memory"

enum scheduler { KUBERNETES, TFJOB, SLURM, SYSTEMD };

struct run_options {
    bool dry_run, deputy, from_env;
    uint64_t server_threads;
    unsigned scheduler;
    const char *name, *hosts, *worker_command;
    struct ps_ssh_launcher_config ssh;
    struct ps_emit_config emit;
};

#define AT(member) offsetof(struct run_options, member)

// clang-format off
static const struct ps_option run_options[] = {
    {"dry-run", PS_OPTION_FLAG, AT(dry_run), NULL,
     "only validate the job, and print shapes and memory"},
    {"server-threads", PS_OPTION_COUNT, AT(server_threads), "N",
     "the threads of each server (default: the cores left over)", NULL, 1, 1024},
    {"hosts", PS_OPTION_TEXT, AT(hosts), "HOST,...", "run the job on these hosts, over SSH",
     .repeat = PS_REPEAT_JOINS},
    {"ssh", PS_OPTION_TEXT, AT(ssh.client), "COMMAND", "the SSH client", "ssh"},
    {"remote-program", PS_OPTION_TEXT, AT(ssh.program), "PATH",
     "the path of ps-run on the hosts (default: as here)"},
    {"deputy", PS_OPTION_FLAG, AT(deputy), NULL,
     "internal: the agent that --hosts starts on each host"},
    {"from-env", PS_OPTION_FLAG, AT(from_env), NULL,
     "run the role that TF_CONFIG or Slurm's variables name"},
    {"emit", PS_OPTION_CHOICE, AT(scheduler), "k8s|tfjob|slurm|systemd",
     "write manifests, a batch script or units that run the job"},
    {"name", PS_OPTION_TEXT, AT(name), "NAME",
     "the job's name (default: the job file's or the model's)"},
    {"worker-command", PS_OPTION_TEXT, AT(worker_command), "COMMAND",
     "run custom workers, which get $PS_CONNECT"},
    {"image", PS_OPTION_TEXT, AT(emit.image), "IMAGE",
     "the pods' container image (default: pskit:" PS_VERSION ")"},
    {"worker-image", PS_OPTION_TEXT, AT(emit.worker_image), "IMAGE",
     "another container image for the workers"},
    {"secret", PS_OPTION_TEXT, AT(emit.secret), "NAME",
     "the Secret with the key (default: the job's name and -key)"},
    {"volume", PS_OPTION_TEXT, AT(emit.volume), "CLAIM",
     "the volume claim for the run folder (default: NAME-run)"},
    {"volume-size", PS_OPTION_SIZE, AT(emit.volume_size), "SIZE",
     "the size of the default claim (default: 10GiB)"},
    {"mount", PS_OPTION_LIST, AT(emit.mounts), "CLAIM=FOLDER", "mount a data volume, read-only"},
    {"server-memory", PS_OPTION_SIZE, AT(emit.server_memory_size), "SIZE",
     "the memory request of a server's pod (default: 2GiB)"},
    {"worker-memory", PS_OPTION_SIZE, AT(emit.worker_memory_size), "SIZE",
     "the memory request of a worker's pod (default: 4GiB)"},
    {0},
};
// clang-format on

static int choose_key(struct cli *cli, const struct ps_deployment *d)
{
    return ps_deployment_needs_users_key(d) ? cli_load_key(cli) : cli_make_key(cli);
}

static int prepare_local(struct cli *cli, struct ps_deployment *d)
{
    if (ps_backend_check_name(cli->compute.device, &cli->err) < 0 ||
        ps_deployment_read(d, &cli->err) < 0 ||
        ps_deployment_choose_local_servers(d, &cli->err) < 0)
        return -1;
    return choose_key(cli, d);
}

static int run_dry(struct cli *cli, struct ps_deployment *d)
{
    return prepare_local(cli, d) < 0 ? -1 : dry_run_report(cli, d);
}

static int run_local(struct cli *cli, struct ps_deployment *d)
{
    if (prepare_local(cli, d) < 0)
        return -1;
    d->listen = cli->connection.listen;
    return ps_local_launcher_run(d, &cli->err);
}

static int run_from_env(struct cli *cli, struct ps_deployment *d)
{
    if (ps_backend_check_name(cli->compute.device, &cli->err) < 0 ||
        ps_from_env_exec(d, cli->connection.connect, &cli->err) < 0)
        return -1;
    if (!d->has_remote_roles)
        return run_local(cli, d);
    return cli_prepare_network(cli) < 0 ? -1 : ps_local_launcher_run(d, &cli->err);
}

static int run_on_hosts(struct cli *cli, struct ps_deployment *d)
{
    struct run_options *o = cli->options;
    o->ssh.wait_ms = cli->connection.wait_ms;
    if (ps_deployment_plan(d, &cli->err) < 0 || choose_key(cli, d) < 0)
        return -1;
    return ps_ssh_launcher_run(d, o->ssh, &cli->err);
}

static int check_output(void *cli, const char *path)
{
    return cli_check_output(cli, path);
}

static int emit(struct cli *cli, struct ps_deployment *d)
{
    struct run_options *o = cli->options;
    struct ps_error *err = &cli->err;
    o->emit.check_output = check_output;
    o->emit.context = cli;
    if (ps_deployment_plan(d, err) < 0)
        return -1;
    if (o->scheduler == SLURM)
        return ps_emit_slurm(d, err);
    if (o->scheduler == SYSTEMD)
        return choose_key(cli, d) < 0 ? -1 : ps_emit_systemd(d, &o->emit, err);
    if (d->key_file && cli_load_key(cli) < 0)
        return -1;
    return ps_emit_kubernetes(d, &o->emit, o->scheduler == TFJOB, err);
}

/* The first mode whose option is given is taken. A mode with a value needs that value too. */
static const struct mode {
    const char *option, *value;
    const char *options; /* that the mode takes, besides ROLE_OPTIONS */
    int (*run)(struct cli *cli, struct ps_deployment *deployment);
} modes[] = {
    {"dry-run", NULL, "key-file listen address-file restarts", run_dry},
    {"from-env", NULL, "key-file connect address-file", run_from_env},
    {"emit", "k8s", POD_OPTIONS " restarts", emit},
    {"emit", "tfjob", POD_OPTIONS, emit},
    {"emit", "slurm", "name output key-file worker-command restarts", emit},
    {"emit", "systemd", "name output key-file listen hosts", emit},
    {"hosts", NULL, "key-file listen address-file restarts ssh remote-program", run_on_hosts},
    {NULL, NULL, "key-file listen address-file restarts", run_local},
};

/* As after --dry-run=false. */
static bool is_turned_off(const struct cli *cli, const char *name)
{
    const struct ps_option *option = ps_option_find(run_options, name);
    return option && option->kind == PS_OPTION_FLAG &&
           ps_option_values_equal(option, cli->options, &(struct run_options){0});
}

static const struct mode *find_mode(const struct cli *cli)
{
    const struct mode *mode = modes;
    for (; mode->option; mode++) {
        const char *value = cli_given(cli, mode->option);
        if (value && !is_turned_off(cli, mode->option) &&
            (!mode->value || strcasecmp(value, mode->value) == 0))
            break;
    }
    return mode;
}

static int check_options(struct cli *cli, const struct mode *mode)
{
    for (size_t i = 0; i < cli->given.count; i++) {
        const char *name = cli->given.items[i].key;
        if (cli_list_find(mode->options, name) || cli_list_find(ROLE_OPTIONS, name) ||
            cli_list_find(mode->option, name) || is_turned_off(cli, name))
            continue;
        if (!mode->option)
            return ps_fail_usage(&cli->err, "--%s is not for a run on this machine", name);
        return ps_fail_usage(&cli->err, "--%s does not go with --%s%s%s", name, mode->option,
                             mode->value ? " " : "", mode->value ? mode->value : "");
    }
    return 0;
}

static int run(struct cli *cli)
{
    const struct run_options *o = cli->options;
    if (o->deputy)
        return ps_ssh_agent_run(&cli->log, &cli->err);
    const struct mode *mode = find_mode(cli);
    if (check_options(cli, mode) < 0)
        return -1;
    if (cli->job_flags.count == 0 && !o->from_env)
        return ps_fail_usage(&cli->err,
                             "expected a job: --model and --train, or --dir to resume one");
    struct ps_deployment deployment = {.arena = &cli->arena,
                                       .log = &cli->log,
                                       .key = &cli->key,
                                       .flags = &cli->job_flags,
                                       .role_options = cli_role_options(cli),
                                       .restart_count = cli->supervision.restarts,
                                       .listen = cli_given(cli, "listen"),
                                       .address_file = cli->connection.address_file,
                                       .key_file = cli->connection.key_file,
                                       .hosts = o->hosts,
                                       .worker_command = o->worker_command,
                                       .name = o->name,
                                       .output = cli->common.output};
    deployment.role_options.server_thread_count = o->server_threads;
    return mode->run(cli, &deployment);
}

// clang-format off
static const struct cli_command command = {
    .takes_job = true, .run = run,
    .summary = "Trains a model with parameter servers and workers, here or on a cluster.",
    .example =
        "ps-run --workers 2 --model resnet56 --train train.shard --valid test.shard --dir run",
    .shared_options = "output key-file connect listen=127.0.0.1:0 address-file restarts "
        ROLE_OPTIONS,
    CLI_OPTIONS(run_options, struct run_options)};
// clang-format on

int main(int argc, char **argv)
{
    return cli_main(argv, "ps-run", (const struct cli_command *[]){&command, NULL});
}
