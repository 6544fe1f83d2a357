/* Memory for keys, which core dumps leave out. */
#pragma once

#include "base/error.h"

/* Zeroed, and on pages of its own. */
PS_MUST_CHECK void *ps_secret_new(size_t size, struct ps_error *err);
void ps_secret_free(void *secret, size_t size);

/* Wipes what the calls just made may have left in registers, and in that much of the stack. */
void ps_secret_erase_traces(size_t stack_size);
