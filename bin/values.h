/* ps-ckpt dump: the values of a tensor or a table, as JSON Lines. */
#pragma once

#include "cli.h"
#include "format/checkpoint.h"

PS_MUST_CHECK int values_print(struct cli *cli, struct ps_checkpoint *checkpoint, const char *name);
