/* Signals as a readable descriptor (signalfd), so that an event loop handles them like any other
 * input and no signal handler is needed. */
#pragma once

#include "base/error.h"

#include <signal.h>

/* Blocks SIGTERM, SIGINT, SIGHUP, SIGUSR1 and SIGCHLD, and returns a descriptor that is readable
 * while one is pending. SIGINT and SIGHUP stay ignored if they were, as under nohup. Call it
 * before any thread starts. */
PS_MUST_CHECK int ps_signals_open(struct ps_error *err);

/* Blocks SIGUSR1 alone, so that one that comes early waits for ps_signals_open. */
void ps_signals_block_sigusr1(void);

/* Blocks the signals of ps_signals_open, and returns the mask to restore. A thread that a library
 * starts meanwhile inherits the block. Otherwise that thread could receive a signal, which would
 * end the process before ps_signals_next saw it. */
sigset_t ps_signals_block(void);
void ps_signals_restore(const sigset_t *mask);

/* The next pending signal, or 0. */
int ps_signals_next(int descriptor);

bool ps_signal_means_stop(int signal_number);

/* What follows "SIG", such as "KILL". */
const char *ps_signal_abbreviation(int signal_number);
