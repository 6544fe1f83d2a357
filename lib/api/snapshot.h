/* What a predictor needs of ps_snapshot. */
#pragma once

#include "checkpoint/manifest.h"
#include "executor/executor.h"

/* It stays until ps_snapshot_close has been called once more. */
void ps_snapshot_hold(struct ps_snapshot *snapshot);

const struct ps_manifest *ps_snapshot_manifest(const struct ps_snapshot *snapshot);
const float *ps_snapshot_block(const struct ps_snapshot *snapshot);
struct ps_row_source ps_snapshot_rows(struct ps_snapshot *snapshot);
