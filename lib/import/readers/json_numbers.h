/* The numbers that writers put into JSON, and that jansson would refuse or round: Python's NaN and
 * Infinity, integers beyond i64, and long integers that end in .0. */
#pragma once

#include "base/bytes.h"

/* Where a text has such numbers, points it to a copy in `room` that jansson reads exactly. NaN
 * becomes null, and a number that no JSON type holds becomes a string behind a NUL. Returns whether
 * there is such a string. A text with a NUL of its own stays as it is, for jansson to refuse. */
bool ps_json_numbers_protect(struct ps_span *text, struct ps_buffer *room);

/* Whether a parsed string is such a number, which it then becomes. */
bool ps_json_numbers_unwrap(struct ps_span *string);
