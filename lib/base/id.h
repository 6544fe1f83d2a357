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

/* A quick test, which every text passes that is not canonical: it has a byte below the digits, as a
 * point or a sign is, or it may be a boolean. Hashed ids fail it with no branch on their bytes. */
static inline bool ps_id_may_vary(struct ps_span text)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t low_bits = 0, word;
    if (text.size < sizeof word) {
        for (size_t i = 0; i < text.size; i++)
            low_bits |= text.data[i] < '0';
        return low_bits || (text.size >= 4 && (text.data[text.size - 1] | 0x20) == 'e');
    }
    for (size_t at = 0; at < text.size; at += sizeof word) {
        memcpy(&word, text.data + PS_MIN(at, text.size - sizeof word), sizeof word);
        low_bits |= (word - '0' * ones) & ~word & ones << 7;
    }
    return low_bits;
}

/* An integer loses a fraction of zeros, and the sign of -0. An integer up to 2^53 also loses an
 * exponent, if a point or a plus shows that it is no hexadecimal hash. True, TRUE, False and FALSE
 * get lower case. All other texts, 007 and +5 among them, are canonical as they are. */
struct ps_span ps_id_canonical(struct ps_span text, struct ps_id_room *room);

static inline bool ps_id_is_canonical(struct ps_span text)
{
    if (!ps_id_may_vary(text))
        return true;
    struct ps_id_room room;
    struct ps_span canonical = ps_id_canonical(text, &room);
    return canonical.size == text.size && memcmp(canonical.data, text.data, text.size) == 0;
}

/* Whether a canonical text spells an integer that i64 holds, other than the lowest. */
bool ps_id_to_integer(struct ps_span text, int64_t *integer);

bool ps_id_to_boolean(struct ps_span text, bool *boolean);
