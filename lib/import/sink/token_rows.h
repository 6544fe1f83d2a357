/* Consecutive rows of a table, as tokens, which a fork of the sink collects so that it can take
 * them a column at a time. Each loop then stays with one type, and its branches are predictable. */
#pragma once

#include "import/sink/columns.h"

enum {
    PS_TOKEN_ROWS_MAX = 256,
    PS_TOKEN_PADDING = 16, /* so many bytes can be read from the start of any token of the rows */
};

struct ps_token_rows {
    size_t width, count, capacity;
    struct ps_column **columns; /* [width] */
    size_t *positions;          /* by a column's index: 1 + its place in a row, or 0 */
    struct ps_span *tokens;     /* [capacity, width] */
    struct ps_arena copies;     /* of tokens that their reader does not keep */
};

/* One column of the rows. */
struct ps_tokens {
    const struct ps_span *first; /* NULL if the table lacks the column */
    size_t stride, count;
};

/* The column may be NULL. */
static inline struct ps_tokens ps_token_rows_column(const struct ps_token_rows *rows,
                                                    const struct ps_column *column)
{
    size_t position = column ? rows->positions[column->index] : 0;
    return (struct ps_tokens){.first = position ? rows->tokens + position - 1 : NULL,
                              .stride = rows->width,
                              .count = rows->count};
}

static inline struct ps_span ps_tokens_at(struct ps_tokens tokens, size_t row)
{
    return tokens.first[row * tokens.stride];
}

enum { PS_TOKEN_OTHER = -1 };

struct ps_token_tally {
    size_t empty_count, other_count;
};

/* Gives each token's value if it is a count of up to eight digits, PS_MISSING_I64 if it is empty,
 * and else PS_TOKEN_OTHER. */
struct ps_token_tally ps_tokens_parse_counts(struct ps_tokens tokens, int64_t *values);

/* Whether each token is empty, or is like a 32-bit hash: 6 to 8 bytes, none below '0', and no
 * bracket in front. Such a token is a canonical id, and no list, boolean or default missing value.
 */
bool ps_tokens_are_hashes(struct ps_tokens tokens);

/* Appends the tokens to `bytes`, and to `ends` the u32 size of `bytes` after each. Returns how many
 * are empty. */
size_t ps_tokens_append(struct ps_tokens tokens, struct ps_buffer *bytes, struct ps_buffer *ends);
