/* The remote end of `ps-run --hosts`, which ssh runs as `ps-run --deputy`. The agent starts and
 * signals roles as ssh_protocol.h's frames on standard input tell it to. When the input ends or the
 * heartbeats stop, the agent kills its roles, so a lost connection leaves no process behind. */
#pragma once

#include "base/error.h"
#include "base/log.h"

PS_MUST_CHECK int ps_ssh_agent_run(const struct ps_log *log, struct ps_error *err);
