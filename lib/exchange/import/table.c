/* CSV and its kin. */
#include "base/text.h"
#include "exchange/import/row.h"
#include "exchange/import/source.h"
#include "exchange/import/table_layout.h"

#include <stdio.h>

enum { SAMPLE_SIZE = 64 << 10, SAMPLE_LINES = 16, TAIL_SIZE = 1024 };

struct table {
    struct ps_source *source;
    struct ps_intake *intake;
    struct ps_lines *lines;
    struct ps_arena arena;
    struct ps_table_layout layout;
    struct ps_row row;
    struct ps_column **columns;
    bool has_warned;
};

/* The sample is the same however the bytes arrive. */
static int find_layout(struct table *t, struct ps_error *err)
{
    struct ps_stream *text = &t->lines->text;
    const struct ps_import *o = t->intake->import;
    size_t size = SAMPLE_SIZE;
    for (;; size *= 2) {
        if (ps_stream_peek(text, size + 1, err) < 0)
            return -1;
        size_t line_count =
            ps_text_line_count((struct ps_span){text->ahead.data, PS_MIN(size, text->ahead.size)});
        if (line_count == 0 && size >= PS_LINE_SIZE_MAX)
            return ps_lines_extend(t->lines, err);
        if (line_count >= SAMPLE_LINES + PS_MAX(o->header_line, o->data_line) ||
            size >= PS_LINE_SIZE_MAX || text->ahead.size <= size)
            break;
    }
    struct ps_span sample = {text->ahead.data, PS_MIN(size, text->ahead.size)};
    if (ps_table_layout_find(&t->layout, t->intake, &t->arena, sample, text->ahead.size <= size,
                             err) < 0)
        return ps_fail_within(err, "%s", text->name);
    t->row = (struct ps_row){t->layout.separator, o->no_quotes};
    t->intake->has_semicolons = t->layout.separator == ';';
    return 0;
}

/* A later table has the first one's columns, in any order. */
static struct ps_column *column_named(struct table *t, const char *name, struct ps_error *err)
{
    struct ps_intake *in = t->intake;
    if (t->source->first_table) {
        struct ps_column *column = ps_intake_find(in, name);
        if (!column && !in->import->like)
            ps_error_set(err, PS_ERROR_FAILED, "it has the column `%s`, and %s has not", name,
                         t->source->first_table);
        if (column || !in->import->like)
            return column;
    }
    struct ps_column *column = ps_intake_column(in, ps_text_span(name), err);
    return column && (t->source->first_table ||
                      ps_texts_add(&in->header, &in->arena, column->source, err) == 0)
               ? column
               : NULL;
}

static int check_columns(struct table *t, struct ps_error *err)
{
    struct ps_intake *in = t->intake;
    int result = 0;
    for (size_t i = 0; i < t->layout.names.count; i++) {
        if (t->columns[i]->cell.kind && result == 0)
            result = ps_fail_usage(
                err, "two columns are named `%s`; name them with --columns and --header-line",
                t->columns[i]->source);
        t->columns[i]->cell.kind = PS_CELL_WORD;
    }
    for (size_t i = 0; i < in->column_count; i++) {
        if (!in->columns[i]->cell.kind && !in->columns[i]->is_unwanted && result == 0 &&
            !ps_like_leaves_out(in, in->columns[i]))
            result = ps_fail(err, "it lacks the column `%s` of %s", in->columns[i]->source,
                             t->source->first_table);
        in->columns[i]->cell.kind = PS_CELL_ABSENT;
    }
    return result;
}

static int find_columns(struct table *t, struct ps_error *err)
{
    const struct ps_texts *names = &t->layout.names;
    if (!(t->columns = ps_arena_allocate(&t->arena, names->count, sizeof(struct ps_column *), err)))
        return -1;
    for (size_t i = 0; i < names->count; i++) {
        char made[32];
        snprintf(made, sizeof made, "column%zu", i + 1);
        if (!(t->columns[i] = column_named(t, *names->items[i] ? names->items[i] : made, err)))
            return -1;
        t->columns[i]->is_tentative = !*names->items[i];
    }
    if (check_columns(t, err) < 0)
        return -1;
    if (!t->source->first_table)
        t->source->first_table = ps_arena_print(&t->intake->arena, err, "%s", t->lines->text.name);
    return t->source->first_table ? 0 : -1;
}

/* Files that were joined with cat have a header each. */
static bool repeats_header(const struct table *t)
{
    const struct ps_texts *names = &t->layout.names;
    for (size_t i = 0; i < names->count; i++)
        if (!ps_word_is(t->row.cells[i], names->items[i]))
            return false;
    return names->count > 1 &&
           !ps_word_to_plain_number(t->row.cells[names->count - 1], &(struct ps_number){0});
}

static bool is_totals(const struct ps_row *row)
{
    struct ps_span first = row->count > 1 ? row->cells[0] : ps_text_span("");
    first.size -= first.size > 0 && first.data[first.size - 1] == ':';
    return first.size > 0 && first.data[0] > '9' &&
           (ps_word_is(first, "total") || ps_word_is(first, "totals") ||
            ps_word_is(first, "grand total") || ps_word_is(first, "sum"));
}

static int check_for_totals(const struct table *t, struct ps_error *err)
{
    const struct ps_row *row = &t->row;
    struct ps_span rest = t->lines->text.ahead;
    if (!t->lines->text.has_ended || !is_totals(row))
        return 0;
    for (size_t i = row->size; i < rest.size; i++)
        if (rest.data[i] > ' ' && rest.data[i] != (uint8_t)row->separator)
            return 0;
    if (ps_row_filled_count(row) < t->layout.names.count)
        return ps_fail(err, "this last row holds totals; --skip-bad 1 leaves it out");
    if (!t->intake->is_surveying)
        ps_log_say(t->intake->log, PS_LOG_WARNING,
                   "%s: the last row is imported, though it looks like totals",
                   t->lines->text.name);
    return 0;
}

static int take_row(struct table *t, struct ps_error *err)
{
    const struct ps_row *row = &t->row;
    size_t width = t->layout.names.count, used_count = row->fault ? 0 : ps_row_used_count(row);
    bool fits = !row->fault && row->count >= width && used_count <= width;
    if ((!row->fault && used_count == 0) || (fits && repeats_header(t)))
        return 0;
    /* A row that fits may start with #, as a colour does, but not with # and a space. */
    struct ps_span line = ps_word_trim((struct ps_span){t->lines->text.ahead.data, row->size - 1});
    if ((!fits || PS_STARTS_WITH(line, "# ")) && ps_line_is_comment(line)) {
        if (fits && used_count > 1 && !t->has_warned && !t->intake->is_surveying) {
            t->has_warned = true;
            ps_log_say(t->intake->log, PS_LOG_WARNING,
                       "%s: rows that start with `# `, such as line %ju, are left out as comments; "
                       "quotes around the first cell keep them",
                       t->lines->text.name, (uintmax_t)t->intake->place.number);
        }
        return 0;
    }
    int result =
        row->fault ? ps_fail(err, "%s", row->fault)
        : fits
            ? check_for_totals(t, err)
            : ps_fail(
                  err, "it has %zu cells, where %s has %zu; a separator within a cell needs quotes",
                  row->count, t->layout.has_header ? "the header" : "the list of columns", width);
    if (result == 0)
        ps_intake_put_words(t->intake, t->columns, row->cells, width);
    return ps_intake_record(t->intake, result, err);
}

/* A comment ends with its line, though a quote be open in it. */
static int cut_row(struct table *t, bool is_data, struct ps_error *err)
{
    struct ps_span text = t->lines->text.ahead;
    const uint8_t *end =
        is_data && PS_STARTS_WITH(text, "# ") ? memchr(text.data, '\n', text.size) : NULL;
    if (end)
        text.size = (size_t)(end + 1 - text.data);
    return ps_row_cut(&t->row, text, end || t->lines->text.has_ended, err);
}

static int read_rows(struct table *t, struct ps_error *err)
{
    struct ps_lines *lines = t->lines;
    struct ps_stream *text = &lines->text;
    for (;;) {
        uint64_t line = lines->number + 1;
        bool is_data = line >= t->layout.data_line;
        t->row.has_no_quotes =
            t->intake->import->no_quotes || (!is_data && line != t->layout.header_line);
        int found = cut_row(t, is_data, err);
        /* Totals wait until it is known whether they are the last row. */
        if (found > 0 && is_totals(&t->row) && text->ahead.size < t->row.size + TAIL_SIZE &&
            !text->has_ended)
            found = 0;
        if (found < 0 || (found == 0 && text->has_ended))
            return found;
        t->intake->place = (struct ps_place){text->name, "line", line};
        if (found == 0 ? ps_lines_extend(lines, err) < 0 : is_data && take_row(t, err) < 0)
            return -1;
        if (found > 0) {
            ps_stream_pass(text, t->row.size);
            lines->number += t->row.line_count;
        }
    }
}

int ps_table_read(struct ps_source *source, struct ps_lines *lines, struct ps_error *err)
{
    struct table t = {source, &source->intake, lines};
    int result = find_layout(&t, err);
    if (result == 0 && find_columns(&t, err) < 0)
        result = ps_fail_within(err, "%s", lines->text.name);
    if (result == 0 && t.layout.passed_count > 0 && !t.intake->is_surveying)
        ps_log_say(t.intake->log, PS_LOG_NOTE,
                   "%s: the table starts at line %ju; what is above is passed over",
                   lines->text.name,
                   (uintmax_t)(t.layout.header_line ? t.layout.header_line : t.layout.data_line));
    if (result == 0)
        result = read_rows(&t, err);
    ps_row_free(&t.row);
    ps_arena_free(&t.arena);
    return result;
}
