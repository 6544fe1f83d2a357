/* Finds pskit's own tools, shipped models and jobs, and loadable modules. Paths are relative to the
 * running program and to libps, so they work in the build tree and when installed. */
#pragma once

#include "base/option.h"

/* The path of a sibling tool, such as "ps-work". */
PS_MUST_CHECK const char *ps_install_tool_path(struct ps_arena *arena, const char *name,
                                               struct ps_error *err);

/* Resolves a name that the user gave: a file, or NAME.KIND in one of `folders` (each a
 * colon-separated list) or among the shipped files. `kind` is "model" or "job". */
PS_MUST_CHECK const char *ps_install_find_file(struct ps_arena *arena, const char *kind,
                                               const char *name, const struct ps_texts *folders,
                                               struct ps_error *err);

/* Loads a module, which is never unloaded, and returns one of its symbols. */
PS_MUST_CHECK const void *ps_install_load_module(const char *name, const char *symbol,
                                                 struct ps_error *err);

/* Whether the module is installed. */
bool ps_install_has_module(const char *name);
