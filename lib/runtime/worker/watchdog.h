/* Ends a worker process whose computation does not return.
 *
 * A thread that is stuck in a driver or on a dead mount can be neither cancelled nor joined, so
 * only a new process helps. The watchdog has a thread of its own, and any thread may call it. Time
 * that the whole process spends suspended does not count. */
#pragma once

#include "proto/port.h"

/* Called on the watchdog's thread. It must end the process, without exit handlers. */
typedef void ps_quitter(void *context, const struct ps_ending *ending);

struct ps_watchdog;

/* Block the process's signals first. */
PS_MUST_CHECK struct ps_watchdog *ps_watchdog_new(ps_quitter *quit, void *context,
                                                  struct ps_error *err);
void ps_watchdog_free(struct ps_watchdog *watchdog);

/* A batch begins. The next call, or ps_watchdog_disarm, is due within task_timeout_ms. */
void ps_watchdog_arm(struct ps_watchdog *watchdog, double task_timeout_ms);
void ps_watchdog_disarm(struct ps_watchdog *watchdog);

/* Whether a batch has begun since the last call. */
bool ps_watchdog_take_progress(struct ps_watchdog *watchdog);

/* The worker has ended. Unless the watchdog is freed within seconds, it quits with that ending. */
void ps_watchdog_expect_exit(struct ps_watchdog *watchdog, const struct ps_ending *ending);
