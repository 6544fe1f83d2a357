/* Reads CSV, TSV and other delimited text: detects the layout, matches the columns to those of
 * earlier files, and reads the rows. */
#include "import/readers/reader.h"
#include "import/readers/csv/data_rows.h"
#include "import/schema/reference_schema.h"

#include <stdio.h>

/* A later file has the first file's columns, in any order. --like ignores further columns. */
static struct ps_column *column_named(struct ps_sink *sink, const char *name)
{
    struct ps_column *column = sink->first_csv ? ps_columns_find(sink, name) : NULL;
    if (column)
        return column;
    if (sink->first_csv && !sink->import->like) {
        ps_error_set(sink->err, PS_ERROR_FAILED, "it has the column `%s`, which %s lacks", name,
                     sink->first_csv);
        return NULL;
    }
    column = ps_columns_get(sink, ps_text_span(name));
    if (!column || sink->first_csv)
        return column;
    return ps_texts_add(&sink->header, &sink->arena, column->source, sink->err) < 0 ? NULL : column;
}

/* Fails if a column comes twice or not at all. The cells, unused so far, mark the columns seen. */
static int check_columns(struct ps_csv_file *file)
{
    struct ps_sink *sink = file->sink;
    for (size_t i = 0; i < file->names.count; i++) {
        struct ps_column *column = file->columns[i];
        if (column->cell.kind)
            return ps_fail_usage(
                sink->err, "two columns are named `%s`; name them with --columns and --header-line",
                column->source);
        column->cell.kind = PS_CELL_TOKEN;
    }
    for (size_t i = 0; i < sink->column_count; i++) {
        struct ps_column *column = sink->columns[i];
        if (!column->cell.kind && !column->is_dropped &&
            !ps_reference_allows_lacking(sink, column, file->lines->text.name))
            return ps_fail(sink->err, "it lacks the column `%s` of %s", column->source,
                           sink->first_csv);
        column->cell.kind = PS_CELL_ABSENT;
    }
    return 0;
}

static int find_columns(struct ps_csv_file *file)
{
    struct ps_sink *sink = file->sink;
    for (size_t i = 0, count = 0; i < file->names.count; i++) {
        const char *name = file->names.items[i];
        char default_name[32];
        snprintf(default_name, sizeof default_name, "column%zu", i + 1);
        struct ps_column *column = column_named(sink, *name ? name : default_name);
        if (!column || !ps_arena_push(&file->arena, &file->columns, &count,
                                      sizeof(struct ps_column *), sink->err))
            return -1;
        file->columns[i] = column;
        column->is_tentative = !*name;
    }
    if (check_columns(file) < 0)
        return -1;
    if (!sink->first_csv)
        file->columns[0]->holds_row_numbers = file->columns[0]->is_tentative;
    ps_sink_keep_first(sink, &sink->first_csv, file->lines->text.name);
    return 0;
}

int ps_csv_read(struct ps_source *source, struct ps_lines *lines)
{
    struct ps_csv_file file = {&source->sink, lines};
    int result = ps_csv_layout_detect(&file);
    if (result == 0 && find_columns(&file) < 0)
        result = ps_fail_prefix(source->sink.err, "%s", lines->text.name);
    if (result == 0 && file.preamble_count > 0 && !file.sink->is_inferring)
        ps_log_printf(file.sink->log, PS_LOG_NOTE,
                      "%s: the table starts at line %ju; the lines above are skipped",
                      lines->text.name,
                      (uintmax_t)(file.header_line ? file.header_line : file.data_line));
    if (result == 0)
        result = ps_csv_read_rows(&file);
    ps_arena_free(&file.arena);
    return result;
}
