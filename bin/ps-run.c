#include "cli/overwrite_check.h"
#include "run/dry_run_report.h"

#include "launch/emit.h"
#include "launch/emit_systemd.h"
#include "launch/from_env.h"
#include "launch/ssh_agent.h"
#include "launch/ssh_launcher.h"

#include <strings.h>

/* What every mode passes on to the roles. */
#define ROLE_OPTIONS "wait seal device threads server-threads profile on on-wait json quiet"

#define POD_OPTIONS                                                                                \
    "name output key-file worker-command image worker-image secret volume volume-size mount "      \
    "server-memory worker-memory"

#define AT(member) offsetof(struct cli_options, member)

// clang-format off
static const struct ps_option own_options[] = {
    {"dry-run", PS_OPTION_FLAG, AT(dry_run), NULL, "only check the job, and print shapes and memory"},
    {"hosts", PS_OPTION_TEXT, AT(hosts.list), "HOST,...", "run the roles there, over SSH",
     .repeat = PS_REPEAT_JOINS},
    {"ssh", PS_OPTION_TEXT, AT(hosts.client), "COMMAND", "the client for that (default: ssh)"},
    {"remote-program", PS_OPTION_TEXT, AT(hosts.program), "PATH", "ps-run there (default: as here)"},
    {"deputy", PS_OPTION_FLAG, AT(deputy), NULL, "what --hosts runs there"},
    {"from-env", PS_OPTION_FLAG, AT(from_env), NULL,
     "become the role that TF_CONFIG or Slurm names"},
    {"emit", PS_OPTION_CHOICE, AT(emit), "k8s|tfjob|slurm|systemd", "write what has that system run the job"},
    {"name", PS_OPTION_TEXT, AT(name), "NAME", "the job's there (default: its file's or model's)"},
    {"worker-command", PS_OPTION_TEXT, AT(emission.worker_command), "COMMAND",
     "for workers of your own, which get $PS_CONNECT"},
    {"image", PS_OPTION_TEXT, AT(emission.image), "IMAGE",
     "with pskit, for the pods (default: pskit:" PS_VERSION ")"},
    {"worker-image", PS_OPTION_TEXT, AT(emission.worker_image), "IMAGE", "another for the workers"},
    {"secret", PS_OPTION_TEXT, AT(emission.secret), "NAME",
     "that holds the key (default: the job's name and -key)"},
    {"volume", PS_OPTION_TEXT, AT(emission.volume), "CLAIM", "for the run (default: NAME-run)"},
    {"volume-size", PS_OPTION_SIZE, AT(emission.volume_size), "SIZE",
     "of that default claim (default: 10GiB)"},
    {"mount", PS_OPTION_LIST, AT(emission.mounts), "CLAIM=FOLDER", "a volume with data, read-only"},
    {"server-memory", PS_OPTION_SIZE, AT(emission.server_memory_size), "SIZE",
     "that a server's pod requests (default: 2GiB)"},
    {"worker-memory", PS_OPTION_SIZE, AT(emission.worker_memory_size), "SIZE",
     "that a worker's pod requests (default: 4GiB)"},
    {0},
};
// clang-format on

static bool needs_given_key(const struct ps_deployment *deployment)
{
    return deployment->key_file || ps_deployment_reads_url(deployment);
}

static int choose_key(struct cli *cli, const struct ps_deployment *deployment)
{
    return needs_given_key(deployment) ? cli_load_key(cli) : cli_make_key(cli);
}

/* The terms get the job as it is now, so that a restart does not read its file again. */
static int prepare_here(struct ps_local_config *config, struct cli *cli,
                        struct ps_deployment *deployment)
{
    *config = *deployment->config;
    config->flags = &deployment->job;
    config->key = &cli->key;
    return ps_backend_check_name(cli->options.device, &cli->err) < 0 ||
                   ps_deployment_read(deployment, &cli->err) < 0
               ? -1
               : choose_key(cli, deployment);
}

static int run_here(struct cli *cli, struct ps_deployment *deployment)
{
    struct ps_local_config config;
    if (prepare_here(&config, cli, deployment) < 0)
        return -1;
    config.listen = cli->options.listen;
    return ps_local_launcher_run(&config, &cli->err);
}

static int run_from_env(struct cli *cli, struct ps_deployment *deployment)
{
    struct ps_local_config config = *deployment->config;
    if (ps_backend_check_name(cli->options.device, &cli->err) < 0)
        return -1;
    int left_over = ps_from_env_become(&config, deployment, cli->options.connect, &cli->err);
    if (left_over == PS_WHOLE_JOB)
        return run_here(cli, deployment);
    config.key = &cli->key;
    return left_over < 0 || cli_prepare_network(cli) < 0
               ? -1
               : ps_local_launcher_run(&config, &cli->err);
}

static int plan_pods(struct cli *cli, struct ps_deployment *deployment)
{
    if (ps_deployment_plan(deployment, &cli->err) < 0)
        return -1;
    if (!cli->options.key_file)
        return 0;
    cli->options.emission.key = &cli->key;
    return choose_key(cli, deployment);
}

static int emit_k8s(struct cli *cli, struct ps_deployment *deployment)
{
    return plan_pods(cli, deployment) < 0
               ? -1
               : ps_emit_k8s(deployment, &cli->options.emission, &cli->err);
}

static int emit_tfjob(struct cli *cli, struct ps_deployment *deployment)
{
    return plan_pods(cli, deployment) < 0
               ? -1
               : ps_emit_tfjob(deployment, &cli->options.emission, &cli->err);
}

static int emit_slurm(struct cli *cli, struct ps_deployment *deployment)
{
    return ps_deployment_plan(deployment, &cli->err) < 0
               ? -1
               : ps_emit_slurm(deployment, &cli->options.emission, &cli->err);
}

static int check_output(void *cli, const char *path)
{
    return cli_check_output(cli, path);
}

static int emit_systemd(struct cli *cli, struct ps_deployment *deployment)
{
    if (ps_deployment_plan(deployment, &cli->err) < 0 || choose_key(cli, deployment) < 0)
        return -1;
    struct ps_systemd_config config = {.key = &cli->key,
                                       .is_key_fresh = !needs_given_key(deployment),
                                       .hosts = cli->options.hosts.list,
                                       .check_output = check_output,
                                       .context = cli};
    return ps_emit_systemd(deployment, config, &cli->err);
}

static int run_on_hosts(struct cli *cli, struct ps_deployment *deployment)
{
    struct ps_ssh_launcher_config config = cli->options.hosts;
    config.key = &cli->key;
    config.wait_ms = cli->options.wait_ms;
    return ps_deployment_plan(deployment, &cli->err) < 0 || choose_key(cli, deployment) < 0
               ? -1
               : ps_ssh_launcher_run(deployment, config, &cli->err);
}

static int run_dry(struct cli *cli, struct ps_deployment *deployment)
{
    struct ps_local_config config;
    return prepare_here(&config, cli, deployment) < 0 ? -1 : cli_dry_run(cli, &config);
}

/* The first whose option is given, with its value if it names one, is taken. */
static const struct mode {
    const char *option, *value;
    const char *options; /* that it takes, besides the roles' */
    /* The deployment has yet to be planned. Returns the exit status, or -1. */
    int (*run)(struct cli *cli, struct ps_deployment *deployment);
} modes[] = {
    {"dry-run", NULL, "key-file listen address-file restarts", run_dry},
    {"from-env", NULL, "key-file connect address-file", run_from_env},
    {"emit", "k8s", POD_OPTIONS " restarts", emit_k8s},
    {"emit", "tfjob", POD_OPTIONS, emit_tfjob},
    {"emit", "slurm", "name output key-file worker-command restarts", emit_slurm},
    {"emit", "systemd", "name output key-file listen hosts", emit_systemd},
    {"hosts", NULL, "key-file listen address-file restarts ssh remote-program", run_on_hosts},
    {NULL, NULL, "key-file listen address-file restarts", run_here},
};

/* As after --dry-run=false. */
static bool is_turned_off(const struct cli *cli, const char *name)
{
    const struct ps_option *option = ps_option_find(own_options, name);
    return option && option->kind == PS_OPTION_FLAG &&
           ps_option_agrees(option, &cli->options, &(struct cli_options){0});
}

static const struct mode *find_mode(const struct cli *cli)
{
    const struct mode *mode = modes;
    for (; mode->option; mode++) {
        const char *value = ps_settings_find(&cli->own_flags, mode->option);
        if (value && !is_turned_off(cli, mode->option) &&
            (!mode->value || strcasecmp(value, mode->value) == 0))
            break;
    }
    return mode;
}

static int check_options(struct cli *cli, const struct mode *mode, const struct ps_settings *given)
{
    const struct cli_command of_mode = {.options = mode->options},
                             of_roles = {.options = ROLE_OPTIONS};
    for (size_t i = 0; i < given->count; i++) {
        const char *name = given->items[i].key;
        if (cli_takes(&of_mode, name, NULL) || cli_takes(&of_roles, name, NULL) ||
            (mode->option && strcmp(name, mode->option) == 0) || is_turned_off(cli, name))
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
    const struct cli_options *o = &cli->options;
    if (o->deputy)
        return ps_ssh_agent_run(&cli->log, &cli->err);
    const struct mode *mode = find_mode(cli);
    if (check_options(cli, mode, &cli->given) < 0 || check_options(cli, mode, &cli->own_flags) < 0)
        return -1;
    if (cli->job_flags.count == 0 && !o->from_env)
        return ps_fail_usage(&cli->err,
                             "expected a job: --model and --train, or --dir to resume one");
    struct ps_local_config config = {
        .log = &cli->log,
        .flags = &cli->job_flags,
        .listen = ps_settings_find(&cli->given, "listen"),
        .wait = ps_settings_find(&cli->given, "wait"),
        .seal = ps_settings_find(&cli->given, "seal"),
        .on = o->on,
        .on_wait = ps_settings_find(&cli->given, "on-wait"),
        .device = ps_settings_find(&cli->given, "device"),
        .address_file = o->address_file,
        .thread_count = o->threads,
        .server_thread_count = o->server_threads,
        .profiles = o->profile,
        .restart_count = o->restarts,
        .is_json = o->json,
        .is_quiet = o->quiet,
    };
    struct ps_deployment deployment = {&config, &cli->arena, o->name, o->key_file, o->output};
    return mode->run(cli, &deployment);
}

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {NULL, "", "Runs a job's servers and workers, on this machine or under a scheduler.",
         "ps-run --workers 2 --model resnet56 --train train.shard --valid test.shard --dir run",
         "output key-file connect listen=127.0.0.1:0 address-file restarts " ROLE_OPTIONS, 0, 0,
         run, true, own_options},
        {0},
    };
    return cli_main(argc, argv, "ps-run", commands);
}
