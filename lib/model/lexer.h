/* The lexer of the model language. Tokens and their texts live in the caller's arena. */
#pragma once

#include "base/memory.h"

enum ps_token_kind {
    PS_TOKEN_END,
    PS_TOKEN_LINE_END, /* none within brackets, nor before a line that starts with | */
    PS_TOKEN_WORD,
    PS_TOKEN_NUMBER,
    PS_TOKEN_STRING,
    PS_TOKEN_OPERATOR,
    PS_TOKEN_DEFAULT, /* a `default` line; the text is the rest of it */
};

struct ps_token {
    enum ps_token_kind kind;
    const char *text;
    double number;
    size_t line;
};

/* Each line ends with PS_TOKEN_LINE_END, and the array with PS_TOKEN_END. On failure *line is the
 * line of the error. */
PS_MUST_CHECK const struct ps_token *ps_tokenize(struct ps_arena *arena, const char *text,
                                                 size_t *line, struct ps_error *err);

/* Whether the token is that word or operator. */
bool ps_token_is(const struct ps_token *token, const char *text);
