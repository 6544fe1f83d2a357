/* Tells a lack of memory from a fault of the input.
 *
 * The libraries that we read with report a failed allocation as damage, or pass over it. But it
 * leaves ENOMEM in errno. */
#pragma once

#include "base/error.h"

#include <errno.h>

/* Call it just after a failure. If memory ran out, the error then says so. */
static inline bool ps_shortage_is_cause(struct ps_error *err)
{
    if (errno != ENOMEM)
        return false;
    ps_error_set(err, PS_ERROR_FAILED, "out of memory");
    return true;
}

/* For a question whose answer is void if memory ran out meanwhile. It is asked once more, as malloc
 * may also leave ENOMEM when it has succeeded in another way:
 *
 *     for (int tries = 0; ps_shortage_asks(&tries);)
 *         answer = ask();
 *     if (ps_shortage_is_cause(err))
 *         return -1; */
static inline bool ps_shortage_asks(int *tries)
{
    if (*tries > 0 && (errno != ENOMEM || *tries == 2))
        return false;
    ++*tries;
    errno = 0;
    return true;
}
