#include "import/readers/csv/layout.h"

#include "import/input/stream.h"
#include "import/readers/csv/header_detection.h"

/* Titles, and the details of an export, fill few of a row's cells. */
static bool is_preamble(const struct ps_table_sample *s, const struct ps_sample_row *row,
                        bool may_be_data)
{
    if (row->fault)
        return !may_be_data && row->fault != PS_ROW_TOO_WIDE && s->filled_max > 0 && s->width > 1;
    if (may_be_data)
        return row->count != s->width && (row->is_comment || row->filled_count == 1);
    if (row->is_comment && (row->count != s->width || row->filled_count == 1))
        return true;
    if (row->is_comment) /* numpy.savetxt writes its header so */
        return row + 1 < ps_table_sample_end(s) && !ps_header_sign_of_data(s, row + 1);
    if (row->used_count < s->filled_max && row->count + 1 != s->width && row->count != s->width)
        return true;
    bool is_index_header =
        row->count == s->width && row->cells[0].size == 0 && row->filled_count + 1 == s->filled_max;
    return !is_index_header && row->filled_count < s->filled_max &&
           row->filled_count <= PS_MAX(2, s->filled_max / 2);
}

static const struct ps_sample_row *first_row(const struct ps_table_sample *s, bool may_be_data)
{
    const struct ps_sample_row *row = s->rows;
    while (row < ps_table_sample_end(s) && is_preamble(s, row, may_be_data))
        row++;
    return row < ps_table_sample_end(s) ? row : NULL;
}

static bool has_any_name(const struct ps_sample_row *row, const struct ps_texts *names)
{
    for (size_t i = 0; row && i < PS_MIN(row->count, 64); i++)
        for (size_t k = 0; k < names->count; k++)
            if (ps_word_is(row->cells[i], names->items[k]) && !ps_word_is_number(row->cells[i]))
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

/* A table without a header has the columns that --like's had, perhaps but for its labels. */
static int recall_names(struct ps_texts *names, struct ps_intake *in, struct ps_arena *arena,
                        const struct ps_table_sample *s, struct ps_error *err)
{
    const struct ps_schema *like = in->import->like;
    struct ps_texts all = {0}, inputs = {0};
    for (size_t i = 0; i < like->origin.count; i++) {
        const struct ps_setting *item = &like->origin.items[i];
        if (strcmp(item->key, "column") == 0 &&
            (ps_texts_add(&all, arena, item->value, err) < 0 ||
             (!is_label_of(like, item->value) &&
              ps_texts_add(&inputs, arena, item->value, err) < 0)))
            return -1;
    }
    const struct ps_sample_row *row = first_row(s, false);
    if (row && !has_any_name(row, &all) && ps_header_sign_of_data(s, row))
        *names = all.count == s->width ? all : inputs.count == s->width ? inputs : *names;
    return 0;
}

static int take_header(struct ps_table_layout *layout, struct ps_arena *arena,
                       const struct ps_sample_row *row, struct ps_error *err)
{
    layout->has_header = true;
    for (size_t i = 0; i < row->used_count; i++) {
        struct ps_span name = row->cells[i];
        if (i == 0 && PS_STARTS_WITH(name, "# "))
            name = (struct ps_span){name.data + 2, name.size - 2};
        name = ps_word_trim(name);
        const char *copy = ps_arena_copy(arena, name.data, name.size, err);
        if (!copy || ps_texts_add(&layout->names, arena, copy, err) < 0)
            return -1;
    }
    return 0;
}

/* Under --like, a text where a number belongs is refused later. */
static int check_for_units(const struct ps_intake *in, const struct ps_table_sample *s,
                           const struct ps_sample_row *row, struct ps_error *err)
{
    if (row == ps_table_sample_end(s) || row->is_comment || in->import->data_line ||
        in->import->like || ps_header_sign_of_data(s, row))
        return 0;
    const struct ps_span *sign = ps_header_sign_of_heading(in, s, row);
    if (!sign)
        return 0;
    return ps_fail_usage(
        err,
        "line %ju has `%s` above numbers, so it looks like a header or units; say where "
        "the data starts with --data-line, or where the header is with --header-line",
        (uintmax_t)row->line, ps_word_quote(*sign).text);
}

/* `row` is the first of the sample that is neither header nor preamble. Empty rows may precede it.
 */
static int find_data(struct ps_table_layout *layout, const struct ps_intake *in,
                     struct ps_arena *arena, const struct ps_table_sample *s,
                     const struct ps_sample_row *row, struct ps_error *err)
{
    if (in->import->data_line)
        layout->data_line = in->import->data_line;
    else if (row > s->rows)
        layout->data_line = row[-1].line + 1;
    if (check_for_units(in, s, row, err) < 0)
        return -1;
    layout->is_numeric = ps_arena_allocate(arena, layout->names.count, sizeof(bool), err);
    if (!layout->is_numeric)
        return -1;
    while (row < ps_table_sample_end(s) && row->line < layout->data_line)
        row++;
    for (size_t i = 0; i < layout->names.count; i++)
        layout->is_numeric[i] = ps_header_column_is_numeric(in, s, row, i);
    return 0;
}

static int find_header(struct ps_table_layout *layout, const struct ps_intake *in,
                       struct ps_arena *arena, const struct ps_table_sample *s,
                       struct ps_error *err)
{
    const struct ps_import *o = in->import;
    bool has_names = layout->names.count > 0;
    if (has_names && s->count == 0 && !o->header_line) /* its rows are all empty */
        return find_data(layout, in, arena, s, s->rows, err);
    const struct ps_sample_row *row = o->header_line ? s->rows : first_row(s, has_names);
    if (s->count == 0 || !row || (o->header_line && row->line != o->header_line))
        return o->header_line
                   ? ps_fail_usage(err, "--header-line: line %ju is blank, or not among the first",
                                   (uintmax_t)o->header_line)
                   : ps_fail(
                         err,
                         "it holds no table: its first lines are all blank, titles or comments");
    layout->passed_count = (size_t)(row - s->rows);
    const struct ps_span *sign = ps_header_sign_of_data(s, row);
    if (!has_names && row->fault)
        return ps_fail(err, "line %ju: %s", (uintmax_t)row->line, row->fault);
    if (!has_names && !o->header_line &&
        ps_header_check(in, s, row, layout->dialect.separator, err) < 0)
        return -1;
    if (!has_names && take_header(layout, arena, row, err) < 0)
        return -1;
    if (layout->names.count == 0)
        return ps_fail(err, "line %ju names no column", (uintmax_t)row->line);
    if (!has_names || o->header_line || (!sign && has_any_name(row, &layout->names)))
        layout->header_line = row++->line;
    return find_data(layout, in, arena, s, row, err);
}

int ps_table_layout_find(struct ps_table_layout *layout, struct ps_intake *in,
                         struct ps_arena *arena, struct ps_span text, bool is_whole,
                         struct ps_error *err)
{
    const struct ps_import *o = in->import;
    *layout = (struct ps_table_layout){
        .dialect = {.separator =
                        o->format == PS_IMPORT_TSV ? '\t' : PS_IMPORT_SEPARATOR_BYTES[o->separator],
                    .has_no_quotes = o->no_quotes,
                    .quotes = o->quotes}};
    struct ps_table_head head = {text, is_whole, o->header_line};
    if (!o->header_line)
        head.first_line = o->columns ? o->data_line : 1;
    if (PS_STARTS_WITH(text, "sep=") && text.size > 5 && text.data[5] == '\n') { /* Excel's hint */
        if (!layout->dialect.separator)
            layout->dialect.separator = (char)text.data[4];
        head.first_line = PS_MAX(head.first_line, 2);
    }
    layout->data_line = head.first_line;
    struct ps_table_sample s = {0};
    bool is_sound = ps_table_sample_take(&s, &layout->dialect, &head, err) == 0 &&
                    ps_words_split(&layout->names, arena, o->columns, ",", err) == 0 &&
                    (!o->like || o->columns || o->header_line ||
                     recall_names(&layout->names, in, arena, &s, err) == 0) &&
                    find_header(layout, in, arena, &s, err) == 0;
    ps_arena_free(&s.arena);
    return is_sound ? 0 : -1;
}
