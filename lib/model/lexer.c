#include "model/lexer.h"

#include "base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

enum { WORD_SIZE_MAX = 255 };

struct lexer {
    struct ps_arena *arena;
    struct ps_error *err;
    const char *at;
    struct ps_token *tokens;
    size_t count, line, depth, open_line;
};

bool ps_token_is(const struct ps_token *token, const char *text)
{
    return (token->kind == PS_TOKEN_WORD || token->kind == PS_TOKEN_OPERATOR) &&
           strcmp(token->text, text) == 0;
}

/* Takes the next size bytes as a token. */
static int emit(struct lexer *s, enum ps_token_kind kind, size_t size)
{
    if (kind == PS_TOKEN_WORD && size > WORD_SIZE_MAX)
        return ps_fail(s->err, "a name or a label has at most %d characters", WORD_SIZE_MAX);
    struct ps_token token = {.kind = kind, .line = s->line};
    token.text = ps_arena_copy(s->arena, s->at, size, s->err);
    if (!token.text)
        return -1;
    s->at += size;
    if (kind == PS_TOKEN_NUMBER && !ps_text_to_double(token.text, &token.number))
        return ps_fail(s->err, "`%s` is not a number", token.text);
    return PS_ARENA_APPEND(s->arena, s->tokens, s->count, token, s->err);
}

static bool is_at_line_start(const struct lexer *s)
{
    return s->count == 0 || s->tokens[s->count - 1].kind == PS_TOKEN_LINE_END;
}

static int end_line(struct lexer *s)
{
    return s->depth > 0 || is_at_line_start(s) ? 0 : emit(s, PS_TOKEN_LINE_END, 0);
}

static int scan_number(struct lexer *s)
{
    size_t size = strspn(s->at, LETTERS DIGITS ".");
    if (strchr("eE", s->at[size - 1]) && (s->at[size] == '-' || s->at[size] == '+'))
        size += 1 + strspn(s->at + size + 1, DIGITS);
    return emit(s, PS_TOKEN_NUMBER, size);
}

static int scan_string(struct lexer *s)
{
    size_t size = strcspn(++s->at, "\"\n");
    if (s->at[size] != '"')
        return ps_fail(s->err, "this string has no closing quote");
    int result = emit(s, PS_TOKEN_STRING, size);
    s->at++;
    return result;
}

static int scan_operator(struct lexer *s)
{
    char symbol = *s->at;
    if (strchr("=!<>", symbol) && s->at[1] == '=')
        return emit(s, PS_TOKEN_OPERATOR, 2);
    if (!strchr("()[],:=|+-*/%<>", symbol)) {
        uint32_t code = (uint8_t)symbol;
        ps_text_code_point(ps_text_span(s->at), &code);
        if (code > ' ' && code < 0x7f)
            return ps_fail(s->err, "unexpected character `%c`", symbol);
        return ps_fail(s->err, "unexpected character U+%04X", code);
    }
    /* A line that starts with a pipe continues the line before. */
    if (symbol == '|' && s->count > 0 && is_at_line_start(s))
        s->count--;
    if ((symbol == '(' || symbol == '[') && s->depth++ == 0)
        s->open_line = s->line;
    if ((symbol == ')' || symbol == ']') && s->depth > 0)
        s->depth--;
    return emit(s, PS_TOKEN_OPERATOR, 1);
}

/* The size of a label such as `layer1.0.conv1`, if the text starts with one and its colon. */
static size_t measure_label(const char *text)
{
    for (size_t size = 0, part; (part = strspn(text + size, LETTERS DIGITS)) > 0; size++) {
        size += part;
        if (text[size] != '.')
            return text[size] == ':' ? size : 0;
    }
    return 0;
}

static int scan(struct lexer *s)
{
    char first = *s->at;
    if (first == ' ' || first == '\t' || first == '#') {
        s->at += first == '#' ? strcspn(s->at, "\n") : 1;
        return 0;
    }
    if (first == '\n') {
        int result = end_line(s);
        s->at++;
        s->line++;
        return result;
    }
    if (first == '"')
        return scan_string(s);
    size_t label_size = measure_label(s->at);
    if (label_size > 0)
        return emit(s, PS_TOKEN_WORD, label_size);
    size_t size = strspn(s->at, LETTERS DIGITS);
    if (is_at_line_start(s) && size == strlen("default") && strncmp(s->at, "default", size) == 0) {
        s->at += size;
        return emit(s, PS_TOKEN_DEFAULT, strcspn(s->at, "\n"));
    }
    if (strchr(LETTERS, first))
        return emit(s, PS_TOKEN_WORD, size);
    return strchr(DIGITS ".", first) ? scan_number(s) : scan_operator(s);
}

const struct ps_token *ps_tokenize(struct ps_arena *arena, const char *text, size_t *line,
                                   struct ps_error *err)
{
    struct lexer s = {.arena = arena, .err = err, .at = text, .line = 1};
    int result = 0;
    while (result == 0 && *s.at)
        result = scan(&s);
    *line = s.line;
    if (result == 0 && s.depth > 0) {
        *line = s.open_line;
        result = ps_fail(err, "this bracket is never closed");
    }
    return result < 0 || end_line(&s) < 0 || emit(&s, PS_TOKEN_END, 0) < 0 ? NULL : s.tokens;
}
