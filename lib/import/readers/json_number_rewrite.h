/* Rewrites the numbers in JSON that jansson would refuse or round: Python's NaN and Infinity,
 * integers beyond i64, and long integers that end in .0. */
#pragma once

#include "base/bytes.h"

/* Where a text has such numbers, points *text to a copy in `buffer` that jansson reads exactly. NaN
 * becomes null, and a number that no JSON type holds becomes a string that starts with NUL. Returns
 * whether there is such a string. A text with a NUL of its own is left for jansson to refuse. */
bool ps_json_numbers_protect(struct ps_span *text, struct ps_buffer *buffer);

/* If a parsed string is such a number, removes the NUL and returns true. */
bool ps_json_numbers_unwrap(struct ps_span *string);
