#include "import/readers/csv/tokenizer.h"

#include "import/parse/number.h"
#include "import/sink/columns.h"

#include <stdlib.h>

enum { STRIDE = 64 };

const char PS_CSV_TOO_WIDE[] = "the row is over the limit of 65536 columns";
static const char UNCLOSED_QUOTE[] = "a quote is never closed; --no-quotes takes quotes as text";
static const char TEXT_AFTER_QUOTE[] =
    "text follows a closing quote; double the quotes within a cell, or use --no-quotes";
static const char AMBIGUOUS_BACKSLASH[] = "a backslash in the table may be text or an escape; say "
                                          "which with --quotes double or --quotes backslash";

/* A line feed is known to come. */
static const uint8_t *find_cell_end(const uint8_t *at, uint8_t separator)
{
    uint8_t other = separator == ' ' ? '\t' : separator;
    while (*at != separator && *at != other && *at != '\n')
        at++;
    return at;
}

/* Returns a bit for each of STRIDE bytes that is the separator. Notes any byte that a trim may
 * remove. */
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

/* The fast path, for a line without quotes. row->cells has room for line.size + 1 cells. */
static void split_unquoted(struct ps_csv_row *row, struct ps_span line)
{
    struct ps_span *cell = row->cells;
    uint8_t has_blanks = 0, last[STRIDE] = {0};
    size_t start = 0;
    for (size_t at = 0; at < line.size; at += STRIDE) {
        const uint8_t *bytes = line.data + at;
        if (line.size - at < STRIDE)
            bytes = memcpy(last, bytes, line.size - at);
        for (uint64_t bits = find_separators(bytes, (uint8_t)row->dialect.separator, &has_blanks);
             bits; bits &= bits - 1) {
            size_t end = at + (size_t)__builtin_ctzll(bits);
            *cell++ = (struct ps_span){line.data + start, end - start};
            start = end + 1;
        }
    }
    *cell++ = (struct ps_span){line.data + start, line.size - start};
    row->count = (size_t)(cell - row->cells);
    row->size = line.size + 1;
    for (size_t i = 0; has_blanks && i < row->count; i++)
        row->cells[i] = ps_string_trim(row->cells[i]);
}

static const uint8_t *skip_blanks(const uint8_t *at, char separator)
{
    while (*at == ' ' || (*at == '\t' && separator != '\t'))
        at++;
    return at;
}

/* Whether the byte is the first of a pair that stands for the second. */
static bool is_escape(const uint8_t *at, bool has_backslashes)
{
    return (at[0] == '"' && at[1] == '"') ||
           (has_backslashes && at[0] == '\\' && (at[1] == '"' || at[1] == '\\'));
}

static struct ps_span unescape(struct ps_csv_row *row, struct ps_span cell, size_t text_size)
{
    /* With room for the whole text, earlier cells never move. */
    if (row->unquoted.size == 0 && ps_buffer_extend(&row->unquoted, text_size))
        row->unquoted.size = 0;
    uint8_t *out = ps_buffer_extend(&row->unquoted, cell.size);
    size_t size = 0;
    for (size_t i = 0; out && i < cell.size; i++) {
        i += is_escape(cell.data + i, row->dialect.quotes == PS_QUOTES_BACKSLASH);
        out[size++] = cell.data[i];
    }
    return (struct ps_span){out, size};
}

/* This function and the next return NULL if there is no closing quote. The text ends with a line
 * feed. */
static const uint8_t *find_closing_quote(struct ps_csv_row *row, const uint8_t *at,
                                         const uint8_t *end, bool *has_escapes)
{
    for (;; at += 2) {
        at = memchr(at, '"', (size_t)(end - at));
        if (!at)
            return NULL;
        row->has_backslash_quote |= at[-1] == '\\';
        if (at[1] != '"')
            return at;
        *has_escapes = row->has_doubled_quote = true;
    }
}

static const uint8_t *find_unescaped_quote(const uint8_t *at, const uint8_t *end, bool *has_escapes)
{
    for (; at < end - 1; at++) {
        if (is_escape(at, true)) {
            *has_escapes = true;
            at++;
        } else if (*at == '"') {
            return at;
        }
    }
    return NULL;
}

/* `at` is just after the opening quote. Returns the position after the closing quote, or NULL. */
static const uint8_t *take_quoted(struct ps_csv_row *row, const uint8_t *at, struct ps_span text,
                                  struct ps_span *cell)
{
    const uint8_t *end = text.data + text.size;
    bool has_escapes = false;
    const uint8_t *quote = row->dialect.quotes == PS_QUOTES_BACKSLASH
                               ? find_unescaped_quote(at, end, &has_escapes)
                               : find_closing_quote(row, at, end, &has_escapes);
    if (!quote)
        return NULL;
    *cell = (struct ps_span){at, (size_t)(quote - at)};
    bool has_doubled_backslash = false;
    for (; at < quote; at++) {
        row->line_count += *at == '\n';
        has_doubled_backslash |= (at[0] == '\\') & (at[1] == '\\');
    }
    row->has_met_doubled_backslash |= has_doubled_backslash;
    if (has_escapes)
        *cell = unescape(row, *cell, text.size);
    /* Quotes keep the spaces of a text, but do not make a text of a number. */
    struct ps_span bare = ps_string_trim(*cell);
    if (bare.size < cell->size && (bare.size == 0 || ps_number_is_valid(bare)))
        *cell = bare;
    return quote + 1;
}

int ps_csv_row_reject(struct ps_csv_row *row, struct ps_span text, const char *error)
{
    row->error = error;
    row->line_count = 1;
    row->size = (size_t)(find_cell_end(text.data, '\n') - text.data) + 1;
    return 1;
}

static void start_row(struct ps_csv_row *row)
{
    row->count = row->unquoted.size = 0;
    row->line_count = 1;
    row->error = NULL;
    row->has_doubled_quote = row->has_backslash_quote = false;
}

/* The text ends with a line feed. */
static int split_general(struct ps_csv_row *row, struct ps_span text, bool is_last)
{
    const uint8_t *at = text.data;
    uint8_t separator = (uint8_t)row->dialect.separator;
    start_row(row);
    for (;; at++) {
        if (row->count > PS_COLUMNS_MAX)
            return ps_csv_row_reject(row, text, PS_CSV_TOO_WIDE);
        if (row->count == row->capacity &&
            ps_grow(&row->cells, &row->capacity, row->count + 1, sizeof *row->cells, row->err) < 0)
            return -1;
        struct ps_span *cell = &row->cells[row->count++];
        const uint8_t *start = skip_blanks(at, row->dialect.separator);
        if (*start != '"' || row->dialect.has_no_quotes) {
            at = find_cell_end(start, separator);
            *cell = ps_string_trim(ps_string_between(start, at));
        } else {
            at = take_quoted(row, start + 1, text, cell);
            if (!at)
                return is_last ? ps_csv_row_reject(row, text, UNCLOSED_QUOTE) : 0;
            if (separator != ' ')
                at = skip_blanks(at, row->dialect.separator);
            if (separator == ' ' ? *at > ' ' : *at != separator && *at != '\n')
                return ps_csv_row_reject(row, text, TEXT_AFTER_QUOTE);
        }
        if (*at == '\n')
            break;
    }
    row->size = (size_t)(at + 1 - text.data);
    return ps_buffer_check(&row->unquoted, row->err) < 0 ? -1 : 1;
}

/* Scores the last split: 0 without a valid row, and more for the usual width and for one line. */
static int rate_split(const struct ps_csv_row *row, int found)
{
    if (found <= 0 || row->error)
        return 0;
    int score = row->count == row->width ? 3 : 1;
    return row->line_count == 1 ? score + 1 : score;
}

/* A row with \" is split in both ways, and the better way holds from then on. */
static int split_detecting_quotes(struct ps_csv_row *row, struct ps_span text, bool is_last)
{
    bool has_misread_backslash = row->has_met_doubled_backslash;
    int found = split_general(row, text, is_last), double_rating = rate_split(row, found);
    if (found == 0)
        row->has_met_doubled_backslash = has_misread_backslash; /* the row will be split again */
    if (found < 0 || !row->has_backslash_quote) {
        if (double_rating > 0 && row->has_doubled_quote)
            row->dialect.quotes = PS_QUOTES_DOUBLE;
        return found;
    }
    row->dialect.quotes = PS_QUOTES_BACKSLASH;
    int other_found = split_general(row, text, is_last),
        backslash_rating = rate_split(row, other_found);
    if (other_found < 0 || (backslash_rating > double_rating && !has_misread_backslash))
        return other_found;
    row->dialect.quotes = double_rating > backslash_rating ? PS_QUOTES_DOUBLE : PS_QUOTES_AUTO;
    if (backslash_rating > 0 && backslash_rating >= double_rating)
        return ps_csv_row_reject(row, text, AMBIGUOUS_BACKSLASH);
    found = double_rating == 0 && other_found == 0 ? 0 : split_general(row, text, is_last);
    row->has_met_doubled_backslash = has_misread_backslash;
    return found;
}

int ps_csv_row_split(struct ps_csv_row *row, struct ps_span text, bool is_last)
{
    const uint8_t *end = text.size ? memchr(text.data, '\n', text.size) : NULL;
    if (!end)
        return 0;
    struct ps_span line = {text.data, (size_t)(end - text.data)};
    if (row->dialect.separator == ' ' || line.size >= PS_COLUMNS_MAX ||
        (!row->dialect.has_no_quotes && memchr(line.data, '"', line.size))) {
        end = memrchr(end, '\n', text.size - line.size);
        text.size = (size_t)(end + 1 - text.data);
        return row->dialect.quotes ? split_general(row, text, is_last)
                                   : split_detecting_quotes(row, text, is_last);
    }
    start_row(row);
    if (ps_grow(&row->cells, &row->capacity, line.size + 1, sizeof *row->cells, row->err) < 0)
        return -1;
    split_unquoted(row, line);
    return 1;
}

int ps_csv_row_split_comment(struct ps_csv_row *row, struct ps_span text, bool is_last)
{
    const uint8_t *end = PS_STARTS_WITH(text, "# ") ? memchr(text.data, '\n', text.size) : NULL;
    return ps_csv_row_split(row, end ? ps_string_between(text.data, end + 1) : text,
                            end || is_last);
}

size_t ps_csv_row_filled_count(const struct ps_csv_row *row)
{
    size_t count = 0;
    for (size_t i = 0; i < row->count; i++)
        count += row->cells[i].size > 0;
    return count;
}

size_t ps_csv_row_used_count(const struct ps_csv_row *row)
{
    size_t count = row->count;
    while (count > 0 && row->cells[count - 1].size == 0)
        count--;
    return count;
}

bool ps_csv_row_fits(const struct ps_csv_row *row)
{
    return !row->error && row->count >= row->width && ps_csv_row_used_count(row) <= row->width;
}

void ps_csv_row_free(struct ps_csv_row *row)
{
    free(row->cells);
    ps_buffer_free(&row->unquoted);
}
