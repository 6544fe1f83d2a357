#include "import/readers/csv/tokenizer.h"

#include "import/parse/number.h"
#include "import/readers/csv/byte_scan.h"
#include "import/sink/columns.h"

#include <stdlib.h>

enum { STRIDE = PS_SCAN_STRIDE, PREFETCH_DISTANCE = 2048, RATING_MAX = 4 };

const char PS_CSV_TOO_WIDE[] = "the row is over the limit of 65536 columns";
static const char UNCLOSED_QUOTE[] = "a quote is never closed; --no-quotes takes quotes as text";
static const char TEXT_AFTER_QUOTE[] =
    "text follows a closing quote; double the quotes within a cell, or use --no-quotes";
static const char AMBIGUOUS_BACKSLASH[] = "a backslash in the table may be text or an escape; say "
                                          "which with --quotes double or --quotes backslash";

/* All bits up to the lowest that is set, or all if none is. */
static uint64_t through_first(uint64_t bits)
{
    return bits ^ (bits - 1);
}

/* The fast path, for a complete line without quotes. Returns 1, 0 for any other text, or -1. */
__attribute__((always_inline)) static inline int
split_scanning(struct ps_csv_row *row, struct ps_span text, ps_scan_function *scan)
{
    const char separator = row->dialect.separator;
    const uint8_t *start = text.data;
    bool has_blanks = false;
    size_t count = 0;
    for (size_t at = 0; at < text.size && count + STRIDE <= PS_COLUMNS_MAX; at += STRIDE) {
        uint8_t last[STRIDE];
        const uint8_t *stride = text.data + at, *bytes = stride;
        if (text.size - at < STRIDE)
            bytes = memcpy(memset(last, 'x', STRIDE), stride, text.size - at);
        __builtin_prefetch(stride + PREFETCH_DISTANCE); /* another core may have read the text in */
        struct ps_scan_bits bits = scan(bytes, separator);
        uint64_t ends = bits.separators, line_feeds = bits.specials & ~ends;
        if (line_feeds && bytes[__builtin_ctzll(line_feeds)] != '\n') {
            line_feeds = ps_scan_equal(bytes, '\n');
            if (!row->dialect.has_no_quotes &&
                ps_scan_equal(bytes, '"') & through_first(line_feeds))
                return 0;
            has_blanks = true;
        }
        if (count + STRIDE > row->capacity &&
            ps_grow(&row->cells, &row->capacity, count + STRIDE, sizeof *row->cells, row->err) < 0)
            return -1;
        struct ps_span *cell = row->cells + count;
        for (ends = (ends | line_feeds) & through_first(line_feeds); ends; ends &= ends - 1) {
            const uint8_t *end = stride + (unsigned)__builtin_ctzll(ends);
            *cell++ = ps_string_between(start, end);
            start = end + 1;
        }
        count = (size_t)(cell - row->cells);
        if (line_feeds) {
            row->count = count;
            row->size = (size_t)(start - text.data);
            for (size_t i = 0; has_blanks && i < count; i++)
                row->cells[i] = ps_string_trim(row->cells[i]);
            return 1;
        }
    }
    return 0;
}

#ifdef PS_SCAN_WIDE
PS_SCAN_WIDE static int split_wide(struct ps_csv_row *row, struct ps_span text)
{
    return split_scanning(row, text, ps_scan_stride_wide);
}
#endif

static int split_unquoted(struct ps_csv_row *row, struct ps_span text)
{
#ifdef PS_SCAN_WIDE
    if (ps_scan_has_wide())
        return split_wide(row, text);
#endif
    return split_scanning(row, text, ps_scan_stride);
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
    const uint8_t *at = cell.data, *end = at + cell.size; /* where the closing quote is */
    while (out && at < end) {
        const uint8_t *stop = ps_scan_first(at, end + 1, '"', '\\', '\\');
        memcpy(out + size, at, (size_t)(stop - at));
        size += (size_t)(stop - at);
        if (stop == end)
            break;
        at = stop + is_escape(stop, row->dialect.quotes == PS_QUOTES_BACKSLASH);
        out[size++] = *at++;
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
    const uint8_t *start = at;
    at = ps_scan_first(at, end, '"', '\\', '\n');
    if (at[0] == '"' && at[1] != '"') { /* as in most cells, there is nothing to count or undo */
        *cell = ps_string_between(start, at);
        return at + 1;
    }
    bool has_escapes = false;
    const uint8_t *quote = row->dialect.quotes == PS_QUOTES_BACKSLASH
                               ? find_unescaped_quote(at, end, &has_escapes)
                               : find_closing_quote(row, at, end, &has_escapes);
    if (!quote)
        return NULL;
    *cell = ps_string_between(start, quote);
    for (; at < quote; at = ps_scan_first(at + 1, end, '"', '\\', '\n')) {
        row->line_count += *at == '\n';
        row->has_met_doubled_backslash |= at[0] == '\\' && at[1] == '\\';
    }
    if (has_escapes)
        *cell = unescape(row, *cell, text.size);
    return quote + 1;
}

/* Quotes keep the spaces of a text, but do not make a text of a number. */
static void trim_quoted(struct ps_span *cell)
{
    struct ps_span bare = ps_string_trim(*cell);
    if (bare.size < cell->size && (bare.size == 0 || ps_number_is_valid(bare)))
        *cell = bare;
}

int ps_csv_row_reject(struct ps_csv_row *row, struct ps_span text, const char *error)
{
    row->error = error;
    row->line_count = 1;
    row->size = ps_string_between(text.data, rawmemchr(text.data, '\n')).size + 1;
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
    char other = separator == ' ' ? '\t' : '\n';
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
            at = ps_scan_first(start, text.data + text.size, (char)separator, other, '\n');
            *cell = ps_string_trim(ps_string_between(start, at));
        } else {
            at = take_quoted(row, start + 1, text, cell);
            if (!at)
                return is_last ? ps_csv_row_reject(row, text, UNCLOSED_QUOTE) : 0;
            trim_quoted(cell);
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
    /* More text could still change the choice, which must not depend on how much is at hand. */
    if (other_found == 0 && row->width > 0 && double_rating < RATING_MAX) {
        row->dialect.quotes = PS_QUOTES_AUTO;
        row->has_met_doubled_backslash = has_misread_backslash;
        return 0;
    }
    row->dialect.quotes = double_rating > backslash_rating ? PS_QUOTES_DOUBLE : PS_QUOTES_AUTO;
    if (backslash_rating > 0 && backslash_rating >= double_rating)
        return ps_csv_row_reject(row, text, AMBIGUOUS_BACKSLASH);
    found = double_rating == 0 && other_found == 0 ? 0 : split_general(row, text, is_last);
    row->has_met_doubled_backslash = has_misread_backslash;
    return found;
}

/* Inlined, it would slow the fast path down. */
__attribute__((noinline)) static int split_any(struct ps_csv_row *row, struct ps_span text,
                                               bool is_last)
{
    const uint8_t *end = text.size ? memrchr(text.data, '\n', text.size) : NULL;
    if (!end)
        return 0;
    text = ps_string_between(text.data, end + 1);
    return row->dialect.quotes ? split_general(row, text, is_last)
                               : split_detecting_quotes(row, text, is_last);
}

int ps_csv_row_split(struct ps_csv_row *row, struct ps_span text, bool is_last)
{
    start_row(row);
    char separator = row->dialect.separator;
    bool is_usual = separator != ' ' && separator != '\n' && separator != '"';
    int found = is_usual ? split_unquoted(row, text) : 0;
    return found != 0 ? found : split_any(row, text, is_last);
}

int ps_csv_row_split_comment(struct ps_csv_row *row, struct ps_span text, bool is_last)
{
    const uint8_t *end = ps_csv_starts_comment(text) ? memchr(text.data, '\n', text.size) : NULL;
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

void ps_csv_row_free(struct ps_csv_row *row)
{
    free(row->cells);
    ps_buffer_free(&row->unquoted);
}
