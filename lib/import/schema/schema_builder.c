#include "import/sink/record_sink.h"

#include <stdlib.h>
#include <strings.h>

enum { COLUMNS_SHOWN = 50 };

void ps_columns_append_names(const struct ps_intake *sink, struct ps_error *err)
{
    for (size_t i = 0; i < PS_MIN(sink->column_count, COLUMNS_SHOWN); i++)
        ps_error_append(err, "%s`%s`", i ? ", " : "; the columns are ", sink->columns[i]->source);
    ps_error_append(err, "%s", sink->column_count > COLUMNS_SHOWN ? ", ..." : "");
}

static int fail_without_column(const struct ps_intake *sink, const char *option, const char *name,
                               struct ps_error *err)
{
    ps_error_set(err, PS_ERROR_USAGE, "--%s: there is no column `%s`", option, name);
    ps_columns_append_names(sink, err);
    return -1;
}

static int check_pattern(const struct ps_intake *sink, const char *option, const char *pattern,
                         struct ps_error *err)
{
    for (size_t i = 0; pattern && i < sink->column_count; i++)
        if (ps_column_matches(sink->columns[i], pattern))
            return 0;
    return pattern ? fail_without_column(sink, option, pattern, err) : 0;
}

/* --rename takes no patterns, and only the input's own names. */
static int check_old_name(const struct ps_intake *sink, const char *name, struct ps_error *err)
{
    for (size_t i = 0; i < sink->column_count; i++)
        if (strcasecmp(sink->columns[i]->source, name) == 0)
            return 0;
    return fail_without_column(sink, "rename", name, err);
}

static bool names_a_join(const struct ps_import *options, const char *name)
{
    for (size_t i = 0; i < options->join.count; i++)
        if (strcasecmp(options->join.items[i].key, name) == 0)
            return true;
    return false;
}

/* A misspelled name must not pass for one that has had its effect. */
static int check_patterns(const struct ps_intake *sink, struct ps_error *err)
{
    const struct ps_import *options = sink->import;
    int result = check_pattern(sink, "label", sink->label, err) < 0
                     ? -1
                     : check_pattern(sink, "target", options->target, err);
    for (size_t i = 0; result == 0 && i < sink->fields.count; i++)
        result = check_pattern(sink, "fields", sink->fields.items[i], err);
    for (size_t i = 0; result == 0 && i < sink->drop.count; i++)
        result = check_pattern(sink, "drop", sink->drop.items[i], err);
    for (size_t i = 0; result == 0 && i < options->rename.count; i++)
        result = check_old_name(sink, options->rename.items[i].key, err);
    for (size_t i = 0; result == 0 && i < options->join.count; i++)
        result = check_pattern(sink, "join", options->join.items[i].value, err);
    for (size_t i = 0; result == 0 && i < options->type.count; i++)
        if (!names_a_join(options, options->type.items[i].key))
            result = check_pattern(sink, "type", options->type.items[i].key, err);
    return result;
}

static bool is_wanted(const struct ps_intake *sink, const struct ps_column *column)
{
    const struct ps_survey *stats = &column->survey;
    if (column->is_dropped)
        return false;
    if (ps_column_is_among(column, &sink->fields))
        return true;
    if (column->role == PS_FIELD_LABEL)
        return !column->is_tentative || stats->labels.count > 1 || sink->label ||
               sink->import->classes;
    if (column->holds_row_numbers && column->role == PS_FIELD_FEATURE && sink->fields.count == 0 &&
        column->name == column->source && !ps_settings_find(&sink->import->type, column->name)) {
        ps_log_say(sink->log, PS_LOG_NOTE,
                   "the first column has no name and numbers the rows, so it is left out; --rename "
                   "%s=NAME keeps it",
                   column->name);
        return false;
    }
    if (column->is_tentative && column->role == PS_FIELD_FEATURE && ps_column_stats_is_empty(stats))
        return false;
    return column->role == PS_FIELD_TARGET || (sink->fields.count == 0 && !column->is_optional);
}

static const char *joined_name(const struct ps_intake *sink, const struct ps_column *column)
{
    const struct ps_settings *join = &sink->import->join;
    for (size_t i = 0; column->role != PS_FIELD_LABEL && i < join->count; i++)
        if (ps_column_matches(column, join->items[i].value) &&
            (column->role == PS_FIELD_FEATURE ||
             strcasecmp(join->items[i].value, sink->import->target) == 0))
            return join->items[i].key;
    return NULL;
}

static int add_column(struct ps_intake *sink, struct ps_column *column, struct ps_error *err)
{
    struct ps_schema *schema = &sink->schema;
    const char *joined = joined_name(sink, column), *name = joined ? joined : column->name;
    int position = ps_schema_find(schema, name);
    if (position >= 0 && !(joined && joined_name(sink, sink->mappings[position].columns[0])))
        return ps_fail_usage(err, "two fields are named `%s`; use --rename or --drop", name);
    if (position < 0 && schema->field_count == PS_FIELDS_MAX)
        return ps_fail_usage(
            err,
            "there are more than %d fields, which is the limit; use --join, --fields or --drop",
            PS_FIELDS_MAX);
    size_t f = position < 0 ? schema->field_count++ : (size_t)position;
    struct ps_field *field = &schema->fields[f];
    struct ps_field_mapping *mapping = &sink->mappings[f];
    field->name = name;
    field->role = column->role;
    struct ps_column **slot = ps_arena_push(&sink->arena, &mapping->columns, &mapping->column_count,
                                            sizeof(struct ps_column *), err);
    if (!slot)
        return -1;
    *slot = column;
    return joined || strcmp(name, column->source) != 0
               ? ps_texts_add(&field->sources, &sink->arena, column->source, err)
               : 0;
}

static bool parse_shape(const char *text, struct ps_shape *shape)
{
    *shape = (struct ps_shape){0};
    for (text++; shape->rank < PS_RANK_MAX; text++) {
        char *end;
        shape->sizes[shape->rank++] = strtoull(text, &end, 10);
        text = end + strspn(end, " ");
        if (*text != ',')
            break;
    }
    return strcmp(text, "]") == 0 && ps_shape_is_sound(shape);
}

/* TYPE, TYPE[SIZE,...], TYPE[] or, to keep the type, just the brackets. */
static bool parse_type(const char *text, struct ps_field *field)
{
    static const char *const forms[PS_FORM_COUNT] = {
        [PS_FORM_TEXT] = "text", [PS_FORM_BYTES] = "bytes", [PS_FORM_JPEG] = "jpeg"};
    const char *brackets = text + strcspn(text, "[");
    struct ps_span name =
        ps_string_trim((struct ps_span){(const uint8_t *)text, (size_t)(brackets - text)});
    bool is_list = strcmp(brackets, "[]") == 0, is_known = name.size == 0;
    for (enum ps_field_form form = PS_FORM_TEXT; form < PS_FORM_COUNT; form++) {
        if (forms[form] && ps_string_is(name, forms[form])) {
            *field = (struct ps_field){field->name, field->role,
                                       .form = is_list ? PS_FORM_TEXTS : form, field->sources};
            return !*brackets || (is_list && form == PS_FORM_TEXT);
        }
    }
    for (enum ps_dtype dtype = 0; dtype < PS_DTYPE_COUNT; dtype++) {
        if (ps_string_is(name, ps_dtype_name(dtype))) {
            field->dtype = dtype;
            is_known = true;
        }
    }
    if (*brackets || field->form != PS_FORM_LIST)
        field->form = is_list ? PS_FORM_LIST : PS_FORM_ARRAY;
    if (is_list)
        field->shape.rank = 0;
    return is_known && (!*brackets || is_list || parse_shape(brackets, &field->shape));
}

/* A pattern is for the plain features. Other fields must be named, and not by another's name. */
static bool is_meant(const struct ps_intake *sink, const struct ps_field *field,
                     const struct ps_column *first, const char *key)
{
    bool is_joined = joined_name(sink, first);
    if (!is_joined && field->role == PS_FIELD_FEATURE)
        return ps_column_matches(first, key);
    return ps_schema_find(&sink->schema, key) < 0 &&
           (strcasecmp(key, field->name) == 0 ||
            (!is_joined && strcasecmp(key, first->source) == 0));
}

static const char *given_type(const struct ps_intake *sink, const struct ps_field *field,
                              const struct ps_field_mapping *mapping)
{
    const struct ps_settings *types = &sink->import->type;
    const char *type = ps_settings_find(types, field->name);
    for (size_t i = types->count; !type && i-- > 0;)
        if (is_meant(sink, field, mapping->columns[0], types->items[i].key))
            type = types->items[i].value;
    return type;
}

static int type_field(struct ps_intake *sink, struct ps_field *field,
                      const struct ps_field_mapping *mapping, struct ps_error *err)
{
    struct ps_column *first = mapping->columns[0];
    const char *type = given_type(sink, field, mapping);
    bool is_joined = joined_name(sink, first), is_target = field->role == PS_FIELD_TARGET;
    if (field->role == PS_FIELD_LABEL)
        return type ? ps_fail_usage(
                          err,
                          "--type: `%s` is a label, which has classes; --target makes it a number",
                          field->name)
                    : ps_labels_define_classes(sink, first, field, err);
    if (!type && !is_joined && !is_target) {
        int result = ps_column_type_infer(sink, first, field, err);
        field->spelling = ps_column_type_spelling(first, field, false);
        return result;
    }
    if (is_joined)
        field->shape = (struct ps_shape){1, {mapping->column_count}};
    else
        ps_column_type_shape(sink, first, field);
    field->dtype = is_joined || is_target ? PS_F32 : field->dtype;
    if (type && !parse_type(type, field))
        return ps_fail_usage(
            err,
            "--type: expected u8, i8, i16, i32, i64, f32 or f64, perhaps with [SIZE,...] "
            "or [], or else text, text[], bytes or jpeg; not `%s`",
            type);
    if (is_target && (field->form != PS_FORM_ARRAY || field->dtype != PS_F32))
        return ps_fail_usage(err, "the target `%s` must be f32 of one shape, and is %s",
                             field->name, ps_field_type(field).text);
    if (is_joined &&
        (field->form != PS_FORM_ARRAY || ps_shape_count(&field->shape) != mapping->column_count))
        return ps_fail_usage(err, "--join makes `%s` of %zu numbers, which is not %s", field->name,
                             mapping->column_count, ps_field_type(field).text);
    field->spelling = ps_column_type_spelling(first, field, !type || *type != '[');
    if (field->form == PS_FORM_TEXTS && first->survey.literal_count == 0 &&
        !first->survey.has_native_lists &&
        ps_settings_add(&sink->schema.origin, &sink->arena,
                        (struct ps_setting){PS_ORIGIN_BARE_ITEMS, field->name}, err) < 0)
        return -1;
    bool has_scalars = is_joined || (field->form == PS_FORM_ARRAY && field->shape.rank == 0);
    for (size_t i = 0; has_scalars && i < mapping->column_count; i++)
        if (ps_column_type_resolve_mark(sink, mapping->columns[i], err) < 0)
            return -1;
    return 0;
}

static int compare_columns(const void *a, const void *b)
{
    return strverscmp((*(struct ps_column *const *)a)->name, (*(struct ps_column *const *)b)->name);
}

static int choose_fields(struct ps_intake *sink, struct ps_error *err)
{
    size_t count = sink->column_count, room = PS_MIN(count, PS_FIELDS_MAX);
    struct ps_column **order =
        ps_arena_copy(&sink->arena, sink->columns, count * sizeof(struct ps_column *), err);
    sink->schema.fields = ps_arena_allocate(&sink->arena, room, sizeof *sink->schema.fields, err);
    sink->mappings = ps_arena_allocate(&sink->arena, room, sizeof *sink->mappings, err);
    if (!order || !sink->schema.fields || !sink->mappings)
        return -1;
    if (sink->sorts_columns)
        qsort(order, count, sizeof(struct ps_column *), compare_columns);
    /* Those that --fields names come first, in its order. */
    for (size_t k = 0; k <= sink->fields.count; k++) {
        for (size_t i = 0; i < count; i++) {
            if (!order[i] ||
                (k < sink->fields.count && !ps_column_matches(order[i], sink->fields.items[k])))
                continue;
            if (is_wanted(sink, order[i]) && add_column(sink, order[i], err) < 0)
                return -1;
            order[i] = NULL;
        }
    }
    return sink->schema.field_count > 0 ? 0 : ps_fail(err, "no column is left to import");
}

static int note_origin(struct ps_intake *sink, struct ps_error *err)
{
    const struct ps_import *options = sink->import;
    const struct ps_setting kept[] = {{"resize", options->resize},
                                      {"missing", options->missing},
                                      {"item-separator", options->item_separator},
                                      {"decimal", !options->decimal                   ? NULL
                                                  : options->decimal == PS_MARK_COMMA ? "comma"
                                                                                      : "point"}};
    for (size_t i = 0; i < PS_COUNT_OF(kept) + sink->header.count; i++) {
        struct ps_setting item =
            i < PS_COUNT_OF(kept)
                ? kept[i]
                : (struct ps_setting){"column", sink->header.items[i - PS_COUNT_OF(kept)]};
        if (item.value && ps_settings_add(&sink->schema.origin, &sink->arena, item, err) < 0)
            return -1;
    }
    return 0;
}

int ps_schema_from_stats(struct ps_intake *sink, struct ps_error *err)
{
    bool has_label = false, has_images = false;
    for (size_t i = 0; i < sink->column_count; i++) {
        const struct ps_column *column = sink->columns[i];
        sink->proven_marks |= column->survey.text_count == 0 ? column->survey.proven_marks : 0;
        has_label |= column->role == PS_FIELD_LABEL;
        has_images |= column->survey.image_count > 0;
    }
    if (check_patterns(sink, err) < 0 || choose_fields(sink, err) < 0)
        return -1;
    if (!has_label && (sink->import->classes || sink->import->map_label.count))
        return ps_fail_usage(
            err, "--%s is given, but the data has no labels; --label names their column",
            sink->import->classes ? "classes" : "map-label");
    if (!has_images && sink->import->resize)
        return ps_fail_usage(err, "--resize is given, but the data has no JPEG or PNG images");
    for (size_t f = 0; f < sink->schema.field_count; f++)
        if (type_field(sink, &sink->schema.fields[f], &sink->mappings[f], err) < 0)
            return -1;
    return note_origin(sink, err);
}
