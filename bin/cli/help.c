/* --help, generated from the option tables. The bash completion parses this layout. */
#include "internal.h"

#include "job/options.h"

enum { HELP_COLUMN = 28 };

static void print_options(const struct ps_option *table)
{
    for (const struct ps_option *option = table; option->name; option++) {
        int width = option->letter ? printf("  -%c, --%s", option->letter, option->name)
                                   : printf("  --%s", option->name);
        if (option->argument)
            width += printf(" %s", option->argument);
        if (width >= HELP_COLUMN) {
            printf("\n");
            width = 0;
        }
        printf("%*s%s", HELP_COLUMN - width, "", option->help);
        if (option->initial && option->kind != PS_OPTION_FLAG)
            printf(" (default: %s)", option->initial);
        printf("\n");
    }
}

void cli_print_help(const struct cli *cli)
{
    const struct cli_command *command = cli->command;
    printf("Usage: %s%s%s [OPTION...]%s%s\n%s\n\n", cli->tool, command->verb ? " " : "",
           command->verb ? command->verb : "", command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    print_options(cli->table);
    print_options((const struct ps_option[]){{"help", .help = "print this help", .letter = 'h'},
                                             {"version", .help = "print pskit's version"},
                                             {0}});
    if (command->takes_job) {
        printf("\nJob options:\n");
        print_options(ps_job_option_table);
    }
    printf("\nExample:\n  %s\n\nSee %s(1).\n", command->example, cli->tool);
}

void cli_print_verbs(const char *tool, const struct cli_command *const *commands)
{
    printf("Usage: %s COMMAND [OPTION...] [ARGUMENT...]\n\n", tool);
    const char *example = commands[0]->example;
    size_t width = 8;
    for (size_t i = 0; commands[i]; i++)
        width = PS_MAX(width, strlen(commands[i]->verb));
    for (size_t i = 0; commands[i]; i++)
        printf("  %-*s %s\n", (int)width, commands[i]->verb, commands[i]->summary);
    printf("\nExample:\n  %s\n\nSee `%s COMMAND --help` and %s(1).\n", example, tool, tool);
}
