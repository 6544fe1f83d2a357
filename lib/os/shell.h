/* A user's command, run by /bin/sh. */
#pragma once

#include "base/bytes.h"
#include "os/session_reaper.h"

/* It does not wait. The command reads `input`, writes to our standard error, has no other
 * descriptor of ours, and leads a session of its own, which the started reaper ends with us. */
PS_MUST_CHECK pid_t ps_shell_start(const struct ps_reaper *reaper, const char *command,
                                   struct ps_span input, struct ps_error *err);
