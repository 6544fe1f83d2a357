/* Makes the paths in a job's options absolute, because schedulers, systemd and resumed searches
 * start the job in another working folder.
 *
 * `folder` is the absolute folder that relative paths start from, or NULL for the working folder.
 * Results are borrowed from the arguments or live in the arena. */
#pragma once

#include "base/option.h"

/* Whether the job option names a data set or a warm start's checkpoint. */
bool ps_job_option_is_input(const char *key);

/* Leaves `-` and URLs unchanged. */
PS_MUST_CHECK const char *ps_absolute_path(const char *path, const char *folder,
                                           struct ps_arena *arena, struct ps_error *err);

/* Rewrites the settings in place. A model that the search path finds by name keeps the name. */
PS_MUST_CHECK int ps_absolute_job_paths(struct ps_settings *job, const char *folder,
                                        struct ps_arena *arena, struct ps_error *err);
