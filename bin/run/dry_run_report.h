/* ps-run --dry-run. */
#pragma once

#include "../cli/cli.h"

#include "launch/deployment.h"

/* The key has been chosen. */
int cli_dry_run(struct cli *cli, const struct ps_local_config *config);
