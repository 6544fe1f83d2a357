/* A helper process that kills the registered sessions (setsid(2)) as soon as its parent is gone, so
 * that no hook command outlives its job.
 *
 * PR_SET_PDEATHSIG would reach only a session's leader, and a parent that gets SIGKILL cleans
 * nothing up. The reaper sees the end of a pipe, however the parent ends. A ps_reaper belongs to
 * one thread. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Starts zeroed. */
struct ps_reaper {
    pid_t pid;    /* 0 unless it has been started */
    int registry; /* a pipe that takes session ids, in decimal and one a line */
};

/* The reaper is a fork, so start it before the process has much memory. */
PS_MUST_CHECK int ps_reaper_start(struct ps_reaper *reaper, struct ps_error *err);

/* Waits up to wait_ms for the sessions to end, and kills what is left. Returns whether they all
 * ended by themselves. */
bool ps_reaper_stop(struct ps_reaper *reaper, double wait_ms);
