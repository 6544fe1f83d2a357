/* Signals as input to an event loop. */
#pragma once

#include "base/error.h"

/* Blocks SIGTERM, SIGINT, SIGHUP, SIGUSR1 and SIGCHLD, and returns a descriptor that is readable
 * while one is pending. SIGINT and SIGHUP stay ignored if they were, as under nohup. Call it
 * before any thread starts. */
PS_MUST_CHECK int ps_signals_open(struct ps_error *err);

/* Blocks SIGUSR1 alone, so that one that comes early waits for ps_signals_open. */
void ps_signals_defer_requests(void);

/* The next pending signal, or 0. */
int ps_signals_next(int descriptor);

bool ps_signal_means_stop(int signal_number);
