/* Time, in milliseconds. */
#pragma once

#include <time.h>

/* Monotonic, from an arbitrary start. */
double ps_clock_ms(void);

/* Since 1970. */
double ps_clock_wall_ms(void);

/* What poll() takes to wait until a moment of ps_clock_ms, which may be INFINITY. */
int ps_clock_timeout(double deadline_ms);

/* A deadline on CLOCK_MONOTONIC, as pthread_cond_clockwait takes it. */
struct timespec ps_clock_moment_in(double duration_ms);
