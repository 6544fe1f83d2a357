#include "import/readers/csv/layout.h"

#include "import/readers/csv/header_detection.h"
#include "import/schema/reference_schema.h"

enum { SAMPLE_SIZE = 64 << 10, SAMPLE_LINES = 16 };

/* Titles, and the details of an export, fill few of a row's cells. */
static bool is_preamble(const struct ps_csv_file *file, const struct ps_csv_sample_row *row,
                        bool may_be_data)
{
    size_t width = file->sample.width, filled_max = file->sample.filled_max;
    if (row->error)
        return !may_be_data && row->error != PS_CSV_TOO_WIDE && filled_max > 0 && width > 1;
    if (may_be_data)
        return row->count != width && (row->is_comment || row->filled_count == 1);
    if (row->is_comment && (row->count != width || row->filled_count == 1))
        return true;
    if (row->is_comment) /* numpy.savetxt writes its header so */
        return row + 1 < file->sample.end && !ps_csv_data_evidence(file, row + 1);
    if (row->used_count < filled_max && row->count + 1 != width && row->count != width)
        return true;
    bool is_index_header =
        row->count == width && row->cells[0].size == 0 && row->filled_count + 1 == filled_max;
    return !is_index_header && row->filled_count < filled_max &&
           row->filled_count <= PS_MAX(2, filled_max / 2);
}

static const struct ps_csv_sample_row *first_row(const struct ps_csv_file *file, bool may_be_data)
{
    const struct ps_csv_sample_row *row = file->sample.rows;
    while (row < file->sample.end && is_preamble(file, row, may_be_data))
        row++;
    return row < file->sample.end ? row : NULL;
}

static bool has_any_name(const struct ps_csv_sample_row *row, const struct ps_texts *names)
{
    for (size_t i = 0; row && i < PS_MIN(row->count, 64); i++)
        for (size_t k = 0; k < names->count; k++)
            if (ps_string_is(row->cells[i], names->items[k]) && !ps_number_is_valid(row->cells[i]))
                return true;
    return false;
}

/* A file without a header has the columns of --like's data, perhaps without the labels. */
static int recall_names(struct ps_csv_file *file)
{
    const struct ps_schema *like = file->sink->import->like;
    struct ps_texts all = {0}, inputs = {0};
    for (size_t i = 0; i < like->import_options.count; i++) {
        const char *name = like->import_options.items[i].value;
        if (strcmp(like->import_options.items[i].key, "column") != 0)
            continue;
        const struct ps_field *field = ps_reference_field_of(like, name);
        bool is_input = !field || field->role == PS_FIELD_FEATURE;
        if (ps_texts_add(&all, &file->arena, name, file->sink->err) < 0 ||
            (is_input && ps_texts_add(&inputs, &file->arena, name, file->sink->err) < 0))
            return -1;
    }
    const struct ps_csv_sample_row *row = first_row(file, false);
    bool is_data = row && !has_any_name(row, &all) && ps_csv_data_evidence(file, row);
    struct ps_texts recalled = all.count == file->sample.width ? all : inputs;
    if (is_data && recalled.count == file->sample.width)
        file->names = recalled;
    return 0;
}

static int take_header(struct ps_csv_file *file, const struct ps_csv_sample_row *row)
{
    file->has_header = true;
    for (size_t i = 0; i < row->used_count; i++) {
        struct ps_span name = row->cells[i];
        if (i == 0 && PS_STARTS_WITH(name, "# "))
            name = ps_string_from(name, 2);
        name = ps_string_trim(name);
        const char *copy = ps_arena_copy(&file->arena, name.data, name.size, file->sink->err);
        if (!copy || ps_texts_add(&file->names, &file->arena, copy, file->sink->err) < 0)
            return -1;
    }
    return 0;
}

/* `row` is the first sampled row that is neither header nor preamble. Blank rows may precede it. */
static int find_data(struct ps_csv_file *file, const struct ps_csv_sample_row *row)
{
    if (file->sink->import->data_line)
        file->data_line = file->sink->import->data_line;
    else if (row > file->sample.rows)
        file->data_line = row[-1].line + 1;
    if (ps_csv_check_data_start(file, row) < 0)
        return -1;
    file->is_numeric =
        ps_arena_allocate(&file->arena, file->names.count, sizeof(bool), file->sink->err);
    if (!file->is_numeric)
        return -1;
    while (row < file->sample.end && row->line < file->data_line)
        row++;
    for (size_t i = 0; i < file->names.count; i++)
        file->is_numeric[i] = ps_csv_column_is_numeric(file, row, i);
    return 0;
}

static int find_header(struct ps_csv_file *file)
{
    const struct ps_import *options = file->sink->import;
    bool has_names = file->names.count > 0, is_empty = file->sample.end == file->sample.rows;
    if (has_names && is_empty && !options->header_line) /* its rows are all empty */
        return find_data(file, file->sample.rows);
    const struct ps_csv_sample_row *row =
        options->header_line ? file->sample.rows : first_row(file, has_names);
    if (options->header_line && (is_empty || row->line != options->header_line))
        return ps_fail_usage(file->sink->err,
                             "--header-line: line %ju is blank, or not among the first",
                             (uintmax_t)options->header_line);
    if (!row)
        return ps_fail(file->sink->err,
                       "it holds no table: its first lines are all blank, titles or comments");
    file->preamble_count = (size_t)(row - file->sample.rows);
    if (!has_names && row->error)
        return ps_fail(file->sink->err, "line %ju: %s", (uintmax_t)row->line, row->error);
    if (!has_names && !options->header_line && ps_csv_check_header(file, row) < 0)
        return -1;
    if (!has_names && take_header(file, row) < 0)
        return -1;
    if (file->names.count == 0)
        return ps_fail(file->sink->err, "line %ju names no column", (uintmax_t)row->line);
    if (!has_names || options->header_line ||
        (!ps_csv_data_evidence(file, row) && has_any_name(row, &file->names)))
        file->header_line = row++->line;
    return find_data(file, row);
}

static int detect_in_head(struct ps_csv_file *file, struct ps_csv_head head)
{
    const struct ps_import *options = file->sink->import;
    file->dialect.separator = PS_IMPORT_SEPARATOR_BYTES[options->separator];
    file->dialect.has_no_quotes = options->no_quotes;
    file->dialect.quotes = options->quotes;
    if (options->format == PS_IMPORT_TSV)
        file->dialect.separator = '\t';
    struct ps_span text = head.text;
    head.first_line = options->header_line;
    if (!options->header_line)
        head.first_line = options->columns ? options->data_line : 1;
    if (PS_STARTS_WITH(text, "sep=") && text.size > 5 && text.data[5] == '\n') { /* Excel's hint */
        if (!file->dialect.separator)
            file->dialect.separator = (char)text.data[4];
        head.first_line = PS_MAX(head.first_line, 2);
    }
    file->data_line = head.first_line;

    int result = ps_csv_sample_take(&file->sample, &file->dialect, &head, file->sink->err);
    if (result == 0 && options->columns)
        result =
            ps_string_split(&file->names, &file->arena, options->columns, ",", file->sink->err);
    else if (result == 0 && options->like && !options->header_line)
        result = recall_names(file);
    if (result == 0)
        result = find_header(file);
    ps_arena_free(&file->sample.arena);
    return result;
}

/* The sample does not depend on how a pipe divides the bytes, so neither does the layout. */
int ps_csv_layout_detect(struct ps_csv_file *file)
{
    struct ps_stream *text = &file->lines->text;
    const struct ps_import *options = file->sink->import;
    struct ps_csv_head head = {0};
    for (size_t size = SAMPLE_SIZE;; size *= 2) {
        if (ps_stream_peek(text, size + 1, file->sink->err) < 0)
            return -1;
        head.text = (struct ps_span){text->ahead.data, PS_MIN(size, text->ahead.size)};
        head.is_complete = text->ahead.size <= size;
        size_t line_count = ps_text_line_count(head.text);
        if (line_count == 0 && size >= PS_TEXT_LINE_SIZE_MAX)
            return ps_lines_extend(file->lines, file->sink->err);
        if (line_count >= SAMPLE_LINES + PS_MAX(options->header_line, options->data_line) ||
            size >= PS_TEXT_LINE_SIZE_MAX || head.is_complete)
            break;
    }

    if (detect_in_head(file, head) < 0)
        return ps_fail_prefix(file->sink->err, "%s", text->name);
    file->sink->has_semicolons = file->dialect.separator == ';';
    return 0;
}
