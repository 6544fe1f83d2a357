/* The commands of ps-ckpt, by file. */
#pragma once

#include "../cli/cli.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/run_folder.h"

/* ps-ckpt.c */

/* Opens a checkpoint for `use`. The name may be NULL, with the error set. */
int ckpt_with(struct cli *cli, const char *name,
              int (*use)(struct cli *cli, struct ps_checkpoint *checkpoint));
/* Opens --output for `write`, and publishes it if that succeeds. */
int ckpt_write(struct cli *cli, int (*write)(struct cli *, const struct ps_file *, void *),
               void *context);
/* Makes those checkpoints of a run the operands. */
int ckpt_take_versions(struct cli *cli, const char *run, struct ps_versions versions);
/* Opens each operand. Whether it fails or not, they must be closed. */
int ckpt_open_all(struct cli *cli, struct ps_checkpoint **checkpoints);
void ckpt_close_all(struct cli *cli, struct ps_checkpoint **checkpoints);
/* What --json gives of any checkpoint. */
json_t *ckpt_describe(const struct ps_checkpoint *checkpoint);

/* ckpt_run.c */
int ckpt_list(struct cli *cli);
int ckpt_prune(struct cli *cli);

/* ckpt_info.c */
int ckpt_info(struct cli *cli);
int ckpt_verify(struct cli *cli);
int ckpt_hash(struct cli *cli);

/* ckpt_history.c: the run's events up to the checkpoint, added to the array or else printed */
int ckpt_history(struct cli *cli, const struct ps_checkpoint *checkpoint, json_t *array);

/* ckpt_dump.c */
int ckpt_dump(struct cli *cli);

/* ckpt_diff.c */
int ckpt_diff(struct cli *cli);

/* ckpt_stream.c */
int ckpt_cat(struct cli *cli);
int ckpt_pull(struct cli *cli);
int ckpt_average(struct cli *cli);

/* ckpt_exchange.c */
int ckpt_export(struct cli *cli);
int ckpt_import(struct cli *cli);
