/* Reads CSV, TSV and other delimited text: detects the layout, matches the columns to those of
 * earlier files, and reads the rows. */
#include "base/text.h"
#include "import/readers/csv/data_rows.h"
#include "import/schema/reference_schema.h"
#include "import/source.h"

#include <stdio.h>

enum { SAMPLE_SIZE = 64 << 10, SAMPLE_LINES = 16 };

struct reader {
    struct ps_source *source;
    struct ps_intake *intake;
    struct ps_lines *lines;
    struct ps_arena arena;
    struct ps_csv_layout layout;
    struct ps_column **columns;
};

/* The sample does not depend on how a pipe divides the bytes, so neither does the layout. */
static int detect_layout(struct reader *r, struct ps_error *err)
{
    struct ps_stream *text = &r->lines->text;
    const struct ps_import *options = r->intake->import;
    struct ps_span sample;
    for (size_t size = SAMPLE_SIZE;; size *= 2) {
        if (ps_stream_peek(text, size + 1, err) < 0)
            return -1;
        sample = (struct ps_span){text->ahead.data, PS_MIN(size, text->ahead.size)};
        size_t line_count = ps_text_line_count(sample);
        if (line_count == 0 && size >= PS_TEXT_LINE_SIZE_MAX)
            return ps_lines_extend(r->lines, err);
        if (line_count >= SAMPLE_LINES + PS_MAX(options->header_line, options->data_line) ||
            size >= PS_TEXT_LINE_SIZE_MAX || text->ahead.size <= size)
            break;
    }

    bool is_complete = sample.size == text->ahead.size;
    if (ps_csv_layout_detect(&r->layout, r->intake, &r->arena, sample, is_complete, err) < 0)
        return ps_fail_within(err, "%s", text->name);
    r->intake->has_semicolons = r->layout.dialect.separator == ';';
    return 0;
}

/* A later file has the first file's columns, in any order. */
static struct ps_column *column_named(struct reader *r, const char *name, struct ps_error *err)
{
    struct ps_intake *sink = r->intake;
    if (r->source->first_csv) {
        struct ps_column *column = ps_intake_find(sink, name);
        if (!column && !sink->import->like)
            ps_error_set(err, PS_ERROR_FAILED, "it has the column `%s`, and %s has not", name,
                         r->source->first_csv);
        if (column || !sink->import->like)
            return column;
    }
    struct ps_column *column = ps_intake_column(sink, ps_text_span(name), err);
    if (!column || r->source->first_csv)
        return column;
    return ps_texts_add(&sink->header, &sink->arena, column->source, err) < 0 ? NULL : column;
}

/* Fails if a column comes twice or not at all. The cells, which are unused here, mark those seen.
 */
static int check_columns(struct reader *r, struct ps_error *err)
{
    struct ps_intake *sink = r->intake;
    int result = 0;
    for (size_t i = 0; i < r->layout.names.count; i++) {
        if (r->columns[i]->cell.kind && result == 0)
            result = ps_fail_usage(
                err, "two columns are named `%s`; name them with --columns and --header-line",
                r->columns[i]->source);
        r->columns[i]->cell.kind = PS_CELL_TOKEN;
    }
    for (size_t i = 0; i < sink->column_count; i++) {
        if (!sink->columns[i]->cell.kind && !sink->columns[i]->is_dropped && result == 0 &&
            !ps_reference_omits(sink, sink->columns[i]))
            result = ps_fail(err, "it lacks the column `%s` of %s", sink->columns[i]->source,
                             r->source->first_csv);
        sink->columns[i]->cell.kind = PS_CELL_ABSENT;
    }
    return result;
}

static int find_columns(struct reader *r, struct ps_error *err)
{
    const struct ps_texts *names = &r->layout.names;
    r->columns = ps_arena_allocate(&r->arena, names->count, sizeof(struct ps_column *), err);
    if (!r->columns)
        return -1;
    for (size_t i = 0; i < names->count; i++) {
        char default_name[32];
        snprintf(default_name, sizeof default_name, "column%zu", i + 1);
        r->columns[i] = column_named(r, *names->items[i] ? names->items[i] : default_name, err);
        if (!r->columns[i])
            return -1;
        r->columns[i]->is_tentative = !*names->items[i];
    }
    if (check_columns(r, err) < 0)
        return -1;
    if (!r->source->first_csv)
        r->columns[0]->holds_row_numbers = r->columns[0]->is_tentative;
    return ps_string_keep_first(&r->source->first_csv, &r->intake->arena, r->lines->text.name, err);
}

int ps_csv_read(struct ps_source *source, struct ps_lines *lines, struct ps_error *err)
{
    struct reader r = {source, &source->intake, lines};
    int result = detect_layout(&r, err);
    if (result == 0 && find_columns(&r, err) < 0)
        result = ps_fail_within(err, "%s", lines->text.name);
    if (result == 0 && r.layout.preamble_count > 0 && !r.intake->is_surveying)
        ps_log_say(r.intake->log, PS_LOG_NOTE,
                   "%s: the table starts at line %ju; what is above is passed over",
                   lines->text.name,
                   (uintmax_t)(r.layout.header_line ? r.layout.header_line : r.layout.data_line));
    if (result == 0)
        result = ps_csv_read_rows(r.intake, lines, &r.layout, r.columns, err);
    ps_arena_free(&r.arena);
    return result;
}
