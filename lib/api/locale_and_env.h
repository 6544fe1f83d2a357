/* Keeps libps independent of the locale of the program that loads it, and leaves that program's
 * environment variables alone. Our own tools can take both for granted. Any thread may call these.
 */
#pragma once

#include "backend/backend.h"

#include <locale.h>

/* Gives this thread the C locale, in which models and options write their numbers. Pass the result
 * to ps_c_locale_leave. */
locale_t ps_c_locale_enter(void);
void ps_c_locale_leave(locale_t before);

/* ps_backend_find, leaving the environment as it was. */
PS_MUST_CHECK const struct ps_backend *ps_backend_find_keeping_env(const char *device,
                                                                   struct ps_error *err);
