/* Logging through callbacks, so that the library itself prints nothing.
 *
 * Any thread may call `line`. Only the thread that runs a role calls `progress`, whose total is 0
 * while it is unknown. */
#pragma once

#include "base/compiler.h"

enum ps_log_level { PS_LOG_NOTE, PS_LOG_WARNING };

struct ps_log {
    void *context;
    void (*line)(void *context, enum ps_log_level level, const char *text);
    void (*progress)(void *context, uint64_t done, uint64_t total, double records_per_second,
                     const char *detail);
};

PS_PRINTF(3, 4)
void ps_log_printf(const struct ps_log *log, enum ps_log_level level, const char *format, ...);

/* A log that discards every line, and has no progress callback. */
extern const struct ps_log ps_log_null;
