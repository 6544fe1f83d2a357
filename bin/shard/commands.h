/* The subcommands of ps-shard that have files of their own. */
#pragma once

#include "../cli/cli.h"

extern const struct cli_command shard_import, shard_cat, shard_split, shard_shuffle, shard_dump;

/* record_json.c: prints a record as one line of JSON. A value that is missing or not finite is
 * null, and bytes are in base64. */
void shard_print_record(const struct ps_schema *schema, const struct ps_span *values);
