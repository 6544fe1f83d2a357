/* Tells an out-of-memory failure from corrupt input.
 *
 * The third-party decoders that we use report a failed allocation as corruption, or ignore it. But
 * malloc leaves ENOMEM in errno. */
#pragma once

#include "base/error.h"

#include <errno.h>

/* Call it straight after a failure. If memory ran out, it says so in the error and returns true. */
static inline bool ps_out_of_memory_is_cause(struct ps_error *err)
{
    if (errno != ENOMEM)
        return false;
    ps_error_set(err, PS_ERROR_FAILED, "out of memory");
    return true;
}

/* A loop condition for a call whose result is invalid if memory ran out. The call is retried once,
 * as malloc may also leave ENOMEM when a fallback has succeeded:
 *
 *     for (int tries = 0; ps_out_of_memory_retry(&tries);)
 *         result = call();
 *     if (ps_out_of_memory_is_cause(err))
 *         return -1; */
static inline bool ps_out_of_memory_retry(int *tries)
{
    if (*tries > 0 && (errno != ENOMEM || *tries == 2))
        return false;
    ++*tries;
    errno = 0;
    return true;
}
