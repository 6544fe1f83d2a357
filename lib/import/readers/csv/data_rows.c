#include "import/readers/csv/data_rows.h"

#include "import/parallel/text_blocks.h"
#include "import/schema/reference_schema.h"

#include <ctype.h>

enum {
    TAIL_SIZE_MAX = 64 << 10, /* of the padding that may follow a row of totals */
    MANY_LINES = 8,           /* so many lines seldom have the right width by chance */
    MANY_SINGLE_LINES = 32,   /* with one column any line fits, so only a blank line is evidence */
};

struct reader {
    const struct ps_csv_file *file;
    struct ps_sink *sink;
    struct ps_lines *lines;
    struct ps_stream *text;           /* of `lines` */
    struct ps_csv_row row, plain_row; /* the second takes quotes as text */
    bool has_label;
    bool may_start_other[256];              /* whether a byte may start a row that is no record */
    uint64_t blank_count, first_blank_line; /* these are records if another row follows */
    int64_t row_number;                     /* the last value of an unnamed first column, or -1 */
    int64_t number_before; /* in a fork, the number that its first row must follow */
};

enum { NUMBER_UNKNOWN = -2 }; /* a fork's row number, before its first row or header */

/* Files that were joined with cat have a header each. */
static bool repeats_header(const struct reader *r)
{
    const struct ps_texts *names = &r->file->names;
    for (size_t i = 0; i < names->count; i++)
        if (!ps_string_is(r->row.cells[i], names->items[i]))
            return false;
    return (names->count > 1 || r->file->is_numeric[0]) &&
           !ps_number_parse_plain(r->row.cells[names->count - 1], &(struct ps_number){0});
}

/* Whether the row is the header in another order. For a record this mostly takes one look-up. */
static bool permutes_header(const struct reader *r)
{
    const struct ps_span *cells = r->row.cells;
    if (r->row.width < 2 || (cells[0].size > 0 && cells[0].data[0] <= '9'))
        return false;
    uint64_t moved_count = 0, count = 0;
    for (size_t i = 0; i < r->row.width; i++) {
        int64_t number = ps_dictionary_find(&r->sink->sources, cells[i]);
        if (number < 0 && cells[i].size > 0)
            return false;
        count += number >= 0;
        moved_count += number >= 0 && (size_t)number != r->file->columns[i]->index;
    }
    return moved_count > 1 && count + 1 >= r->row.width;
}

#define TOTALS_STARTS "tgs"

static bool is_totals(const struct ps_csv_row *row)
{
    struct ps_span first = row->count > 1 ? row->cells[0] : ps_text_span("");
    if (first.size > 0 && first.data[first.size - 1] == ':')
        first.size--;
    return first.size > 0 && first.data[0] > '9' &&
           (ps_string_is(first, "total") || ps_string_is(first, "totals") ||
            ps_string_is(first, "grand total") || ps_string_is(first, "sum"));
}

/* Whether the row starts like totals, and only padding follows it in the text at hand. */
static bool may_end_with_totals(const struct reader *r)
{
    const struct ps_csv_row *row = &r->row;
    struct ps_span rest = r->text->ahead;
    if (!is_totals(row) || rest.size - row->size > TAIL_SIZE_MAX)
        return false;
    for (size_t i = row->size; i < rest.size; i++)
        if (rest.data[i] > ' ' && rest.data[i] != (uint8_t)row->dialect.separator)
            return false;
    return true;
}

static bool ends_with_totals(const struct reader *r)
{
    return r->text->has_ended && may_end_with_totals(r) &&
           (r->text->ahead.data[0] != '"' || ps_csv_row_filled_count(&r->row) < r->row.width);
}

/* For a line that has the table's width. */
static bool looks_like_record(const struct ps_csv_file *file, const struct ps_csv_row *row,
                              struct ps_span line)
{
    bool has_misplaced_text = false;
    for (size_t i = 0; i < row->width; i++) {
        if (!file->is_numeric[i] || ps_sink_is_missing(file->sink, row->cells[i], false))
            continue;
        if (ps_number_is_valid(row->cells[i]))
            return true;
        has_misplaced_text = true;
    }
    /* In prose a space or the line's end follows a comma. */
    return !has_misplaced_text && row->cells[row->width - 1].size > 0 &&
           !memmem(line.data, line.size, (char[]){row->dialect.separator, ' '}, 2);
}

/* Tells a quoted cell with line breaks from records that lie between two stray quotes. A quote that
 * starts one text and a quote that ends a later one, as in 12", make one well-formed cell of
 * everything between them. Only the look of its lines shows that records would be lost. */
static int check_stray_quotes(struct reader *r)
{
    struct ps_span text = {r->text->ahead.data, r->row.size};
    size_t filled_count = 0, blank_count = 0, fitting_count = 0, record_count = 0;
    for (struct ps_span rest = text; rest.size > 0;) {
        if (ps_csv_row_split(&r->plain_row, rest, true) < 0)
            return -1;
        struct ps_span line = {rest.data, r->plain_row.size};
        rest = ps_string_from(rest, line.size);
        blank_count += line.size == 1;
        filled_count += line.size > 1;
        if (line.size == 1 || !ps_csv_row_fits(&r->plain_row))
            continue;
        fitting_count++;
        record_count += looks_like_record(r->file, &r->plain_row, line);
    }
    bool hides_records = (record_count > 1 && 2 * record_count > filled_count) ||
                         (fitting_count >= MANY_LINES && 10 * fitting_count >= 9 * filled_count);
    if (r->row.width == 1)
        hides_records = filled_count >= MANY_SINGLE_LINES && blank_count == 0 &&
                        !ps_list_literal_may_be(ps_string_from(text, 1));
    if (hides_records)
        ps_csv_row_reject(
            &r->row, text,
            "a quote opens a cell of several lines that look like records; --no-quotes "
            "takes quotes as text, and --quotes double keeps the cell");
    return 0;
}

/* Whether a record cannot start with #, or has no quotes to show that it is a record. */
static bool takes_any_comment(const struct reader *r)
{
    return r->file->is_numeric[0] || r->row.dialect.separator == ' ';
}

static bool is_comment(const struct reader *r, struct ps_span line, bool fits)
{
    if (!ps_lines_is_comment(line))
        return false;
    if (r->row.width == 1 && line.data[0] != '#') /* a code fence, or DOS's end-of-file byte */
        return line.size == 1 || ps_string_is(line, "```");
    if (r->row.width == 1)
        return takes_any_comment(r) && PS_STARTS_WITH(line, "# ");
    if (!memchr(line.data, r->row.dialect.separator, line.size))
        return true;
    return !fits && takes_any_comment(r) && line.size > 1 && !isdigit(line.data[1]);
}

static int check_row(const struct reader *r, bool fits)
{
    struct ps_error *err = r->sink->err;
    const struct ps_csv_row *row = &r->row;
    if (row->error)
        return ps_fail(err, "%s", row->error);
    if (!fits)
        return ps_fail(
            err, "it has %zu cells, where %s has %zu; a separator within a cell needs quotes",
            row->count, r->file->has_header ? "the header" : "the list of columns", row->width);
    if (r->file->is_numeric[0] && ps_csv_starts_comment(r->text->ahead))
        return ps_fail(err, "it starts with # and has a record's cells; --skip-bad leaves it out, "
                            "and quotes around the first cell keep it");
    if (ends_with_totals(r))
        return ps_fail(err,
                       "this last row looks like totals; --skip-bad 1 leaves it out, and quotes "
                       "around the first cell of a full row keep it");
    if (permutes_header(r))
        return ps_fail_usage(err,
                             "%s: line %ju is the header again, in another order; import the "
                             "tables as files of their own",
                             r->sink->place.name, (uintmax_t)r->sink->place.number);
    return 0;
}

/* pandas and R number the rows in a first column without a name. Each header may start the count
 * anew. */
static void note_row_number(struct reader *r)
{
    struct ps_column *column = ps_sink_column(r->sink, r->file->columns[0]);
    int64_t number = 0;
    if (!column->holds_row_numbers || !r->sink->is_inferring)
        return;
    bool is_count = ps_number_parse_count(r->row.cells[0], &number);
    bool may_start = number <= 1 || r->sink->record_count > 0;
    column->holds_row_numbers =
        is_count && (r->row_number < 0 ? may_start : number == r->row_number + 1);
    if (r->row_number == NUMBER_UNKNOWN)
        r->number_before = number - 1;
    r->row_number = number;
}

static int take_blanks(struct reader *r)
{
    struct ps_place place = r->sink->place;
    for (r->sink->place.number = r->first_blank_line; r->blank_count > 0; r->blank_count--) {
        if (ps_sink_end_record(r->sink, 0) < 0)
            return -1;
        r->sink->place.number++;
    }
    r->sink->place = place;
    return 0;
}

/* Predictions are joined to their input by position, so in data that may be predicted an empty row
 * is a record. Blank lines at the end are not records, nor is a spreadsheet's padding in labelled
 * data. */
static int take_empty_row(struct reader *r, struct ps_span line)
{
    if (r->row.count < r->row.width || (r->has_label && !r->sink->import->like))
        return 0;
    if (!r->has_label && line.size + r->row.count > 1)
        return take_blanks(r) < 0 ? -1 : ps_sink_end_record(r->sink, 0);
    if (r->blank_count++ == 0)
        r->first_blank_line = r->sink->place.number;
    return 0;
}

static int take_record(struct reader *r)
{
    note_row_number(r);
    return ps_sink_add_row(r->sink, r->file->columns, r->row.cells, r->row.width,
                           ps_buffer_span(&r->row.unquoted));
}

static int take_row(struct reader *r)
{
    const struct ps_csv_row *row = &r->row;
    if (row->line_count > 1 && !r->sink->import->quotes && check_stray_quotes(r) < 0)
        return -1;
    struct ps_span line = ps_string_trim((struct ps_span){r->text->ahead.data, row->size - 1});
    bool fits = ps_csv_row_fits(row);
    if (!row->error && ps_csv_row_used_count(row) == 0)
        return take_empty_row(r, line);
    if (fits && repeats_header(r)) {
        r->row_number = -1;
        return 0;
    }
    if (is_comment(r, line, fits))
        return 0;
    if (r->blank_count > 0 && take_blanks(r) < 0)
        return -1;
    return check_row(r, fits) < 0 ? ps_sink_end_record(r->sink, -1) : take_record(r);
}

static void note_start(struct reader *r, uint8_t first)
{
    r->may_start_other[tolower(first)] = r->may_start_other[toupper(first)] = true;
}

/* Comments, totals and headers are known by their first cells. */
static void find_other_starts(struct reader *r)
{
    for (const char *first = PS_COMMENT_STARTS TOTALS_STARTS; *first; first++)
        note_start(r, (uint8_t)*first);
    note_start(r, (uint8_t)r->file->names.items[0][0]);
    for (size_t i = 0; i < r->sink->sources.count; i++)
        note_start(r, *ps_dictionary_key(&r->sink->sources, i).data);
}

/* A shortcut past take_row's tests, which would cost more than all the rest of a short row. */
static bool is_surely_record(const struct reader *r)
{
    const struct ps_csv_row *row = &r->row;
    return !row->error && row->count == row->width && row->line_count == 1 &&
           row->cells[0].size > 0 && !r->may_start_other[*row->cells[0].data] &&
           r->blank_count == 0;
}

/* Returns 1, 0 at the end of the text, or -1. */
static int split_row(struct reader *r, uint64_t line)
{
    const struct ps_stream *text = r->text;
    bool is_data = line >= r->file->data_line;
    r->row.dialect.has_no_quotes =
        r->sink->import->no_quotes || (!is_data && line != r->file->header_line);
    for (;;) {
        int found = ps_csv_starts_comment(text->ahead) && is_data && takes_any_comment(r)
                        ? ps_csv_row_split_comment(&r->row, text->ahead, text->has_ended)
                        : ps_csv_row_split(&r->row, text->ahead, text->has_ended);
        /* Totals wait until it is known whether they are the last row. */
        if (found < 0 || text->has_ended ||
            (found > 0 && (is_surely_record(r) || !may_end_with_totals(r))))
            return found;
        if (ps_lines_extend(r->lines, r->sink->err) < 0)
            return -1;
    }
}

static int read_row(void *parser)
{
    struct reader *r = parser;
    uint64_t line = r->lines->number + 1;
    int found = split_row(r, line);
    if (found <= 0)
        return found;
    r->sink->place = (struct ps_place){r->text->name, "line", line};
    if (line >= r->file->data_line && (is_surely_record(r) ? take_record(r) : take_row(r)) < 0)
        return -1;
    ps_stream_skip(r->text, r->row.size);
    r->lines->number += r->row.line_count;
    return 1;
}

static void attach(struct reader *r, const struct ps_csv_file *file, struct ps_lines *lines,
                   struct ps_sink *sink)
{
    r->file = file;
    r->sink = sink;
    r->lines = lines;
    r->text = &lines->text;
    r->row.dialect = r->plain_row.dialect = file->dialect;
    r->row.width = r->plain_row.width = file->names.count;
    r->row.err = r->plain_row.err = sink->err;
    r->plain_row.dialect.has_no_quotes = true;
}

static bool may_fork(const void *parser)
{
    const struct reader *r = parser;
    return r->lines->number + 1 >= r->file->data_line && r->blank_count == 0;
}

static void fork_reader(void *copy, const void *parser, struct ps_lines *lines,
                        struct ps_sink *sink)
{
    const struct reader *r = parser;
    struct reader *fork = copy;
    attach(fork, r->file, lines, sink);
    fork->row.dialect = r->row.dialect;
    fork->row.has_met_doubled_backslash = r->row.has_met_doubled_backslash;
    fork->has_label = r->has_label;
    memcpy(fork->may_start_other, r->may_start_other, sizeof r->may_start_other);
    fork->blank_count = 0;
    fork->row_number = fork->number_before = NUMBER_UNKNOWN;
}

static bool join_reader(void *parser, const void *copy)
{
    struct reader *r = parser;
    const struct reader *fork = copy;
    bool continues_count = r->row_number < 0 || fork->number_before == NUMBER_UNKNOWN ||
                           fork->number_before == r->row_number;
    if (fork->blank_count > 0 || !continues_count ||
        fork->row.dialect.quotes != r->row.dialect.quotes ||
        fork->row.has_met_doubled_backslash != r->row.has_met_doubled_backslash)
        return false;
    if (fork->row_number != NUMBER_UNKNOWN)
        r->row_number = fork->row_number;
    return true;
}

static void free_reader(void *parser)
{
    struct reader *r = parser;
    ps_csv_row_free(&r->row);
    ps_csv_row_free(&r->plain_row);
}

static const struct ps_parser_methods methods = {.size = sizeof(struct reader),
                                                 .next = read_row,
                                                 .fork = fork_reader,
                                                 .may_fork = may_fork,
                                                 .join = join_reader,
                                                 .free = free_reader};

int ps_csv_read_rows(const struct ps_csv_file *file)
{
    struct ps_sink *sink = file->sink;
    size_t width = file->names.count;
    /* A blank last line of a one-column file may be a record, which would shift all later files'
     * records. */
    if (sink->csv_with_blank_end && sink->record_count > 0)
        return ps_fail(sink->err,
                       "%s ends with a blank line, which in its one column may be a record; remove "
                       "the line, or write \"\" for a missing value",
                       sink->csv_with_blank_end);
    sink->csv_with_blank_end = NULL;
    struct reader r = {.row_number = -1};
    attach(&r, file, file->lines, sink);
    find_other_starts(&r);
    r.has_label = sink->import->like && ps_reference_finds_label(sink);
    for (size_t i = 0; !sink->import->like && i < width; i++)
        r.has_label |= file->columns[i]->role != PS_FIELD_FEATURE && !file->columns[i]->is_dropped;
    int result = ps_text_blocks_read(&methods, &r, file->lines, sink, !sink->import->no_quotes);
    if (result == 0 && r.blank_count > 0 && !r.has_label)
        ps_sink_keep_first(sink, &sink->csv_with_blank_end, r.text->name);
    free_reader(&r);
    return result;
}
