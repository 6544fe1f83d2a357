/* Parses the command line, runs the command, and turns its result into the exit status. */
#include "internal.h"

#include "job/options.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ANSWERED = 1 }; /* --help or --version was printed */

const char *cli_given(const struct cli *cli, const char *name)
{
    return ps_settings_find(&cli->given, name);
}

size_t cli_count_standard_inputs(const struct ps_texts *paths)
{
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], "-") == 0)
            count++;
    return count;
}

/* Options are never abbreviated, so a new option cannot change what a script means. */
static const struct ps_option *find_option(const struct ps_option *table, const char *word)
{
    size_t size = strcspn(word + 2, "=");
    for (const struct ps_option *option = table; option && option->name; option++) {
        bool has_name = strlen(option->name) == size && strncmp(option->name, word + 2, size) == 0;
        if (word[1] == '-' ? has_name : option->letter == word[1])
            return option;
    }
    return NULL;
}

/* The value within --name=VALUE or -xVALUE, or "true" for a flag. NULL if the next word has it. */
static const char *attached_value(const struct ps_option *option, const char *word)
{
    if (word[1] == '-' && strchr(word, '='))
        return strchr(word, '=') + 1;
    if (word[1] != '-' && word[2])
        return word + 2;
    return option->kind == PS_OPTION_FLAG ? "true" : NULL;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

/* Advances *words if the value is a word of its own. */
static int parse_option(struct cli *cli, char ***words)
{
    const char *word = **words;
    struct ps_settings *settings = &cli->given;
    const struct ps_option *option = find_option(cli->table, word);
    if (!option && cli->command->takes_job) {
        option = find_option(ps_job_option_table, word);
        settings = &cli->job_flags;
    }
    if (!option)
        return cli_refuse_option(cli, word);
    const char *value = attached_value(option, word);
    if (!value)
        value = *++*words;
    if (!value)
        return ps_fail_usage(&cli->err, "--%s needs a value: %s", option->name, option->argument);
    return ps_settings_add(settings, &cli->arena, (struct ps_setting){option->name, value},
                           &cli->err);
}

/* Returns ANSWERED if the word asks for the help or the version, and else 0. */
static int answer(const struct cli *cli, const char *word,
                  const struct cli_command *const *commands)
{
    if (strcmp(word, "--version") == 0)
        printf("%s (pskit) %s\n", cli->tool, ps_version());
    else if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0)
        return 0;
    else if (cli->command)
        cli_print_help(cli);
    else
        cli_print_verbs(cli->tool, commands);
    return ANSWERED;
}

static int set_option(struct cli *cli, const struct ps_option *option, const char *value)
{
    void *target = option->traits & CLI_SHARED ? cli : cli->options;
    if (value && ps_option_set(option, target, &cli->arena, value, &cli->err) < 0)
        return ps_fail_prefix(&cli->err, "--%s", option->name);
    return 0;
}

/* Job options are only collected here, as they combine with a job file's and a checkpoint's. */
static int apply_options(struct cli *cli)
{
    struct ps_arena *arena = &cli->arena;
    cli->options = ps_arena_allocate(arena, 1, PS_MAX(cli->command->options_size, 1), &cli->err);
    if (!cli->options ||
        ps_options_merge_repeats(ps_job_option_table, &cli->job_flags, arena, &cli->err) < 0 ||
        ps_options_merge_repeats(cli->table, &cli->given, arena, &cli->err) < 0)
        return -1;
    for (const struct ps_option *option = cli->table; option->name; option++)
        if (set_option(cli, option, option->initial) < 0)
            return -1;
    for (size_t i = 0; i < cli->given.count; i++) {
        const struct ps_setting *item = &cli->given.items[i];
        if (set_option(cli, ps_option_find(cli->table, item->key), item->value) < 0)
            return -1;
    }
    return 0;
}

static int check_operands(struct cli *cli)
{
    const char *usage = cli->command->operands;
    size_t count = cli->operands.count, word_count = 0;
    for (const char *at = usage; at; at = strchr(at + 1, ' '))
        word_count++;
    if (count > word_count && !(usage && strstr(usage, "...")))
        return ps_fail_usage(&cli->err, "unexpected argument `%s`",
                             cli->operands.items[word_count]);
    if (count >= word_count || *usage == '[')
        return 0;
    if (word_count > 1 || fnmatch("@(FILE|SHARD|CHECKPOINT)*", usage, FNM_EXTMATCH) != 0)
        return ps_fail_usage(&cli->err, "expected %s", usage);
    if (isatty(STDIN_FILENO))
        return ps_fail_usage(&cli->err, "expected %s, or input from a pipe", usage);
    return ps_texts_add(&cli->operands, &cli->arena, "-", &cli->err);
}

static int parse_command(struct cli *cli, const struct cli_command *command, char **words)
{
    cli->command = command;
    int result = cli_build_table(cli);
    for (bool takes_options = true; result == 0 && *words; words++) {
        if (!takes_options || !is_option(*words))
            result = ps_texts_add(&cli->operands, &cli->arena, *words, &cli->err);
        else if (strcmp(*words, "--") == 0)
            takes_options = false;
        else
            result = answer(cli, *words, NULL) ? ANSWERED : parse_option(cli, &words);
    }
    if (result != 0)
        return result;
    return apply_options(cli) < 0 ? -1 : check_operands(cli);
}

/* How many words an option takes up with its value, or 0 if no command has such an option. */
static size_t count_option_words(const char *word, const struct cli_command *const *commands)
{
    if (strncmp(word, "--", 2) == 0 && strchr(word, '='))
        return 1;
    const struct ps_option *option = find_option(cli_shared_options, word);
    for (size_t i = 0; !option && commands[i]; i++)
        option = find_option(commands[i]->options, word);
    if (!option)
        return 0;
    return attached_value(option, word) ? 1 : 2;
}

/* Options may stand before the verb too, so this moves the first other word to the front. */
static void move_verb_first(char **words, const struct cli_command *const *commands)
{
    size_t at = 0;
    while (words[at] && is_option(words[at]) && count_option_words(words[at], commands) > 0)
        at += words[at + 1] ? count_option_words(words[at], commands) : 1;
    char *verb = words[at];
    if (!verb || strncmp(verb, "--", 2) == 0)
        return;
    memmove(words + 1, words, at * sizeof *words);
    words[0] = verb;
}

static int parse(struct cli *cli, char **words, const struct cli_command *const *commands)
{
    if (!commands[0]->verb)
        return parse_command(cli, commands[0], words);
    move_verb_first(words, commands);
    for (size_t i = 0; *words && commands[i]; i++)
        if (strcmp(commands[i]->verb, *words) == 0)
            return parse_command(cli, commands[i], words + 1);
    if (*words && answer(cli, strcmp(*words, "help") == 0 ? "--help" : *words, commands))
        return ANSWERED;
    ps_error_set(&cli->err, PS_ERROR_USAGE, "expected a command");
    for (size_t i = 0; commands[i]; i++)
        ps_error_append(&cli->err, "%s%s", i == 0 ? ": " : ", ", commands[i]->verb);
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

int cli_for_each_operand(struct cli *cli, int (*run)(struct cli *cli, const char *operand))
{
    int status = 0;
    for (size_t i = 0; i < cli->operands.count; i++) {
        if (run(cli, cli->operands.items[i]) < 0) {
            cli_report_error(cli);
            status = 1;
        }
    }
    return status;
}

int cli_with_checkpoint(struct cli *cli, const char *name,
                        int (*run)(struct cli *cli, struct ps_checkpoint *checkpoint))
{
    struct ps_checkpoint *checkpoint = ps_checkpoint_open(name, &cli->err);
    int result = checkpoint ? run(cli, checkpoint) : -1;
    ps_checkpoint_close(checkpoint);
    return result;
}

int cli_with_records(struct cli *cli, bool can_rewind,
                     int (*run)(struct cli *cli, struct ps_shard_concat *input))
{
    struct ps_shard_concat input = {0};
    int result = ps_shard_concat_open(&input, &cli->operands, can_rewind, &cli->err);
    if (result == 0)
        result = run(cli, &input);
    ps_shard_concat_close(&input);
    return result;
}

static int run_command(struct cli *cli)
{
    const struct cli_command *command = cli->command;
    if (cli_check_outputs(cli) < 0)
        return -1;
    if (command->run_on_records)
        return cli_with_records(cli, false, command->run_on_records);
    if (command->run_on_checkpoint)
        return cli_with_checkpoint(cli, cli->operands.items[0], command->run_on_checkpoint);
    return command->run ? command->run(cli) : cli_for_each_operand(cli, command->run_each);
}

int cli_main(char **argv, const char *tool, const struct cli_command *const *commands)
{
    struct cli cli = {.tool = tool, .output.file = PS_FILE_CLOSED};
    cli.log = cli_log(&cli);
    prepare_process();
    int status = parse(&cli, *argv ? argv + 1 : argv, commands);
    if (status >= 0)
        status = status == ANSWERED ? 0 : run_command(&cli);
    status = ps_atomic_file_close(&cli.output, status, &cli.err);
    ps_remote_shards_close(&cli.remote);
    cli_clear_progress(&cli);
    if (status < 0 || (status == 0 && cli_flush(&cli) < 0)) {
        const char *verb = cli.command ? cli.command->verb : NULL;
        if (cli.err.kind == PS_ERROR_USAGE)
            ps_error_append(&cli.err, " (see %s%s%s --help)", tool, verb ? " " : "",
                            verb ? verb : "");
        status = cli_report_error(&cli);
    }
    ps_shared_key_free(&cli.key);
    ps_arena_free(&cli.arena);
    return status;
}
