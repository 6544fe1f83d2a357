#include "exchange/import/row.h"

#include "exchange/import/intake.h"

#include <stdlib.h>

enum { STRIDE = 64 };

/* A line feed is known to come. */
static const uint8_t *find_cell_end(const uint8_t *at, uint8_t separator)
{
    uint8_t other = separator == ' ' ? '\t' : separator;
    while (*at != separator && *at != other && *at != '\n')
        at++;
    return at;
}

/* A bit for each of STRIDE bytes that is the separator. Notes those that a trim may take. */
static uint64_t find_separators(const uint8_t *bytes, uint8_t separator, uint8_t *has_blanks)
{
    uint8_t found[STRIDE], blanks = 0;
    for (size_t i = 0; i < STRIDE; i++) {
        found[i] = bytes[i] == separator;
        blanks |= (bytes[i] == ' ') | (bytes[i] == 0xa0) | ((bytes[i] == '\t') & !found[i]);
    }
    *has_blanks |= blanks;
    uint64_t bits = 0, word;
    for (size_t i = 0; i < STRIDE; i += 8) {
        memcpy(&word, found + i, 8);
        bits |= (word * 0x0102040810204080U >> 56) << i; /* gathers each byte's low bit */
    }
    return bits;
}

/* The quick way, for a line without quotes. There is room for a cell for each byte, and one more.
 */
static void cut_plain(struct ps_row *row, struct ps_span line)
{
    struct ps_span *cell = row->cells;
    uint8_t has_blanks = 0, last[STRIDE] = {0};
    size_t start = 0;
    for (size_t at = 0; at < line.size; at += STRIDE) {
        const uint8_t *bytes = line.data + at;
        if (line.size - at < STRIDE)
            bytes = memcpy(last, bytes, line.size - at);
        for (uint64_t bits = find_separators(bytes, (uint8_t)row->separator, &has_blanks); bits;
             bits &= bits - 1) {
            size_t end = at + (size_t)__builtin_ctzll(bits);
            *cell++ = (struct ps_span){line.data + start, end - start};
            start = end + 1;
        }
    }
    *cell++ = (struct ps_span){line.data + start, line.size - start};
    row->count = (size_t)(cell - row->cells);
    row->size = line.size + 1;
    for (size_t i = 0; has_blanks && i < row->count; i++)
        row->cells[i] = ps_word_trim(row->cells[i]);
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
    row->size = (size_t)(find_cell_end(text.data, '\n') - text.data) + 1;
    return 1;
}

/* The text ends with a line feed. */
static int cut_any(struct ps_row *row, struct ps_span text, bool is_last, struct ps_error *err)
{
    const uint8_t *at = text.data;
    uint8_t separator = (uint8_t)row->separator;
    for (;; at++) {
        if (row->count > PS_COLUMNS_MAX)
            return give_fault(row, text, "the row is over the limit of 65536 cells");
        if (row->count == row->capacity &&
            ps_grow(&row->cells, &row->capacity, row->count + 1, sizeof *row->cells, err) < 0)
            return -1;
        struct ps_span *cell = &row->cells[row->count++];
        const uint8_t *start = pass_blanks(at, row->separator);
        if (*start != '"' || row->has_no_quotes) {
            at = find_cell_end(start, separator);
            *cell = ps_word_trim((struct ps_span){start, (size_t)(at - start)});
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

int ps_row_cut(struct ps_row *row, struct ps_span text, bool is_last, struct ps_error *err)
{
    const uint8_t *end = text.size ? memchr(text.data, '\n', text.size) : NULL;
    if (!end)
        return 0;
    struct ps_span line = {text.data, (size_t)(end - text.data)};
    row->count = row->unquoted.size = 0;
    row->line_count = 1;
    row->fault = NULL;
    if (row->separator == ' ' || line.size >= PS_COLUMNS_MAX ||
        (!row->has_no_quotes && memchr(line.data, '"', line.size))) {
        end = memrchr(end, '\n', text.size - line.size);
        return cut_any(row, (struct ps_span){text.data, (size_t)(end + 1 - text.data)}, is_last,
                       err);
    }
    if (ps_grow(&row->cells, &row->capacity, line.size + 1, sizeof *row->cells, err) < 0)
        return -1;
    cut_plain(row, line);
    return 1;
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
