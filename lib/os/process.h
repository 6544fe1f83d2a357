/* Starts child processes that the kernel kills when their parent dies. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* `arguments` starts with the program's path and ends with NULL. The child inherits the standard
 * streams and `descriptors`, a list that ends with -1. The child ignores SIGINT and SIGHUP, so that
 * a terminal's signals reach it only through its parent. Call this from the main thread. */
PS_MUST_CHECK pid_t ps_process_start(const char *const *arguments, const int *descriptors,
                                     struct ps_error *err);

/* The same, with streams[0] and streams[1] as the child's standard input and output. */
PS_MUST_CHECK pid_t ps_process_start_with(const char *const *arguments, const int *streams,
                                          const int *descriptors, struct ps_error *err);

/* Sends a signal to a child, and resumes the child if it is stopped. */
void ps_process_signal(pid_t child, int signal_number);
