/* What several commands do with their options and results. */
#include "cli.h"

#include "base/text.h"
#include "os/pool.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CLASS_NAMES_SHOWN = 20 };

const char *cli_input(struct cli *cli)
{
    if (cli->operands.count > 0)
        return cli->operands.items[0];
    if (isatty(STDIN_FILENO)) {
        ps_error_set(&cli->err, PS_ERROR_USAGE, "expected %s, or input from a pipe",
                     cli->command->operands);
        return NULL;
    }
    return ps_texts_add(&cli->operands, &cli->arena, "-", &cli->err) < 0 ? NULL : "-";
}

int cli_check_each(struct cli *cli, int (*check)(struct cli *cli, const char *operand))
{
    int status = 0;
    for (size_t i = 0; i < cli->operands.count; i++) {
        if (check(cli, cli->operands.items[i]) < 0) {
            cli_say(cli, "error: ", cli->err.text);
            status = 1;
        }
    }
    return status;
}

/* A thread that is using a key when the process crashes has it in its registers. */
static void forbid_core_files(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

int cli_make_key(struct cli *cli)
{
    forbid_core_files();
    return ps_key_generate(&cli->key, &cli->err);
}

int cli_load_key(struct cli *cli)
{
    forbid_core_files();
    return ps_key_load(&cli->key, cli->options.key_file, &cli->log, &cli->err);
}

int cli_prepare_network(struct cli *cli)
{
    struct ps_address_parts parts;
    if (cli->options.connect && ps_address_split(&parts, cli->options.connect, &cli->err) < 0)
        return ps_fail_within(&cli->err, "--connect");
    signal(SIGPIPE, SIG_IGN); /* a job outlives whoever reads its log */
    cli->key.seal = (enum ps_seal)cli->options.seal;
    return cli_load_key(cli);
}

int cli_device(struct cli *cli, struct ps_device *device)
{
    device->thread_count = cli->options.threads ? cli->options.threads : ps_core_count();
    if (cli->options.profile &&
        !(cli->profile = ps_arena_allocate(&cli->arena, 1, sizeof *cli->profile, &cli->err)))
        return -1;
    device->profile = cli->profile;
    device->name = cli->options.device;
    device->backend = ps_backend_find(cli->options.device, &cli->err);
    return device->backend ? 0 : -1;
}

int cli_flush(struct cli *cli)
{
    return fflush(stdout) != 0 || ferror(stdout)
               ? ps_fail_errno(&cli->err, "cannot write standard output")
               : 0;
}

int cli_print_json(struct cli *cli, json_t *value)
{
    struct ps_buffer line = {0};
    ps_json_put_line(&line, value);
    int result = ps_buffer_check(&line, &cli->err);
    if (result == 0)
        fwrite(line.data, 1, line.size, stdout);
    ps_buffer_free(&line);
    return result < 0 ? -1 : ferror(stdout) ? cli_flush(cli) : 0;
}

void cli_print_text(const char *text)
{
    char clean[4096];
    ps_text_scrub(clean, sizeof clean, ps_text_span(text));
    fputs(clean, stdout);
}

void cli_print_schema(const struct ps_schema *schema)
{
    for (const struct ps_field *field = schema->fields;
         field < schema->fields + schema->field_count; field++) {
        printf("field      ");
        cli_print_text(field->name);
        if (field->role == PS_FIELD_LABEL)
            printf(": %zu classes", field->class_count);
        else
            printf(": %s%s", ps_field_type(field).text,
                   field->role == PS_FIELD_TARGET ? ", a target" : "");
        for (size_t k = 0;
             field->class_names && k < PS_MIN(field->class_count, CLASS_NAMES_SHOWN + 1); k++) {
            printf("%s", k ? ", " : ": ");
            cli_print_text(k < CLASS_NAMES_SHOWN ? field->class_names[k] : "...");
        }
        printf("\n");
    }
}

int cli_status_of(struct cli *cli, const struct ps_ending *ending)
{
    cli->err = ending->error;
    switch (ending->kind) {
    case PS_JOB_DONE:
        return 0;
    case PS_ROLE_STOPPED:
        return 128 + ending->signal_number;
    case PS_JOB_FAILED: /* server 0 has said why */
        return cli->options.quiet ? ps_exit_status(&cli->err) : -1;
    case PS_ROLE_FAULTED:
        cli_say(cli, "error: ", cli->err.text);
        return PS_EXIT_FAULT;
    default:
        return -1;
    }
}

void cli_quit(void *context, const struct ps_ending *ending)
{
    struct cli *cli = context;
    int status = cli_status_of(cli, ending);
    if (status < 0)
        cli_say(cli, "error: ", cli->err.text);
    _exit(status < 0 ? ps_exit_status(&cli->err) : status);
}
