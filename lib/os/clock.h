/* The system's clocks, in milliseconds. State machines never call these: they take the time as an
 * argument. */
#pragma once

#include <time.h>

/* Monotonic, from an arbitrary start. */
double ps_clock_ms(void);

/* Unix time. */
double ps_clock_wall_ms(void);

/* The timeout with which poll() waits until a ps_clock_ms deadline, which may be INFINITY. */
int ps_clock_timeout(double deadline_ms);

/* A deadline on CLOCK_MONOTONIC, as pthread_cond_clockwait takes it. */
struct timespec ps_clock_deadline_after(double duration_ms);
