/* The subcommands of ps-ckpt, and the helpers in ps-ckpt.c that they share. */
#pragma once

#include "../cli/cli.h"
#include "checkpoint/run_folder.h"

extern const struct cli_command ckpt_ls, ckpt_info, ckpt_verify, ckpt_hash, ckpt_dump, ckpt_diff,
    ckpt_cat, ckpt_pull, ckpt_strip, ckpt_average, ckpt_prune, ckpt_export, ckpt_import,
    ckpt_embeddings;

/* cli_with_checkpoint for all operands at once. There are at most PS_AVERAGED_MAX. */
int ckpt_with_all(struct cli *cli, int (*use)(struct cli *cli, struct ps_checkpoint **checkpoints));

/* Replaces the operands by the paths of these checkpoints of a run. */
int ckpt_select(struct cli *cli, const char *run, struct ps_versions versions);

/* The JSON keys that ls, info and verify share. */
json_t *ckpt_describe(const struct ps_checkpoint *checkpoint);

/* history.c: appends the run's events up to the checkpoint to the array, or prints them if the
 * array is NULL. */
int ckpt_history(struct cli *cli, const struct ps_checkpoint *checkpoint, json_t *array);
