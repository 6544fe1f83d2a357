#include "exchange/import/row.h"

#include "exchange/import/intake.h"

#include <stdlib.h>

/* A line feed is known to come before the end. */
static const uint8_t *find_cell_end(const uint8_t *at, const uint8_t *end, uint8_t separator)
{
    const uint64_t ones = 0x0101010101010101U;
    uint8_t other = separator == ' ' ? '\t' : separator;
    for (uint64_t word; separator != ' ' && end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        uint64_t a = word ^ separator * ones, b = word ^ '\n' * ones;
        uint64_t found = (((a - ones) & ~a) | ((b - ones) & ~b)) & ones << 7;
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
    while (*at != separator && *at != other && *at != '\n')
        at++;
    return at;
}

static const uint8_t *pass_blanks(const uint8_t *at, char separator)
{
    while (*at == ' ' || (*at == '\t' && separator != '\t'))
        at++;
    return at;
}

static struct ps_span undouble(struct ps_row *row, struct ps_span cell, size_t text_size)
{
    /* With room for the whole text, earlier cells never move. */
    if (row->unquoted.size == 0 && ps_buffer_extend(&row->unquoted, text_size))
        row->unquoted.size = 0;
    uint8_t *out = ps_buffer_extend(&row->unquoted, cell.size);
    size_t size = 0;
    for (size_t i = 0; out && i < cell.size; i += cell.data[i] == '"' ? 2 : 1)
        out[size++] = cell.data[i];
    return (struct ps_span){out, size};
}

/* `at` is behind the opening quote. Returns what is behind the closing one, or NULL. */
static const uint8_t *cut_quoted(struct ps_row *row, const uint8_t *at, struct ps_span text,
                                 struct ps_span *cell)
{
    const uint8_t *end = text.data + text.size, *quote = at;
    bool has_doubled = false;
    while ((quote = memchr(quote, '"', (size_t)(end - quote))) && quote[1] == '"') {
        quote += 2;
        has_doubled = true;
    }
    if (!quote)
        return NULL;
    *cell = (struct ps_span){at, (size_t)(quote - at)};
    for (; at < quote; at++)
        row->line_count += *at == '\n';
    if (has_doubled)
        *cell = undouble(row, *cell, text.size);
    /* Quotes keep the spaces of a text, but do not make a text of a number. */
    struct ps_span bare = ps_word_trim(*cell);
    if (bare.size < cell->size &&
        (bare.size == 0 || ps_word_to_number(bare, PS_MARK_POINT, &(struct ps_number){0}) ||
         ps_word_to_number(bare, PS_MARK_COMMA, &(struct ps_number){0})))
        *cell = bare;
    return quote + 1;
}

static int give_fault(struct ps_row *row, struct ps_span text, const char *fault)
{
    row->fault = fault;
    row->line_count = 1;
    row->size = (size_t)(find_cell_end(text.data, text.data + text.size, '\n') - text.data) + 1;
    return 1;
}

int ps_row_cut(struct ps_row *row, struct ps_span text, bool is_last, struct ps_error *err)
{
    const uint8_t *at = text.data, *end = text.size ? memrchr(text.data, '\n', text.size) : NULL;
    if (!end)
        return 0;
    text.size = (size_t)(++end - at);
    uint8_t separator = (uint8_t)row->separator;
    row->count = row->unquoted.size = 0;
    row->line_count = 1;
    row->fault = NULL;
    for (;; at++) {
        if (row->count > PS_COLUMNS_MAX)
            return give_fault(row, text, "the row is over the limit of 65536 cells");
        if (row->count == row->capacity &&
            ps_grow(&row->cells, &row->capacity, row->count + 1, sizeof *row->cells, err) < 0)
            return -1;
        struct ps_span *cell = &row->cells[row->count++];
        const uint8_t *start = pass_blanks(at, row->separator);
        if (*start != '"' || row->has_no_quotes) {
            at = find_cell_end(start, end, separator);
            *cell = (struct ps_span){start, (size_t)(at - start)};
            if (at > start && (at[-1] <= ' ' || (at[-1] | *start) >= 0x80))
                *cell = ps_word_trim(*cell);
        } else if (!(at = cut_quoted(row, start + 1, text, cell))) {
            return is_last ? give_fault(row, text,
                                        "a quote is never closed; --no-quotes takes quotes as text")
                           : 0;
        } else if (separator == ' '
                       ? *at > ' '
                       : *(at = pass_blanks(at, row->separator)) != separator && *at != '\n') {
            return give_fault(row, text,
                              "text follows a closing quote; double the quotes within a cell, or "
                              "use --no-quotes");
        }
        if (*at == '\n')
            break;
    }
    row->size = (size_t)(at + 1 - text.data);
    return ps_buffer_check(&row->unquoted, err) < 0 ? -1 : 1;
}

size_t ps_row_filled_count(const struct ps_row *row)
{
    size_t count = 0;
    for (size_t i = 0; i < row->count; i++)
        count += row->cells[i].size > 0;
    return count;
}

size_t ps_row_used_count(const struct ps_row *row)
{
    size_t count = row->count;
    while (count > 0 && row->cells[count - 1].size == 0)
        count--;
    return count;
}

void ps_row_free(struct ps_row *row)
{
    free(row->cells);
    ps_buffer_free(&row->unquoted);
}
