/* Parses --table into each embedding table's settings. pskit-job(5) describes the keys.
 *
 * A pair is [NAME.]KEY=VALUE, and later pairs win. Results point into the arena. */
#pragma once

#include "job/job.h"

/* Sets the job's table_configs from its options, layout and step plan, with the defaults filled in.
 */
PS_MUST_CHECK int ps_table_options_read(struct ps_job *job, struct ps_error *err);

/* Whether any of the pairs chooses a table's optimizer, or sets a hyperparameter of one. */
bool ps_table_pairs_set_optimizer(const struct ps_settings *pairs);
bool ps_table_pairs_tune_optimizer(const struct ps_settings *pairs);

/* Adds the --table pairs of a warm start's checkpoint, with lower priority than those of
 * `settings`, which must name the job's optimizer. A table that gets another optimizer does not
 * inherit the hyperparameters of the old one. */
PS_MUST_CHECK int ps_table_options_inherit(struct ps_settings *settings, struct ps_arena *arena,
                                           const struct ps_settings *saved,
                                           const struct ps_layout *layout, struct ps_error *err);
