#include "import/readers/csv/layout.h"

#include "import/readers/csv/header_detection.h"

/* Titles, and the details of an export, fill few of a row's cells. */
static bool is_preamble(const struct ps_csv_sample *sample, const struct ps_csv_sample_row *row,
                        bool may_be_data)
{
    if (row->error)
        return !may_be_data && row->error != PS_CSV_TOO_WIDE && sample->filled_max > 0 &&
               sample->width > 1;
    if (may_be_data)
        return row->count != sample->width && (row->is_comment || row->filled_count == 1);
    if (row->is_comment && (row->count != sample->width || row->filled_count == 1))
        return true;
    if (row->is_comment) /* numpy.savetxt writes its header so */
        return row + 1 < ps_csv_sample_end(sample) && !ps_csv_data_evidence(sample, row + 1);
    if (row->used_count < sample->filled_max && row->count + 1 != sample->width &&
        row->count != sample->width)
        return true;
    bool is_index_header = row->count == sample->width && row->cells[0].size == 0 &&
                           row->filled_count + 1 == sample->filled_max;
    return !is_index_header && row->filled_count < sample->filled_max &&
           row->filled_count <= PS_MAX(2, sample->filled_max / 2);
}

static const struct ps_csv_sample_row *first_row(const struct ps_csv_sample *sample,
                                                 bool may_be_data)
{
    const struct ps_csv_sample_row *row = sample->rows;
    while (row < ps_csv_sample_end(sample) && is_preamble(sample, row, may_be_data))
        row++;
    return row < ps_csv_sample_end(sample) ? row : NULL;
}

static bool has_any_name(const struct ps_csv_sample_row *row, const struct ps_texts *names)
{
    for (size_t i = 0; row && i < PS_MIN(row->count, 64); i++)
        for (size_t k = 0; k < names->count; k++)
            if (ps_string_is(row->cells[i], names->items[k]) && !ps_number_is_valid(row->cells[i]))
                return true;
    return false;
}

static bool is_label_of(const struct ps_schema *like, const char *column)
{
    for (const struct ps_field *field = like->fields; field < like->fields + like->field_count;
         field++)
        if (field->role != PS_FIELD_FEATURE && strcmp(ps_field_source(field, 0), column) == 0)
            return true;
    return false;
}

/* A file without a header has the columns of --like's data, perhaps without the labels. */
static int recall_names(struct ps_texts *names, struct ps_intake *sink, struct ps_arena *arena,
                        const struct ps_csv_sample *sample, struct ps_error *err)
{
    const struct ps_schema *like = sink->import->like;
    struct ps_texts all = {0}, inputs = {0};
    for (size_t i = 0; i < like->origin.count; i++) {
        const struct ps_setting *item = &like->origin.items[i];
        if (strcmp(item->key, "column") == 0 &&
            (ps_texts_add(&all, arena, item->value, err) < 0 ||
             (!is_label_of(like, item->value) &&
              ps_texts_add(&inputs, arena, item->value, err) < 0)))
            return -1;
    }
    const struct ps_csv_sample_row *row = first_row(sample, false);
    bool is_data = row && !has_any_name(row, &all) && ps_csv_data_evidence(sample, row);
    struct ps_texts recalled = all.count == sample->width ? all : inputs;
    if (is_data && recalled.count == sample->width)
        *names = recalled;
    return 0;
}

static int take_header(struct ps_csv_layout *layout, struct ps_arena *arena,
                       const struct ps_csv_sample_row *row, struct ps_error *err)
{
    layout->has_header = true;
    for (size_t i = 0; i < row->used_count; i++) {
        struct ps_span name = row->cells[i];
        if (i == 0 && PS_STARTS_WITH(name, "# "))
            name = ps_string_from(name, 2);
        name = ps_string_trim(name);
        const char *copy = ps_arena_copy(arena, name.data, name.size, err);
        if (!copy || ps_texts_add(&layout->names, arena, copy, err) < 0)
            return -1;
    }
    return 0;
}

/* Refuses a second header row, such as one of units. Under --like the encoder refuses its texts. */
static int check_for_units(const struct ps_intake *sink, const struct ps_csv_sample *sample,
                           const struct ps_csv_sample_row *row, struct ps_error *err)
{
    if (row == ps_csv_sample_end(sample) || row->is_comment || sink->import->data_line ||
        sink->import->like || ps_csv_data_evidence(sample, row))
        return 0;
    const struct ps_span *evidence = ps_csv_header_evidence(sink, sample, row);
    if (!evidence)
        return 0;
    return ps_fail_usage(
        err,
        "line %ju has `%s` above numbers, so it looks like a header or units; say where "
        "the data starts with --data-line, or where the header is with --header-line",
        (uintmax_t)row->line, ps_string_quote(*evidence).text);
}

/* `row` is the first sampled row that is neither header nor preamble. Blank rows may precede it. */
static int find_data(struct ps_csv_layout *layout, const struct ps_intake *sink,
                     struct ps_arena *arena, const struct ps_csv_sample *sample,
                     const struct ps_csv_sample_row *row, struct ps_error *err)
{
    if (sink->import->data_line)
        layout->data_line = sink->import->data_line;
    else if (row > sample->rows)
        layout->data_line = row[-1].line + 1;
    if (check_for_units(sink, sample, row, err) < 0)
        return -1;
    layout->is_numeric = ps_arena_allocate(arena, layout->names.count, sizeof(bool), err);
    if (!layout->is_numeric)
        return -1;
    while (row < ps_csv_sample_end(sample) && row->line < layout->data_line)
        row++;
    for (size_t i = 0; i < layout->names.count; i++)
        layout->is_numeric[i] = ps_csv_column_is_numeric(sink, sample, row, i);
    return 0;
}

static int find_header(struct ps_csv_layout *layout, const struct ps_intake *sink,
                       struct ps_arena *arena, const struct ps_csv_sample *sample,
                       struct ps_error *err)
{
    const struct ps_import *options = sink->import;
    bool has_names = layout->names.count > 0;
    if (has_names && sample->count == 0 && !options->header_line) /* its rows are all empty */
        return find_data(layout, sink, arena, sample, sample->rows, err);
    const struct ps_csv_sample_row *row =
        options->header_line ? sample->rows : first_row(sample, has_names);
    if (options->header_line && (sample->count == 0 || row->line != options->header_line))
        return ps_fail_usage(err, "--header-line: line %ju is blank, or not among the first",
                             (uintmax_t)options->header_line);
    if (!row)
        return ps_fail(err, "it holds no table: its first lines are all blank, titles or comments");
    layout->preamble_count = (size_t)(row - sample->rows);
    const struct ps_span *evidence = ps_csv_data_evidence(sample, row);
    if (!has_names && row->error)
        return ps_fail(err, "line %ju: %s", (uintmax_t)row->line, row->error);
    if (!has_names && !options->header_line &&
        ps_csv_check_header(sink, sample, row, layout->dialect.separator, err) < 0)
        return -1;
    if (!has_names && take_header(layout, arena, row, err) < 0)
        return -1;
    if (layout->names.count == 0)
        return ps_fail(err, "line %ju names no column", (uintmax_t)row->line);
    if (!has_names || options->header_line || (!evidence && has_any_name(row, &layout->names)))
        layout->header_line = row++->line;
    return find_data(layout, sink, arena, sample, row, err);
}

int ps_csv_layout_detect(struct ps_csv_layout *layout, struct ps_intake *sink,
                         struct ps_arena *arena, struct ps_span text, bool is_complete,
                         struct ps_error *err)
{
    const struct ps_import *options = sink->import;
    *layout = (struct ps_csv_layout){.dialect = {PS_IMPORT_SEPARATOR_BYTES[options->separator],
                                                 options->no_quotes, options->quotes}};
    if (options->format == PS_IMPORT_TSV)
        layout->dialect.separator = '\t';
    struct ps_csv_head head = {text, is_complete, options->header_line};
    if (!options->header_line)
        head.first_line = options->columns ? options->data_line : 1;
    if (PS_STARTS_WITH(text, "sep=") && text.size > 5 && text.data[5] == '\n') { /* Excel's hint */
        if (!layout->dialect.separator)
            layout->dialect.separator = (char)text.data[4];
        head.first_line = PS_MAX(head.first_line, 2);
    }
    layout->data_line = head.first_line;
    struct ps_csv_sample sample = {0};
    int result = ps_csv_sample_take(&sample, &layout->dialect, &head, err);
    if (result == 0 && options->columns)
        result = ps_string_split(&layout->names, arena, options->columns, ",", err);
    else if (result == 0 && options->like && !options->header_line)
        result = recall_names(&layout->names, sink, arena, &sample, err);
    if (result == 0)
        result = find_header(layout, sink, arena, &sample, err);
    ps_arena_free(&sample.arena);
    return result;
}
