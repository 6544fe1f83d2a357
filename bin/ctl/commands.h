/* The commands of ps-ctl. */
#pragma once

#include "../cli/cli.h"

/* ctl_job.c */
int ctl_status(struct cli *cli);
int ctl_checkpoint(struct cli *cli);
int ctl_stop(struct cli *cli);

/* ctl_report.c */
int ctl_report(struct cli *cli);

/* ctl_status.c: for people. It prints no more than about line_count lines, unless that is 0. */
void ctl_print_status(json_t *status, size_t line_count);
