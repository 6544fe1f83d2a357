#include "import/sink/columns.h"

#include "import/sink/state.h"

#include <fnmatch.h>

enum { COLUMNS_SHOWN = 50 };

static bool name_matches(const char *name, const char *pattern)
{
    return strcasecmp(name, pattern) == 0 || fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

bool ps_column_matches(const struct ps_column *column, const char *pattern)
{
    return name_matches(column->name, pattern) || name_matches(column->source, pattern);
}

bool ps_column_matches_any(const struct ps_column *column, const struct ps_texts *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (ps_column_matches(column, patterns->items[i]))
            return true;
    return false;
}

void ps_column_suggest_label(const struct ps_sink *sink, struct ps_column *column)
{
    if (sink->labels.count == 0 && sink->targets.count == 0 && !column->is_dropped)
        column->role = PS_FIELD_LABEL;
}

int ps_columns_push(struct ps_sink *sink, struct ps_column ***array, size_t *count,
                    struct ps_column *column)
{
    if (!ps_arena_push(&sink->arena, array, count, sizeof(struct ps_column *), sink->err))
        return -1;
    (*array)[*count - 1] = column;
    return 0;
}

static int index_name(struct ps_sink *sink, struct ps_column *column, const char *name)
{
    struct ps_span folded = ps_string_normalise(&sink->folded, ps_text_span(name), true);
    int64_t number = ps_dictionary_add(&sink->folded_names, folded, sink->err);
    if (number < (int64_t)sink->folded_count)
        return number < 0 ? -1 : 0;
    return ps_columns_push(sink, &sink->by_folded_name, &sink->folded_count, column);
}

static struct ps_column *find_folded(struct ps_sink *sink, struct ps_span name)
{
    struct ps_span folded = ps_string_normalise(&sink->folded, name, true);
    int64_t number = ps_dictionary_find(&sink->folded_names, folded);
    return number >= 0 ? ps_sink_column(sink, sink->by_folded_name[number]) : NULL;
}

static int add_known(struct ps_sink *sink, const char *name)
{
    struct ps_span folded = ps_string_normalise(&sink->folded, ps_text_span(name), true);
    return ps_dictionary_add(&sink->known_names, folded, sink->err) < 0 ? -1 : 0;
}

int ps_columns_list_known(struct ps_sink *sink, const struct ps_schema *like)
{
    for (const struct ps_field *f = like->fields; f < like->fields + like->field_count; f++)
        for (size_t i = 0; i <= f->sources.count; i++)
            if (add_known(sink, i < f->sources.count ? f->sources.items[i] : f->name) < 0)
                return -1;
    const struct ps_settings *options = &like->import_options;
    for (const struct ps_setting *o = options->items; o < options->items + options->count; o++)
        if ((strcmp(o->key, "column") == 0 || strcmp(o->key, PS_ORIGIN_LEFT_OUT) == 0) &&
            add_known(sink, o->value) < 0)
            return -1;
    return 0;
}

static void apply_options(const struct ps_sink *sink, struct ps_column *column)
{
    const struct ps_import *options = sink->import;
    column->name = column->source;
    for (size_t i = 0; i < options->rename.count; i++)
        if (strcasecmp(options->rename.items[i].key, column->source) == 0)
            column->name = options->rename.items[i].value;
    column->mark = sink->decimal;
    column->is_dropped = ps_column_matches_any(column, &sink->drop);
    if (ps_column_matches_any(column, &sink->targets))
        column->role = PS_FIELD_TARGET;
    else if (ps_column_matches_any(column, &sink->labels))
        column->role = PS_FIELD_LABEL;
    else if (ps_column_matches(column, "label") || ps_column_matches(column, "image/class/label"))
        ps_column_suggest_label(sink, column);
}

/* Under --like a record may spell a key in another case, unless case tells two fields apart. */
static struct ps_column *find_case_variant(struct ps_sink *sink, struct ps_span source)
{
    const struct ps_schema *like = sink->import->like;
    struct ps_column *column = like && sink->has_open_columns ? find_folded(sink, source) : NULL;
    if (!column || column->cell.kind || !ps_string_is(source, column->source))
        return NULL;
    size_t field_count = 0;
    for (size_t f = 0; f < like->field_count; f++)
        field_count += strcasecmp(like->fields[f].name, column->name) == 0;
    return field_count < 2 ? column : NULL;
}

struct ps_column *ps_columns_get(struct ps_sink *sink, struct ps_span source)
{
    int64_t number = ps_dictionary_find(&sink->sources, source);
    struct ps_column *column =
        number >= 0 ? sink->columns[number] : find_case_variant(sink, source);
    if (column)
        return column;
    if (sink->block) {
        ps_error_set(sink->err, PS_ERROR_USAGE, "a fork cannot add a column");
        return NULL;
    }
    if (sink->column_count == PS_COLUMNS_MAX || source.size > PS_NAME_SIZE_MAX ||
        !ps_string_is_utf8(source)) {
        ps_error_set(sink->err, PS_ERROR_FAILED,
                     "the column `%s` is over the limit of %d columns, or its name "
                     "is not UTF-8 of up to %d bytes",
                     ps_string_quote(source).text, PS_COLUMNS_MAX, PS_NAME_SIZE_MAX);
        return NULL;
    }
    struct ps_span name = ps_string_normalise(&sink->name, source, false);
    const char *copy = ps_arena_copy(&sink->arena, name.data, name.size, sink->err);
    column = ps_arena_allocate(&sink->arena, 1, sizeof *column, sink->err);
    if (!copy || !column)
        return NULL;
    column->source = copy;
    column->index = sink->column_count;
    apply_options(sink, column);
    struct ps_span folded = ps_string_normalise(&sink->folded, ps_text_span(column->name), true);
    column->is_known = ps_dictionary_find(&sink->known_names, folded) >= 0;
    if (index_name(sink, column, column->name) < 0 ||
        index_name(sink, column, column->source) < 0 ||
        ps_columns_push(sink, &sink->columns, &sink->column_count, column) < 0)
        return NULL;
    return ps_dictionary_add(&sink->sources, source, sink->err) < 0 ? NULL : column;
}

struct ps_column *ps_columns_find(struct ps_sink *sink, const char *name)
{
    int64_t number = ps_dictionary_find(&sink->sources, ps_text_span(name));
    return number >= 0 ? sink->columns[number] : find_folded(sink, ps_text_span(name));
}

int ps_columns_append_names(const struct ps_sink *sink)
{
    for (size_t i = 0; i < PS_MIN(sink->column_count, COLUMNS_SHOWN); i++)
        ps_error_append(sink->err, "%s`%s`", i ? ", " : "; the columns are ",
                        sink->columns[i]->source);
    ps_error_append(sink->err, "%s", sink->column_count > COLUMNS_SHOWN ? ", ..." : "");
    return -1;
}
