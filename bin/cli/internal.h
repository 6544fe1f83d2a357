/* What the files of bin/cli call in each other. Tools need only cli.h. */
#pragma once

#include "cli.h"

/* shared_options.c: sets the shared defaults, and builds cli->table for cli->command. */
PS_MUST_CHECK int cli_build_table(struct cli *cli);

/* help.c */
void cli_print_help(const struct cli *cli);
void cli_print_verbs(const char *tool, const struct cli_command *const *commands);

/* suggest_option.c: always fails, and names the option that was probably meant. */
int cli_refuse_option(struct cli *cli, const char *word);

/* overwrite_check.c: checks standard output, and each file that an option names as an output. */
PS_MUST_CHECK int cli_check_outputs(struct cli *cli);

/* log.c */
struct ps_log cli_log(struct cli *cli);
/* Prints cli->err, and returns its exit status. */
int cli_report_error(struct cli *cli);

extern const struct ps_option cli_shared_options[];
