/* From the command line to a command, and from its result to the exit status. */
#include "cli.h"

#include "overwrite_check.h"
#include "ps.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ANSWERED = 1 }; /* --help or --version */

static const struct ps_option *find_option(struct cli *cli, const char *word,
                                           struct ps_settings **settings)
{
    size_t size = strcspn(word + 2, "=");
    const struct ps_option *const tables[] = {cli_option_table,
                                              cli->command->takes_job ? ps_job_option_table : NULL,
                                              cli->command->own_options};
    struct ps_settings *const lists[] = {&cli->given, &cli->job_flags, &cli->own_flags};
    for (size_t t = 0; t < PS_COUNT_OF(tables); t++) {
        for (const struct ps_option *option = tables[t]; option && option->name; option++) {
            bool is_named = word[1] == '-' ? strlen(option->name) == size &&
                                                 strncmp(option->name, word + 2, size) == 0
                                           : option->letter == word[1];
            if (is_named && (t > 0 || cli_takes(cli->command, option->name, NULL))) {
                *settings = lists[t];
                return option;
            }
        }
    }
    return NULL;
}

/* Options are never abbreviated, so a new one cannot change what a script means. */
static int take_option(struct cli *cli, char ***words)
{
    const char *word = **words;
    struct ps_settings *settings;
    const struct ps_option *option = find_option(cli, word, &settings);
    if (!option)
        return cli_refuse_option(cli, word);
    const char *equals = strchr(word, '=');
    const char *value = word[1] == '-' ? (equals ? equals + 1 : NULL) : word[2] ? word + 2 : NULL;
    if (!value)
        value = option->kind == PS_OPTION_FLAG ? "true" : *++*words;
    if (!value)
        return ps_fail_usage(&cli->err, "--%s needs its %s", option->name, option->argument);
    return ps_settings_add(settings, &cli->arena, (struct ps_setting){option->name, value, NULL},
                           &cli->err);
}

static int answer_question(const struct cli *cli, const char *word,
                           const struct cli_command *commands)
{
    if (strcmp(word, "--version") == 0)
        printf("%s (pskit) %s\n", cli->tool, ps_version());
    else if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0)
        return 0;
    else if (cli->command)
        cli_print_help(cli->tool, cli->command);
    else
        cli_print_verbs(cli->tool, commands);
    return ANSWERED;
}

static int merge_repeats(struct cli *cli)
{
    const struct ps_option *own = cli->command->own_options;
    if ((own && ps_options_merge_repeats(own, &cli->own_flags, &cli->arena, &cli->err) < 0) ||
        ps_options_merge_repeats(ps_job_option_table, &cli->job_flags, &cli->arena, &cli->err) < 0)
        return -1;
    return ps_options_merge_repeats(cli_option_table, &cli->given, &cli->arena, &cli->err);
}

static int apply_options(struct cli *cli)
{
    struct ps_settings all = {0};
    for (const struct ps_option *option = cli_option_table; option->name; option++) {
        struct ps_span fallback = {0};
        if (!cli_takes(cli->command, option->name, &fallback) || fallback.size == 0)
            continue;
        struct ps_setting setting = {
            option->name, ps_arena_copy(&cli->arena, fallback.data, fallback.size, &cli->err),
            NULL};
        if (!setting.value || ps_settings_add(&all, &cli->arena, setting, &cli->err) < 0)
            return -1;
    }
    const struct ps_option *own = cli->command->own_options;
    if (ps_job_settings_overlay(&all, &cli->arena, &cli->given, &cli->err) < 0 ||
        (own && ps_options_apply(own, &cli->options, &cli->arena, &cli->own_flags, &cli->err) < 0))
        return -1;
    return ps_options_apply(cli_option_table, &cli->options, &cli->arena, &all, &cli->err);
}

static int parse_words(struct cli *cli, char **words)
{
    const struct cli_command *command = cli->command;
    for (bool takes_options = true; *words; words++) {
        int result = 0;
        if (!takes_options || (*words)[0] != '-' || !(*words)[1])
            result = ps_texts_add(&cli->operands, &cli->arena, *words, &cli->err);
        else if (strcmp(*words, "--") == 0)
            takes_options = false;
        else if ((result = answer_question(cli, *words, command)) == 0)
            result = take_option(cli, &words);
        if (result != 0)
            return result;
    }
    if (cli->operands.count > command->operand_max)
        return ps_fail_usage(&cli->err, "`%s` is one argument too many",
                             cli->operands.items[command->operand_max]);
    if (cli->operands.count < command->operand_min)
        return ps_fail_usage(&cli->err, "expected %s", command->operands);
    return merge_repeats(cli) < 0 ? -1 : apply_options(cli);
}

/* How many words an option takes up, with its value; 0 if the word is none that commands share. */
static size_t measure_option(const char *word)
{
    if (word[0] != '-' || !word[1])
        return 0;
    bool is_long = word[1] == '-';
    if (is_long && strchr(word, '='))
        return 1;
    for (const struct ps_option *option = cli_option_table; option->name; option++)
        if (is_long ? strcmp(option->name, word + 2) == 0 : option->letter == word[1])
            return option->kind == PS_OPTION_FLAG || (!is_long && word[2]) ? 1 : 2;
    return 0;
}

/* Options may stand before the verb too. Moves the first other word to the front. */
static void find_verb(char **words)
{
    size_t at = 0;
    for (size_t count; words[at] && (count = measure_option(words[at])) > 0;)
        at += words[at + 1] ? count : 1;
    char *verb = words[at];
    if (!verb || strncmp(verb, "--", 2) == 0)
        return;
    memmove(words + 1, words, at * sizeof *words);
    words[0] = verb;
}

static int parse(struct cli *cli, char **words, const struct cli_command *commands)
{
    if (!commands->verb) {
        cli->command = commands;
        return parse_words(cli, words);
    }
    find_verb(words);
    for (const struct cli_command *command = commands; *words && command->run; command++) {
        if (strcmp(command->verb, *words) == 0) {
            cli->command = command;
            return parse_words(cli, words + 1);
        }
    }
    if (*words && answer_question(cli, strcmp(*words, "help") == 0 ? "--help" : *words, commands))
        return ANSWERED;
    ps_error_set(&cli->err, PS_ERROR_USAGE, "expected a command");
    for (const struct cli_command *command = commands; command->run; command++)
        ps_error_append(&cli->err, "%s%s", command == commands ? ": " : ", ", command->verb);
    if (*words)
        ps_error_append(&cli->err, "; not `%s`", *words);
    return -1;
}

static void prepare_process(void)
{
    /* With a standard stream closed, a file of ours would take its place and get our messages. */
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            break;
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
}

static int report_failure(struct cli *cli)
{
    bool is_usage = cli->err.kind == PS_ERROR_USAGE;
    const char *verb = cli->command ? cli->command->verb : NULL;
    if (is_usage)
        ps_error_append(&cli->err, " (see %s%s%s --help)", cli->tool, verb ? " " : "",
                        verb ? verb : "");
    cli_say(cli, "error: ", cli->err.text);
    return ps_exit_status(&cli->err);
}

int cli_main(int argc, char **argv, const char *tool, const struct cli_command *commands)
{
    struct cli cli = {.tool = tool};
    cli.log = cli_log(&cli);
    prepare_process();
    int status = parse(&cli, argv + (argc > 0), commands);
    if (status == ANSWERED)
        status = 0;
    else if (status == 0)
        status = cli_check_outputs(&cli) < 0 ? -1 : cli.command->run(&cli);
    cli_clear_progress(&cli);
    if (status < 0 || (status == 0 && cli_flush(&cli) < 0))
        status = report_failure(&cli);
    ps_key_free(&cli.key);
    ps_arena_free(&cli.arena);
    return status;
}
