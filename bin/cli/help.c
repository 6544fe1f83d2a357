/* --help, from the tables. */
#include "cli.h"

#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 28 };

bool cli_takes(const struct cli_command *command, const char *name, struct ps_span *fallback)
{
    for (const char *at = command->options; *at; at += strspn(at, " ")) {
        size_t name_size = strcspn(at, " ="), size = strcspn(at, " ");
        if (name_size == strlen(name) && strncmp(at, name, name_size) == 0) {
            if (fallback && size > name_size)
                *fallback =
                    (struct ps_span){(const uint8_t *)at + name_size + 1, size - name_size - 1};
            return true;
        }
        at += size;
    }
    return false;
}

static void print_option(const struct ps_option *option, struct ps_span fallback)
{
    int width = option->letter ? printf("  -%c, --%s", option->letter, option->name)
                               : printf("  --%s", option->name);
    if (option->argument)
        width += printf(" %s", option->argument);
    if (width >= HELP_COLUMN)
        width = printf("\n") - 1;
    printf("%*s%s", HELP_COLUMN - width, "", option->help);
    if (fallback.size == 0 && option->initial && option->kind != PS_OPTION_FLAG)
        fallback = ps_text_span(option->initial);
    if (fallback.size > 0)
        printf(" (default: %.*s)", (int)fallback.size, (const char *)fallback.data);
    printf("\n");
}

void cli_print_help(const char *tool, const struct cli_command *command)
{
    printf("Usage: %s%s%s [OPTION...]%s%s\n%s\n\n", tool, command->verb ? " " : "",
           command->verb ? command->verb : "", *command->operands ? " " : "", command->operands,
           command->summary);
    for (const struct ps_option *option = command->own_options; option && option->name; option++)
        print_option(option, (struct ps_span){0});
    for (const struct ps_option *option = cli_option_table; option->name; option++) {
        struct ps_span fallback = {0};
        if (cli_takes(command, option->name, &fallback))
            print_option(option, fallback);
    }
    print_option(&(struct ps_option){"help", .help = "print this", .letter = 'h'},
                 (struct ps_span){0});
    print_option(&(struct ps_option){"version", .help = "print the release"}, (struct ps_span){0});
    if (command->takes_job)
        printf("\nJob options:\n");
    for (const struct ps_option *option = ps_job_option_table; command->takes_job && option->name;
         option++)
        print_option(option, (struct ps_span){0});
    printf("\nExample:\n  %s\n\nSee %s(1).\n", command->example, tool);
}

void cli_print_verbs(const char *tool, const struct cli_command *commands)
{
    printf("Usage: %s COMMAND [OPTION...] [ARGUMENT...]\n\n", tool);
    size_t width = 8;
    for (const struct cli_command *command = commands; command->run; command++)
        width = PS_MAX(width, strlen(command->verb));
    for (const struct cli_command *command = commands; command->run; command++)
        printf("  %-*s %s\n", (int)width, command->verb, command->summary);
    printf("\nExample:\n  %s\n\nSee `%s COMMAND --help` and %s(1).\n", commands->example, tool,
           tool);
}
