/* Checks on what callers of the public API pass. Each failure is PS_ERROR_USAGE. */
#pragma once

#include "base/error.h"

/* Callers may pass no error, and the library needs one. This is the first line of a public
 * function, unless only PS_IS_NULL and ps_check_index, which take NULL, can fail it. */
#define PS_ERROR_OR_SPARE(err) ((err) ? (err) : &(struct ps_error){PS_ERROR_FAILED})

/* Whether an argument is NULL; if so, the error names it and the function. */
#define PS_IS_NULL(argument, err)                                                                  \
    (!(argument) &&                                                                                \
     (ps_error_set(PS_ERROR_OR_SPARE(err), PS_ERROR_USAGE, "%s: %s is NULL", __func__, #argument), \
      true))

/* Fails unless `number` is below count. The message calls the thing `noun`, such as "field". */
PS_MUST_CHECK int ps_check_index(const char *noun, int number, size_t count, struct ps_error *err);

/* Fails if one call may not take so many records. */
PS_MUST_CHECK int ps_check_record_count(size_t record_count, struct ps_error *err);
