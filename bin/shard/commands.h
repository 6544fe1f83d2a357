/* The commands of ps-shard that pass on the records of shards. */
#pragma once

#include "../cli/cli.h"

int cli_cat(struct cli *cli);
int cli_dump(struct cli *cli);
int cli_shuffle(struct cli *cli);
int cli_split(struct cli *cli);
