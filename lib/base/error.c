#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PS_PRINTF(2, 0) static void append(struct ps_error *err, const char *format, va_list arguments)
{
    size_t used = strlen(err->text);
    vsnprintf(err->text + used, sizeof err->text - used, format, arguments);
}

void ps_error_set(struct ps_error *err, enum ps_error_kind kind, const char *format, ...)
{
    struct ps_error result = {.kind = kind};
    va_list arguments;
    va_start(arguments, format);
    append(&result, format, arguments);
    va_end(arguments);
    *err = result;
}

void ps_error_set_errno(struct ps_error *err, const char *format, ...)
{
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    *err = (struct ps_error){.kind = PS_ERROR_FAILED};
    va_list arguments;
    va_start(arguments, format);
    append(err, format, arguments);
    va_end(arguments);
    ps_error_append(err, ": %s", cause);
}

void ps_error_prefix(struct ps_error *err, const char *format, ...)
{
    struct ps_error result = {.kind = err->kind};
    va_list arguments;
    va_start(arguments, format);
    append(&result, format, arguments);
    va_end(arguments);
    ps_error_append(&result, ": %s", err->text);
    *err = result;
}

void ps_error_append(struct ps_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(err, format, arguments);
    va_end(arguments);
}

void ps_error_set_timeout(struct ps_error *err, double wait_ms, const char *format, ...)
{
    struct ps_error result;
    ps_error_set(&result, PS_ERROR_TIMEOUT, "gave up after %g s (--wait): ", wait_ms / 1e3);
    va_list arguments;
    va_start(arguments, format);
    append(&result, format, arguments);
    va_end(arguments);
    *err = result;
}

int ps_exit_status(const struct ps_error *err)
{
    if (err && (ps_error_is_worker_fault(err) || err->kind == PS_ERROR_TIMEOUT))
        return PS_EXIT_UNAVAILABLE;
    return err && err->kind == PS_ERROR_USAGE ? 2 : 1;
}
