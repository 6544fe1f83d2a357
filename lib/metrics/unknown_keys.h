/* Out-of-vocabulary counts: for each field that a model embeds, how many of its values had no row
 * in the embedding table. The counts merge exactly, in any order. */
#pragma once

#include "base/bytes.h"

/* Starts zeroed, and owns the names. */
struct ps_unknown_keys {
    struct ps_field_keys *fields;
    size_t field_count, field_capacity;
};

/* Adds to the counts at that position, which is at most field_count. Fails if another field is
 * there. */
PS_MUST_CHECK int ps_unknown_keys_add(struct ps_unknown_keys *keys, size_t position,
                                      struct ps_field_keys counts, struct ps_error *err);
PS_MUST_CHECK int ps_unknown_keys_merge(struct ps_unknown_keys *keys,
                                        const struct ps_unknown_keys *other, struct ps_error *err);

/* Frees the names, and zeroes the struct. */
void ps_unknown_keys_clear(struct ps_unknown_keys *keys);

/* Zeroes the counts and keeps the fields, so that counting the same ones again allocates nothing.
 */
void ps_unknown_keys_reset(struct ps_unknown_keys *keys);

/* 0 for a field without values, such as a list that is always empty. */
double ps_unknown_keys_fraction(const struct ps_field_keys *field);

struct ps_unknown_keys_text {
    char text[768];
};

/* A one-line summary, such as "unknown keys: user 12.5%, tags 0.03%", or "" if there is no field.
 * It omits fields with no unknown key and, if space runs out, the fields with the smallest
 * fractions. */
struct ps_unknown_keys_text ps_unknown_keys_to_text(const struct ps_unknown_keys *keys);

void ps_unknown_keys_put(struct ps_buffer *buffer, const struct ps_unknown_keys *keys);

/* Reads into a zeroed struct, which must be cleared even if the cursor fails. */
void ps_unknown_keys_get(struct ps_cursor *cursor, struct ps_unknown_keys *keys);
