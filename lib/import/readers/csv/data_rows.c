#include "import/readers/csv/data_rows.h"

#include "import/schema/reference_schema.h"

#include <ctype.h>

enum {
    TAIL_SIZE = 1024,
    MANY_LINES = 8,         /* so many lines seldom have the right width by chance */
    MANY_SINGLE_LINES = 32, /* with one column any line fits, so only a blank line is evidence */
};

struct reader {
    const struct ps_csv_file *file;
    struct ps_sink *sink;
    struct ps_stream *text;
    struct ps_csv_row row, plain_row; /* the second takes quotes as text */
    bool has_label;
    uint64_t blank_count, first_blank_line; /* these are records if another row follows */
    int64_t row_number;                     /* the last value of an unnamed first column, or -1 */
};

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
        moved_count += number >= 0 && r->sink->columns[number] != r->file->columns[i];
    }
    return moved_count > 1 && count + 1 >= r->row.width;
}

static bool is_totals(const struct ps_csv_row *row)
{
    struct ps_span first = row->count > 1 ? row->cells[0] : ps_text_span("");
    if (first.size > 0 && first.data[first.size - 1] == ':')
        first.size--;
    return first.size > 0 && first.data[0] > '9' &&
           (ps_string_is(first, "total") || ps_string_is(first, "totals") ||
            ps_string_is(first, "grand total") || ps_string_is(first, "sum"));
}

static bool ends_with_totals(const struct reader *r)
{
    const struct ps_csv_row *row = &r->row;
    struct ps_span rest = r->text->ahead;
    if (!r->text->has_ended || !is_totals(row))
        return false;
    for (size_t i = row->size; i < rest.size; i++)
        if (rest.data[i] > ' ' && rest.data[i] != (uint8_t)row->dialect.separator)
            return false;
    return rest.data[0] != '"' || ps_csv_row_filled_count(row) < row->width;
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
    if (r->file->is_numeric[0] && PS_STARTS_WITH(r->text->ahead, "# "))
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
    struct ps_column *column = r->file->columns[0];
    int64_t number = 0;
    if (!column->holds_row_numbers || !r->sink->is_inferring)
        return;
    bool is_count = ps_number_parse_count(r->row.cells[0], &number);
    bool may_start = number <= 1 || r->sink->record_count > 0;
    column->holds_row_numbers =
        is_count && (r->row_number < 0 ? may_start : number == r->row_number + 1);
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
    int result = check_row(r, fits);
    if (result == 0) {
        note_row_number(r);
        ps_sink_put_tokens(r->sink, r->file->columns, row->cells, row->width);
    }
    return ps_sink_end_record(r->sink, result);
}

static int read_rows(struct reader *r)
{
    struct ps_lines *lines = r->file->lines;
    struct ps_stream *text = &lines->text;
    for (;;) {
        uint64_t line = lines->number + 1;
        bool is_data = line >= r->file->data_line;
        r->row.dialect.has_no_quotes =
            r->sink->import->no_quotes || (!is_data && line != r->file->header_line);
        int found = is_data && takes_any_comment(r)
                        ? ps_csv_row_split_comment(&r->row, text->ahead, text->has_ended)
                        : ps_csv_row_split(&r->row, text->ahead, text->has_ended);
        /* Totals wait until it is known whether they are the last row. */
        if (found > 0 && is_totals(&r->row) && text->ahead.size < r->row.size + TAIL_SIZE &&
            !text->has_ended)
            found = 0;
        if (found < 0 || (found == 0 && text->has_ended))
            return found;
        r->sink->place = (struct ps_place){text->name, "line", line};
        if (found == 0 && ps_lines_extend(lines, r->sink->err) < 0)
            return -1;
        if (found == 0)
            continue;
        if (is_data && take_row(r) < 0)
            return -1;
        ps_stream_skip(text, r->row.size);
        lines->number += r->row.line_count;
    }
}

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
    struct reader r = {.file = file, .sink = sink, .text = &file->lines->text, .row_number = -1};
    r.row = (struct ps_csv_row){file->dialect, width, sink->err};
    r.plain_row = r.row;
    r.plain_row.dialect.has_no_quotes = true;
    r.has_label = sink->import->like && ps_reference_finds_label(sink);
    for (size_t i = 0; !sink->import->like && i < width; i++)
        r.has_label |= file->columns[i]->role != PS_FIELD_FEATURE && !file->columns[i]->is_dropped;
    int result = read_rows(&r);
    if (result == 0 && r.blank_count > 0 && !r.has_label)
        ps_sink_keep_first(sink, &sink->csv_with_blank_end, r.text->name);
    ps_csv_row_free(&r.row);
    ps_csv_row_free(&r.plain_row);
    return result;
}
