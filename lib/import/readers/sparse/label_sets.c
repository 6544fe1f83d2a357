#include "import/readers/sparse/label_sets.h"

#include "import/schema/reference_schema.h"

enum {
    PLAUSIBLE_CLASSES_MAX = 1 << 16, /* each takes four bytes of every record */
    CLASSES_MAX = PS_RECORD_SIZE_MAX / sizeof(float) / 2,
};

static bool parse_class(struct ps_span text, int64_t *class)
{
    struct ps_number number;
    if (ps_number_parse_count(text, class))
        return true;
    if (!ps_number_parse_plain(text, &number) || !number.is_exact)
        return false;
    *class = number.i64;
    return number.i64 >= 0;
}

bool ps_label_sets_is_set(struct ps_span token)
{
    size_t count = 0;
    for (; token.size > 0; count++)
        if (!ps_number_parse_plain(ps_string_next_item(&token, ","), &(struct ps_number){0}))
            return false;
    return count > 1;
}

void ps_label_sets_recall(struct ps_label_sets *sets, const struct ps_sink *sink)
{
    const struct ps_schema *schema = sink->import->like ? sink->import->like : &sink->schema;
    const char *name = ps_settings_find(&schema->import_options, PS_MULTI_LABEL_OPTION);
    int position = name ? ps_schema_find(schema, name) : -1;
    *sets = (struct ps_label_sets){.is_multi_label = name != NULL, .is_list = true};
    if (position >= 0 && schema->fields[position].form == PS_FORM_ARRAY) {
        sets->is_list = false;
        sets->class_count = ps_shape_count(&schema->fields[position].shape);
    }
}

int ps_label_sets_parse(struct ps_buffer *classes, struct ps_span token, struct ps_error *err)
{
    classes->size = 0;
    for (struct ps_span rest = token; rest.size > 0;) {
        int64_t class;
        if (!parse_class(ps_string_next_item(&rest, ","), &class) ||
            token.data[token.size - 1] == ',')
            return ps_fail(err, "the labels `%s` are not integers from 0 up, with commas between",
                           ps_string_quote(token).text);
        ps_put_bytes_fast(classes, &class, sizeof class);
    }
    return ps_buffer_check(classes, err);
}

static int put_multi_hot(const struct ps_label_sets *sets, struct ps_sink *sink,
                         struct ps_column *column, struct ps_span classes,
                         struct ps_buffer *scratch)
{
    scratch->size = 0;
    float *targets = (float *)ps_buffer_extend(scratch, sets->class_count * sizeof *targets);
    if (!targets)
        return ps_fail(sink->err, "out of memory");
    memset(targets, 0, scratch->size);
    for (struct ps_cursor cursor = {classes}; cursor.rest.size > 0;) {
        uint64_t class = ps_get_u64(&cursor);
        if (class >= sets->class_count)
            return ps_fail(sink->err,
                           "the class %ju is not among the %ju classes, which count from 0; "
                           "--classes gives their number",
                           (uintmax_t) class, (uintmax_t)sets->class_count);
        targets[class] = 1;
    }
    ps_sink_put(sink, column, ps_cell_of_numbers(PS_F32, ps_buffer_span(scratch), NULL));
    return 0;
}

int ps_label_sets_put(struct ps_label_sets *sets, struct ps_sink *sink, struct ps_column *column,
                      struct ps_span classes, struct ps_buffer *scratch)
{
    if (sink->is_inferring) {
        for (struct ps_cursor cursor = {classes}; cursor.rest.size > 0;) {
            uint64_t class = ps_get_u64(&cursor);
            sets->class_count = PS_MAX(sets->class_count, class + 1);
        }
        return 0;
    }
    if (!sets->is_list)
        return put_multi_hot(sets, sink, column, classes, scratch);
    if (classes.size > 0)
        ps_sink_put(sink, column, ps_cell_of_numbers(PS_I64, classes, NULL));
    return 0;
}

static int count_classes(const struct ps_label_sets *sets, const struct ps_sink *sink,
                         uint64_t *count)
{
    const char *given = sink->import->classes;
    *count = PS_MAX(sets->class_count, 1);
    if (given && (!ps_text_to_u64(given, count) || *count - 1 >= CLASSES_MAX))
        return ps_fail_usage(sink->err,
                             "--classes: multi-label data takes a number of classes, from 1 to %d",
                             CLASSES_MAX);
    if (!given && *count > PLAUSIBLE_CLASSES_MAX)
        return ps_fail_usage(sink->err,
                             "the labels have %ju classes, and a multi-hot target takes four bytes "
                             "for each in every record; confirm their number with --classes, or "
                             "keep them as lists with --type 'label=i64[]'",
                             (uintmax_t)*count);
    return 0;
}

int ps_label_sets_define(const struct ps_label_sets *sets, struct ps_sink *sink)
{
    struct ps_column *column = sets->is_multi_label ? ps_columns_find(sink, "label") : NULL;
    if (!column)
        return 0;
    if (sink->import->map_label.count > 0)
        return ps_fail_usage(sink->err, "--map-label does not apply to multi-label data");
    const char *type = ps_settings_find(&sink->import->type, column->name);
    uint64_t count = 1;
    column->is_list =
        column->is_dropped || column->role == PS_FIELD_FEATURE || (type && strstr(type, "[]"));
    if (!column->is_list && count_classes(sets, sink, &count) < 0)
        return -1;
    ps_dictionary_free(&column->stats.labels);
    ps_dictionary_free(&column->stats.label_tokens);
    column->stats = (struct ps_column_stats){.counts.arrays = sink->record_count,
                                             .dtype = PS_I64,
                                             .shape = {1, {count}},
                                             .has_native_lists = true};
    column->role = column->is_list ? PS_FIELD_FEATURE : PS_FIELD_TARGET;
    column->class_count = column->is_list ? 0 : count;
    ps_sink_store_option(sink, PS_MULTI_LABEL_OPTION, column->name);
    return 0;
}
