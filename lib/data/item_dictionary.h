/* Dictionary encoding of a column, where it pays. It belongs to one thread. */
#pragma once

#include "data/column.h"
#include "data/distinct_keys.h"

/* Scratch space. Starts zeroed. */
struct ps_item_dictionary {
    struct ps_distinct_keys distinct;
    struct ps_buffer fingerprints, firsts;
    struct ps_item_column column;
};

/* Takes a column without a dictionary. Returns that column, or an equal one with a dictionary whose
 * entries are in the order of first occurrence, or NULL on failure. The result borrows from both
 * arguments until the next call. */
PS_MUST_CHECK const struct ps_item_column *
ps_item_dictionary_encode(struct ps_item_dictionary *dictionary, const struct ps_field *field,
                          const struct ps_item_column *column, struct ps_error *err);

void ps_item_dictionary_free(struct ps_item_dictionary *dictionary);
