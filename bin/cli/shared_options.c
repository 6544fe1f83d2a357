/* The options that several tools share, defined once. A command picks them by name. */
#include "internal.h"

#include "runtime/server/hooks.h"

#define AT(member) offsetof(struct cli, member)

// clang-format off
const struct ps_option cli_shared_options[] = {
    {"output", PS_OPTION_TEXT, AT(common.output), "FILE",
     "the output file, written atomically", "-", .letter = 'o'},
    {"json", PS_OPTION_FLAG, AT(common.json), NULL, "print JSON Lines"},
    {"quiet", PS_OPTION_FLAG, AT(common.quiet), NULL,
     "print no progress and no notes", .letter = 'q'},

    {"key-file", PS_OPTION_TEXT, AT(connection.key_file), "FILE",
     "the job's secret key, from `ps-ctl keygen`"},
    {"connect", PS_OPTION_TEXT, AT(connection.connect), "ADDRESS",
     "the coordinator, server 0, as host:port or [v6]:port"},
    {"listen", PS_OPTION_TEXT, AT(connection.listen), "ADDRESS", "the address to listen on",
     "127.0.0.1:2222"},
    {"address-file", PS_OPTION_TEXT, AT(connection.address_file), "FILE",
     "write the bound address to this file", .traits = CLI_WRITES},
    {"wait", PS_OPTION_DURATION, AT(connection.wait_ms), "TIME|forever",
     "the timeout for a missing peer", "10m", 1},
    {"seal", PS_OPTION_CHOICE, AT(connection.seal), PS_SEALS,
     "auth turns encryption off, if both ends ask for it", "encrypt"},

    {"device", PS_OPTION_TEXT, AT(compute.device), "cpu|ref|cuda[:N,...]",
     "the device to compute on", "cpu"},
    {"threads", PS_OPTION_COUNT, AT(compute.threads), "N",
     "the number of threads (default: by the available cores)", NULL, 1, 1024},
    {"profile", PS_OPTION_FLAG, AT(compute.profile), NULL,
     "at the end, print the time by phase and by op"},

    {"on", PS_OPTION_LIST, AT(supervision.on), "EVENT=COMMAND",
     "run a hook at " PS_HOOK_EVENTS},
    {"on-wait", PS_OPTION_DURATION, AT(supervision.on_wait_ms), "TIME|forever",
     "the timeout for hooks after the job's end", "10s", 1},
    {"restarts", PS_OPTION_COUNT, AT(supervision.restarts), "N",
     "the most restarts of killed or hung processes", "10", 0, 1e6},
    {0},
};
// clang-format on

const char *cli_list_find(const char *list, const char *name)
{
    for (const char *at = list ? list : ""; *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " =");
        if (size == strlen(name) && strncmp(at, name, size) == 0)
            return at + size;
        at += strcspn(at, " ");
    }
    return NULL;
}

int cli_build_table(struct cli *cli)
{
    const struct cli_command *command = cli->command;
    size_t count = 0;
    while (command->options && command->options[count].name)
        count++;
    cli->table = ps_arena_allocate(&cli->arena, count + PS_COUNT_OF(cli_shared_options),
                                   sizeof *cli->table, &cli->err);
    if (!cli->table)
        return -1;
    for (size_t i = 0; i < count; i++)
        cli->table[i] = command->options[i];
    for (const struct ps_option *shared = cli_shared_options; shared->name; shared++) {
        const char *rest = cli_list_find(command->shared_options, shared->name);
        if (!rest)
            continue;
        struct ps_option *option = &cli->table[count++];
        *option = *shared;
        option->traits |= CLI_SHARED;
        if (*rest != '=')
            continue;
        option->initial = ps_arena_copy(&cli->arena, rest + 1, strcspn(rest + 1, " "), &cli->err);
        if (!option->initial)
            return -1;
    }
    return ps_options_apply(cli_shared_options, cli, &cli->arena, &(struct ps_settings){0},
                            &cli->err);
}
