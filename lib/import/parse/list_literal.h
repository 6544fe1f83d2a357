/* Parses a list within one cell, as Python, NumPy, JSON or PostgreSQL print it:
 *
 *     ['a', "b's", None]    [[1, 2], [3, 4]]    (1, 2)    {1,2}    set()    ['a' 'b']
 *     [np.int64(1), np.str_('a')]
 *
 * Only lists of numbers nest, in rows of one length. */
#pragma once

#include "import/sink/cell.h"

/* Starts zeroed. Holds the last list that was read. The owner frees the buffer. */
struct ps_list_literal {
    struct ps_cell cell; /* PS_CELL_STRINGS if empty or with a text; else PS_CELL_NUMERALS */
    struct ps_shape shape;
    struct ps_buffer items;
};

/* A cheap filter that every list passes. */
static inline bool ps_list_literal_may_be(struct ps_span text)
{
    if (text.size < 2)
        return false;
    uint8_t first = text.data[0];
    return (first | 0x20) == '{' || first == '(' || /* the first test takes [ too */
           (text.data[text.size - 1] == ')' && first == 's');
}

/* Returns false if the text is not a list, or if list->items has failed. With takes_bare_texts, [a
 * b, c] is a list of two, as Spark prints it; otherwise a text needs quotes, so that [deleted]
 * stays a text. */
bool ps_list_literal_read(struct ps_list_literal *list, struct ps_span text, bool takes_bare_texts);
