/* The canonical spelling of ids that arrive as text, so that one id always gives one key.
 *
 * pandas writes the id 1107 as 1107.0 once its column has a missing value, Spark writes 12345678 as
 * 1.2345678E7, and Python writes true as True. Checkpoints hold embedding rows under the keys of
 * the canonical spellings, so these rules can never change. All functions are pure. */
#pragma once

#include "base/bytes.h"

/* Storage for a canonical spelling that is not a substring of the input. */
struct ps_id_buffer {
    char text[24];
};

/* The bytes of a text of 1 to 8 bytes, from the lowest byte on, and then zeros. The loads overlap,
 * so that there is no loop to mispredict and no read beyond the text. */
static inline uint64_t ps_id_short_word(struct ps_span text)
{
    size_t size = text.size;
    if (size < sizeof(uint32_t))
        return text.data[0] | (uint64_t)text.data[size / 2] << 8 * (size / 2) |
               (uint64_t)text.data[size - 1] << 8 * (size - 1);
    uint32_t first, last;
    memcpy(&first, text.data, sizeof first);
    memcpy(&last, text.data + size - sizeof last, sizeof last);
    return first | (uint64_t)last << 8 * (size - sizeof last);
}

/* The top bit of the word's first byte that is below '0', and perhaps of later bytes. */
static inline uint64_t ps_id_low_bytes(uint64_t word)
{
    return (word - 0x3030303030303030U) & ~word & 0x8080808080808080U;
}

/* A fast filter that is true for every non-canonical text: the text has a byte below '0', such as a
 * point or a sign, or may be a boolean. It rejects hashed ids with no branch on their bytes. */
static inline bool ps_id_may_be_noncanonical(struct ps_span text)
{
    uint64_t low_bits = 0, word;
    if (text.size == 0)
        return false;
    if (text.size <= sizeof word) {
        word = ps_id_short_word(text);
        low_bits = ps_id_low_bytes(word) << 8 * (sizeof word - text.size);
        return low_bits || (text.size - 4 < 2 && (text.data[text.size - 1] | 0x20) == 'e');
    }
    for (size_t at = 0; at < text.size; at += sizeof word) {
        memcpy(&word, text.data + PS_MIN(at, text.size - sizeof word), sizeof word);
        low_bits |= ps_id_low_bytes(word);
    }
    return low_bits;
}

/* The canonical spelling, which points into `text`, `buffer` or a constant. An integer loses a
 * fraction of zeros, and the sign of -0. An integer up to 2^53 also loses an exponent, if a point
 * or a plus shows that it is not a hexadecimal hash. True, TRUE, False and FALSE become lower case.
 * All other texts, 007 and +5 among them, are already canonical. */
struct ps_span ps_id_canonical(struct ps_span text, struct ps_id_buffer *buffer);

static inline bool ps_id_is_canonical(struct ps_span text)
{
    if (!ps_id_may_be_noncanonical(text))
        return true;
    struct ps_id_buffer buffer;
    struct ps_span canonical = ps_id_canonical(text, &buffer);
    return canonical.size == text.size && memcmp(canonical.data, text.data, text.size) == 0;
}

/* Parses a canonical text as an i64. INT64_MIN is refused, as it means a missing value. */
bool ps_id_to_integer(struct ps_span text, int64_t *integer);

bool ps_id_to_boolean(struct ps_span text, bool *boolean);
