/* The subcommands of ps-shard that have files of their own. */
#pragma once

#include "../cli/cli.h"

extern const struct cli_command shard_import, shard_info, shard_cat, shard_split, shard_shuffle,
    shard_dump;

/* That of --threads, or else the number of cores. */
size_t shard_thread_count(const struct cli *cli);

/* Close the reader even after a failure. */
int shard_read_to_end(struct ps_shard_reader *reader, const char *path, struct ps_error *err);

struct shard_number_text {
    char text[32];
};

/* record_json.c: an element as JSON. A float has the fewest digits that read back as itself. */
struct shard_number_text shard_number_text(enum ps_dtype dtype, const uint8_t *values,
                                           size_t index);

/* record_json.c: prints a record as one line of JSON. A value that is missing or not finite is
 * null, and bytes are in base64. */
void shard_print_record(const struct ps_schema *schema, const struct ps_span *values);
