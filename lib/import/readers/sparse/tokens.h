/* Splits a line of libsvm or libffm into its tokens. Results borrow the line's bytes. */
#pragma once

#include "import/parse/number.h"

/* Removes and returns the first token. It is empty at the line's end, and at a comment. */
static inline struct ps_span ps_sparse_next_token(struct ps_span *line)
{
    size_t start = 0;
    while (start < line->size && line->data[start] <= ' ')
        start++;
    size_t end = start;
    while (end < line->size && line->data[end] > ' ' && line->data[end] != '#')
        end++;
    struct ps_span token = {line->data + start, end - start};
    *line = ps_string_from(*line, end);
    return token;
}

/* Splits a token at its first colon. Returns false if it has none. */
static inline bool ps_sparse_split_pair(struct ps_span token, struct ps_span *key,
                                        struct ps_span *value)
{
    const uint8_t *colon = memchr(token.data, ':', token.size);
    *key = (struct ps_span){token.data, colon ? (size_t)(colon - token.data) : 0};
    *value = ps_string_from(token, key->size + 1);
    return colon;
}
