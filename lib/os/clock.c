#include "os/clock.h"

#include <math.h>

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

struct timespec ps_clock_deadline_after(double duration_ms)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long ns = now.tv_nsec + (long)(fmin(duration_ms, 1e12) * 1e6);
    return (struct timespec){now.tv_sec + ns / 1000000000, ns % 1000000000};
}
