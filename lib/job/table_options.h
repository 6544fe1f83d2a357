/* What --table says of each table. pskit-job(5) describes its keys. */
#pragma once

#include "embedding/table_config.h"
#include "job/options.h"
#include "tensor/layout.h"

/* Gives the rules of each of the layout's tables. */
PS_MUST_CHECK struct ps_row_rules *ps_table_options_read(struct ps_arena *arena,
                                                         const struct ps_job_options *options,
                                                         const struct ps_layout *layout,
                                                         struct ps_error *err);

/* Lays the table options of a warm start's checkpoint under those of the settings, which must name
 * their optimizer. A table that gets another optimizer loses the rate and terms of the old one. */
PS_MUST_CHECK int ps_table_options_inherit(struct ps_settings *settings, struct ps_arena *arena,
                                           const struct ps_settings *saved,
                                           const struct ps_layout *layout, struct ps_error *err);
