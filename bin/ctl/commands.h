/* The subcommands of ps-ctl. */
#pragma once

#include "../cli/cli.h"

extern const struct cli_command ctl_status, ctl_checkpoint, ctl_stop, ctl_report;

/* status_text.c: prints a status object for people, in about line_count lines at most. 0 is no
 * limit. */
void ctl_print_status(json_t *status, size_t line_count);
