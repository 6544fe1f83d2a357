/* Runs a user's hook command with /bin/sh, isolated from this process. */
#pragma once

#include "base/bytes.h"
#include "os/session_reaper.h"

/* Starts the command and returns its pid without waiting. The command reads `input`, writes to our
 * standard error, and has no other descriptor of ours. It leads its own session, which the reaper,
 * already started, kills when this process ends. */
PS_MUST_CHECK pid_t ps_shell_start(const struct ps_reaper *reaper, const char *command,
                                   struct ps_span input, struct ps_error *err);
