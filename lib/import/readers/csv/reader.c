/* CSV and its kin. */
#include "base/text.h"
#include "import/readers/csv/data_rows.h"
#include "import/source.h"

#include <stdio.h>

enum { SAMPLE_SIZE = 64 << 10, SAMPLE_LINES = 16 };

struct table {
    struct ps_source *source;
    struct ps_intake *intake;
    struct ps_lines *lines;
    struct ps_arena arena;
    struct ps_table_layout layout;
    struct ps_column **columns;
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
    t->intake->has_semicolons = t->layout.dialect.separator == ';';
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
    if (!t->source->first_table) {
        t->columns[0]->holds_row_numbers = t->columns[0]->is_tentative;
        t->source->first_table = ps_arena_print(&t->intake->arena, err, "%s", t->lines->text.name);
    }
    return t->source->first_table ? 0 : -1;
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
        result = ps_table_rows_read(t.intake, lines, &t.layout, t.columns, err);
    ps_arena_free(&t.arena);
    return result;
}
