/* A job's paths made absolute, for a process that starts in another folder.
 *
 * `folder` is where relative paths start: an absolute one, or NULL for the working folder. */
#pragma once

#include "base/option.h"

/* Whether that job option names data or first weights. */
bool ps_job_option_is_input(const char *key);

/* `-` and a URL stay as they are. */
PS_MUST_CHECK const char *ps_absolute_path(const char *path, const char *folder,
                                           struct ps_arena *arena, struct ps_error *err);

/* A model that is found by its name keeps that. */
PS_MUST_CHECK int ps_absolute_job_paths(struct ps_settings *job, const char *folder,
                                        struct ps_arena *arena, struct ps_error *err);
