/* Starts child processes that the kernel kills when their parent dies. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* `arguments` starts with the program's path and ends with NULL. The child inherits the standard
 * streams and `descriptors`, a list that ends with -1. The child ignores SIGINT and SIGHUP, so that
 * a terminal's signals reach it only through its parent. `streams`, unless it is NULL, replaces the
 * standard input and output. Call this from the main thread. */
PS_MUST_CHECK pid_t ps_process_start(const char *const *arguments, const int *streams,
                                     const int *descriptors, struct ps_error *err);

/* Sends a signal to a child, and resumes the child if it is stopped. */
void ps_process_signal(pid_t child, int signal_number);
