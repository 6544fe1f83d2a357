/* Ids that arrive as text.
 *
 * pandas writes the id 1107 as 1107.0 once its column has a gap, Spark writes 12345678 as
 * 1.2345678E7, and Python writes true as True. Each id has one canonical spelling, from which its
 * key is made. Checkpoints hold rows under those keys, so these rules can never change. */
#pragma once

#include "base/bytes.h"

/* Holds a canonical spelling that is not a part of the text. */
struct ps_id_room {
    char text[24];
};

/* An integer loses a fraction of zeros, and the sign of -0. An integer up to 2^53 also loses an
 * exponent, if a point or a plus shows that it is no hexadecimal hash. True, TRUE, False and FALSE
 * get lower case. All other texts, 007 and +5 among them, are canonical as they are. */
struct ps_span ps_id_canonical(struct ps_span text, struct ps_id_room *room);

bool ps_id_is_canonical(struct ps_span text);

/* Whether a canonical text spells an integer that i64 holds, other than the lowest. */
bool ps_id_to_integer(struct ps_span text, int64_t *integer);

bool ps_id_to_boolean(struct ps_span text, bool *boolean);
