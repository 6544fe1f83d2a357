#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void ps_log_printf(const struct ps_log *log, enum ps_log_level level, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log->line(log->context, level, text);
}

static void discard_line(void *context, enum ps_log_level level, const char *text)
{
}

const struct ps_log ps_log_null = {.line = discard_line};
