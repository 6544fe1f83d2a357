/* The report of ps-run --dry-run: shapes, the job's length and memory, as text or as JSON. */
#pragma once

#include "../cli/cli.h"
#include "launch/deployment.h"

/* The deployment has been read, and the key has been chosen. */
int dry_run_report(struct cli *cli, const struct ps_deployment *deployment);
