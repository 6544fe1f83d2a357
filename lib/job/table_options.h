/* Parses --table into each embedding table's settings. pskit-job(5) describes the keys.
 *
 * A pair is [NAME.]KEY=VALUE, and later pairs win. Results point into the arena. */
#pragma once

#include "embedding/table_config.h"
#include "job/options.h"
#include "tensor/param_layout.h"

/* Returns the settings of each of the layout's tables, with the defaults filled in. */
PS_MUST_CHECK struct ps_table_config *ps_table_options_read(struct ps_arena *arena,
                                                            const struct ps_job_options *options,
                                                            const struct ps_layout *layout,
                                                            struct ps_error *err);

/* Adds the --table pairs of a warm start's checkpoint, with lower priority than those of
 * `settings`, which must name the job's optimizer. A table that gets another optimizer does not
 * inherit the hyperparameters of the old one. */
PS_MUST_CHECK int ps_table_options_inherit(struct ps_settings *settings, struct ps_arena *arena,
                                           const struct ps_settings *saved,
                                           const struct ps_layout *layout, struct ps_error *err);
