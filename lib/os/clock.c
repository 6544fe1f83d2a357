#include "os/clock.h"

#include <math.h>
#include <time.h>

static double read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

double ps_clock_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

double ps_clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int ps_clock_timeout(double deadline_ms)
{
    return (int)fmin(fmax(ceil(deadline_ms - ps_clock_ms()), 0), 1e9);
}
