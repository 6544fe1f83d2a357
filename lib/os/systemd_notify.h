/* systemd's readiness, watchdog and status notifications, sent to $NOTIFY_SOCKET as sd_notify(3)
 * describes. The protocol is one datagram of text, so libsystemd is not linked for it.
 *
 * The notifier's own thread sends them, but only on evidence of progress. It feeds the watchdog
 * while every watched event loop iterates, and extends the start or stop timeout while the
 * *monitored thread* uses CPU time. Every function accepts a NULL notifier, and then does
 * nothing. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>

struct ps_notifier;

/* *notifier is NULL if no service manager listens. The caller becomes the monitored thread. The
 * call may precede ps_signals_open, as the notifier's thread blocks all signals. */
PS_MUST_CHECK int ps_notifier_open(struct ps_notifier **notifier, struct ps_error *err);

/* Sends STOPPING=1, and frees the notifier. */
void ps_notifier_close(struct ps_notifier *notifier);

/* Watches a counter that an event loop increments in each iteration. There may be four, and they
 * must outlive the notifier. */
void ps_notifier_watch(struct ps_notifier *notifier, const atomic_uint *iteration_count);

/* Sends READY=1, and stops monitoring a thread. */
void ps_notifier_send_ready(struct ps_notifier *notifier);

/* Sends STOPPING=1, and monitors `thread`, which may be NULL. */
void ps_notifier_send_stopping(struct ps_notifier *notifier, const pthread_t *thread);

/* Any thread may call it, and often: only the latest text is sent, once a second. */
PS_PRINTF(2, 3) void ps_notifier_set_status(struct ps_notifier *notifier, const char *format, ...);

/* A copy of `environ` without the notification variables, which are meant for this process alone.
 * Release it with free(). */
PS_MUST_CHECK char **ps_child_environment(struct ps_error *err);
