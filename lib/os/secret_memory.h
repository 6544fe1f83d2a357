/* Memory for cryptographic keys, which is excluded from core dumps and wiped when it is freed. */
#pragma once

#include "base/error.h"

/* Zeroed, and on pages of its own. */
PS_MUST_CHECK void *ps_secret_new(size_t size, struct ps_error *err);
void ps_secret_free(void *secret, size_t size);

/* Wipes the key material that recent calls may have left in vector registers, and in the next
 * stack_size bytes of the stack. */
void ps_secret_erase_traces(size_t stack_size);
