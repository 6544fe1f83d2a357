/* The far end of `ps-run --hosts`, which starts and signals roles as it is told on standard input.
 * When that ends or falls silent, it kills them. None outlives it. */
#pragma once

#include "base/error.h"
#include "base/log.h"

PS_MUST_CHECK int ps_ssh_agent_run(const struct ps_log *log, struct ps_error *err);
