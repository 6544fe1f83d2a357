/* Consecutive rows of a typed table, by column, as a columnar format gives them. A fork of the sink
 * takes a batch a column at a time, with the result of taking its rows one by one. A batch borrows
 * all that it points to. */
#pragma once

#include "import/sink/cell.h"

enum ps_vector_layout {
    PS_VECTOR_ABSENT,
    PS_VECTOR_CONSTANT, /* every row has `cell` */
    PS_VECTOR_NUMBERS,  /* scalars of i64, f32 or f64, in which a missing value is no cell */
    PS_VECTOR_SPANS,    /* of strings, or of tokens that spell integers; an empty one is no cell */
    PS_VECTOR_CELLS,
};

/* The distinct strings of a vector, of which the last is empty. Short strings lie slot_size bytes
 * apart, each slot ending with its size, so that a look-up touches one cache line of few. */
struct ps_vector_dictionary {
    size_t count;
    const uint8_t *slots; /* or NULL, if some string is long */
    size_t slot_size;
    const struct ps_span *spans; /* without slots */
};

static inline struct ps_span ps_vector_dictionary_at(const struct ps_vector_dictionary *dictionary,
                                                     size_t index)
{
    if (!dictionary->slots)
        return dictionary->spans[index];
    const uint8_t *slot = dictionary->slots + index * dictionary->slot_size;
    return (struct ps_span){slot, slot[dictionary->slot_size - 1]};
}

enum { PS_SLOT_SIZE_MAX = 16 }; /* so many bytes can be read from any slot */

/* One column of a batch. PS_TOKEN_PADDING bytes can be read after each of its spans. */
struct ps_cell_vector {
    enum ps_vector_layout layout;
    struct ps_cell cell; /* for numbers and spans, what their cells share */
    const void *items;   /* [row_count]; with a dictionary, u32 indices in the place of spans */
    struct ps_vector_dictionary dictionary; /* or zeros */
    bool are_plain;                         /* the spans are known to pass ps_texts_are_plain */
};

struct ps_cell_batch {
    size_t row_count, vector_count;
    const struct ps_cell_vector *vectors; /* by the column's index */
};

enum { PS_BATCH_ROWS_MAX = 8192 };

static inline struct ps_span ps_cell_vector_span(const struct ps_cell_vector *vector, size_t row)
{
    if (vector->dictionary.count > 0)
        return ps_vector_dictionary_at(&vector->dictionary, ((const uint32_t *)vector->items)[row]);
    return ((const struct ps_span *)vector->items)[row];
}

struct ps_cell ps_cell_vector_at(const struct ps_cell_vector *vector, size_t row);

/* Makes a dictionary of the padded spans in `buffer`, into which it points. If it has slots, those
 * have replaced the spans, and hold their bytes. */
PS_MUST_CHECK int ps_vector_dictionary_make(struct ps_vector_dictionary *dictionary,
                                            struct ps_buffer *buffer, struct ps_error *err);

/* What stands for no cell among spans. */
struct ps_span ps_vector_empty_span(void);

/* Whether each padded text is UTF-8, is a canonical id and cannot be a list. Such a text is its own
 * value in any text field, and teaches a column of texts nothing. */
bool ps_texts_are_plain(const struct ps_span *texts, size_t count);

/* Finds most of the rows that repeat a recent row's cell. Starts zeroed. */
struct ps_vector_repeats {
    struct {
        uint64_t key;
        size_t end; /* 1 + the row, or 0 */
    } recent[256];
};

/* Returns an earlier row that has the same cell, or else `row`, which it then remembers. */
size_t ps_vector_repeats_find(struct ps_vector_repeats *repeats,
                              const struct ps_cell_vector *vector, size_t row);
