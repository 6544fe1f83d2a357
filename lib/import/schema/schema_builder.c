#include "import/schema/schema_builder.h"

#include "import/schema/labels.h"
#include "import/schema/option_checks.h"
#include "import/schema/time_columns.h"
#include "import/schema/type_inference.h"

#include <stdlib.h>

static bool is_wanted(const struct ps_sink *sink, const struct ps_column *column)
{
    const struct ps_column_stats *stats = &column->stats;
    if (column->is_dropped || column->is_known)
        return false;
    if (ps_column_matches_any(column, &sink->fields))
        return true;
    if (column->role == PS_FIELD_LABEL)
        return !column->is_tentative || stats->labels.count > 1 || sink->labels.count > 0 ||
               sink->import->classes;
    if (column->holds_row_numbers && column->role == PS_FIELD_FEATURE && sink->fields.count == 0 &&
        column->name == column->source && !ps_settings_find(&sink->import->type, column->name)) {
        ps_log_printf(
            sink->log, PS_LOG_NOTE,
            "the first column has no name and numbers the rows, so it is left out; --rename "
            "%s=NAME keeps it",
            column->name);
        return false;
    }
    uint64_t value_count = stats->counts.numbers + stats->counts.numerals + stats->counts.arrays +
                           stats->counts.booleans + stats->counts.texts + stats->counts.text_lists +
                           stats->counts.times + stats->counts.time_lists;
    if (column->is_tentative && column->role == PS_FIELD_FEATURE && value_count == 0)
        return false;
    return column->role == PS_FIELD_TARGET || (sink->fields.count == 0 && !column->is_optional);
}

static const char *joined_name(const struct ps_sink *sink, const struct ps_column *column)
{
    const struct ps_settings *join = &sink->import->join;
    for (size_t i = 0; column->role != PS_FIELD_LABEL && i < join->count; i++)
        if (ps_column_matches(column, join->items[i].value) &&
            (column->role == PS_FIELD_FEATURE ||
             ps_string_is_among(join->items[i].value, &sink->targets)))
            return join->items[i].key;
    return NULL;
}

static int add_column(struct ps_sink *sink, struct ps_column *column)
{
    struct ps_schema *schema = &sink->schema;
    const char *joined = joined_name(sink, column), *name = joined ? joined : column->name;
    int position = ps_schema_find(schema, name);
    if (position >= 0 && !(joined && joined_name(sink, sink->mappings[position].columns[0])))
        return ps_fail_usage(sink->err, "two fields are named `%s`; use --rename or --drop", name);
    if (position < 0 && schema->field_count == PS_FIELDS_MAX)
        return ps_fail_usage(sink->err,
                             "there are more than %d fields, which is the limit; use --join, "
                             "--fields or --drop",
                             PS_FIELDS_MAX);
    size_t f = position < 0 ? schema->field_count++ : (size_t)position;
    struct ps_field *field = &schema->fields[f];
    struct ps_field_mapping *mapping = &sink->mappings[f];
    field->name = name;
    field->role = column->role;
    if (ps_columns_push(sink, &mapping->columns, &mapping->column_count, column) < 0)
        return -1;
    bool is_renamed = joined || strcmp(name, column->source) != 0;
    return is_renamed ? ps_texts_add(&field->sources, &sink->arena, column->source, sink->err) : 0;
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
    return strcmp(text, "]") == 0 && ps_shape_is_valid(shape);
}

/* Parses TYPE, TYPE[SIZE,...], TYPE[] or, to keep the dtype, only the brackets. */
static bool parse_type(const char *text, struct ps_field *field)
{
    static const char *const forms[PS_FORM_COUNT] = {
        [PS_FORM_TEXT] = "text", [PS_FORM_BYTES] = "bytes", [PS_FORM_JPEG] = "jpeg"};
    const char *brackets = text + strcspn(text, "[");
    struct ps_span name = ps_string_trim(ps_string_between(text, brackets));
    bool is_list = strcmp(brackets, "[]") == 0, is_known = name.size == 0;
    for (enum ps_field_form form = PS_FORM_TEXT; form < PS_FORM_COUNT; form++) {
        if (forms[form] && ps_string_is(name, forms[form])) {
            *field = (struct ps_field){
                .name = field->name, .role = field->role, .sources = field->sources};
            field->form = is_list ? PS_FORM_TEXTS : form;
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

/* Whether a key of --type applies to the field. A pattern matches only plain features. A label,
 * target or joined field must be named exactly, and not by a name that another field has. */
static bool is_meant(const struct ps_sink *sink, const struct ps_field *field,
                     const struct ps_column *first, const char *key)
{
    bool is_joined = joined_name(sink, first);
    if (!is_joined && field->role == PS_FIELD_FEATURE)
        return ps_column_matches(first, key);
    return ps_schema_find(&sink->schema, key) < 0 &&
           (strcasecmp(key, field->name) == 0 ||
            (!is_joined && strcasecmp(key, first->source) == 0));
}

static const char *given_type(const struct ps_sink *sink, const struct ps_field *field,
                              const struct ps_field_mapping *mapping)
{
    const struct ps_settings *types = &sink->import->type;
    const char *type = ps_settings_find(types, field->name);
    for (size_t i = types->count; !type && i-- > 0;)
        if (is_meant(sink, field, mapping->columns[0], types->items[i].key))
            type = types->items[i].value;
    return type;
}

static int type_field(struct ps_sink *sink, struct ps_field *field,
                      const struct ps_field_mapping *mapping)
{
    struct ps_column *first = mapping->columns[0];
    const char *type = given_type(sink, field, mapping);
    bool is_joined = joined_name(sink, first), is_target = field->role == PS_FIELD_TARGET;
    if (field->role == PS_FIELD_LABEL && type)
        return ps_fail_usage(
            sink->err, "--type: `%s` is a label, which has classes; --target makes it a number",
            field->name);
    if (field->role == PS_FIELD_LABEL)
        return ps_labels_define_classes(sink, first, field);
    int is_time = is_joined || is_target ? 0 : ps_time_columns_type(sink, first, field, type);
    if (is_time != 0)
        return PS_MIN(is_time, 0);
    if (!type && !is_joined && !is_target) {
        int result = ps_column_type_infer(sink, first, field);
        if (result == 0)
            ps_time_columns_suggest(sink, first, field);
        field->spelling = ps_column_type_spelling(first, field, false);
        return result;
    }
    if (is_joined)
        field->shape = (struct ps_shape){1, {mapping->column_count}};
    else
        ps_column_type_shape(sink, first, field);
    field->dtype = is_joined || is_target ? PS_F32 : field->dtype;
    if (type && !parse_type(type, field))
        return ps_fail_usage(sink->err,
                             "--type: expected u8, i8, i16, i32, i64, f32 or f64, perhaps with "
                             "[SIZE,...] or [], or else text, text[], date, date[], timestamp, "
                             "timestamp[], bytes or jpeg; not `%s`",
                             type);
    if (is_target && (field->form != PS_FORM_ARRAY || field->dtype != PS_F32))
        return ps_fail_usage(sink->err, "the target `%s` must be f32 of one shape, and is %s",
                             field->name, ps_field_type(field).text);
    if (is_joined &&
        (field->form != PS_FORM_ARRAY || ps_shape_count(&field->shape) != mapping->column_count))
        return ps_fail_usage(sink->err, "--join makes `%s` of %zu numbers, which is not %s",
                             field->name, mapping->column_count, ps_field_type(field).text);
    field->spelling = ps_column_type_spelling(first, field, !type || *type != '[');
    bool has_lists = first->stats.counts.literals > 0 || first->stats.has_native_lists;
    if (field->form == PS_FORM_TEXTS && !has_lists)
        ps_sink_store_option(sink, PS_ORIGIN_BARE_ITEMS, field->name);
    bool has_scalars = is_joined || (field->form == PS_FORM_ARRAY && field->shape.rank == 0);
    for (size_t i = 0; has_scalars && i < mapping->column_count; i++)
        if (ps_column_type_resolve_mark(sink, mapping->columns[i]) < 0)
            return -1;
    return 0;
}

static int compare_columns(const void *a, const void *b)
{
    return strverscmp((*(struct ps_column *const *)a)->name, (*(struct ps_column *const *)b)->name);
}

/* So that a later --keep-new does not take these columns for new ones. `columns` is scratch space.
 */
static void note_left_out(struct ps_sink *sink, struct ps_column **columns)
{
    size_t count = 0;
    for (size_t i = 0; !sink->first_csv && i < sink->column_count; i++) {
        struct ps_column *column = sink->columns[i];
        bool is_unchosen = sink->fields.count > 0 && column->role == PS_FIELD_FEATURE &&
                           !ps_column_matches_any(column, &sink->fields);
        if (!column->is_known && !column->is_optional && (column->is_dropped || is_unchosen))
            columns[count++] = column;
    }
    qsort(columns, count, sizeof(struct ps_column *), compare_columns);
    for (size_t i = 0; i < count; i++)
        ps_sink_store_option(sink, PS_ORIGIN_LEFT_OUT, columns[i]->source);
}

static int choose_fields(struct ps_sink *sink)
{
    size_t count = sink->column_count, capacity = PS_MIN(count, PS_FIELDS_MAX);
    struct ps_column **order =
        ps_arena_copy(&sink->arena, sink->columns, count * sizeof(struct ps_column *), sink->err);
    sink->schema.fields =
        ps_arena_allocate(&sink->arena, capacity, sizeof *sink->schema.fields, sink->err);
    sink->mappings = ps_arena_allocate(&sink->arena, capacity, sizeof *sink->mappings, sink->err);
    if (!order || !sink->schema.fields || !sink->mappings)
        return -1;
    if (sink->sorts_columns)
        qsort(order, count, sizeof(struct ps_column *), compare_columns);
    /* The columns that --fields names come first, in its order. */
    for (size_t k = 0; k <= sink->fields.count; k++) {
        const char *pattern = k < sink->fields.count ? sink->fields.items[k] : NULL;
        for (size_t i = 0; i < count; i++) {
            if (!order[i] || (pattern && !ps_column_matches(order[i], pattern)))
                continue;
            if (is_wanted(sink, order[i]) && add_column(sink, order[i]) < 0)
                return -1;
            order[i] = NULL;
        }
    }
    note_left_out(sink, order);
    return 0;
}

static int type_fields(struct ps_sink *sink)
{
    for (size_t i = 0; i < sink->column_count; i++) {
        const struct ps_column_stats *stats = &sink->columns[i]->stats;
        sink->proven_marks |= stats->counts.texts == 0 ? stats->proven_marks : 0;
    }
    for (size_t f = 0; f < sink->schema.field_count; f++)
        if (type_field(sink, &sink->schema.fields[f], &sink->mappings[f]) < 0)
            return -1;
    return 0;
}

int ps_schema_of_new_columns(struct ps_sink *sink)
{
    return choose_fields(sink) < 0 ? -1 : type_fields(sink);
}

int ps_schema_from_stats(struct ps_sink *sink)
{
    const struct ps_import *options = sink->import;
    bool has_label = false, has_images = false;
    for (size_t i = 0; i < sink->column_count; i++) {
        const struct ps_column *column = sink->columns[i];
        has_label |= column->role == PS_FIELD_LABEL ||
                     (column->role == PS_FIELD_TARGET && column->class_count > 0);
        has_images |= column->stats.counts.images > 0;
    }
    if (ps_import_check_columns(sink) < 0 || choose_fields(sink) < 0)
        return -1;
    if (sink->schema.field_count == 0)
        return ps_fail(sink->err, "no column is left to import");
    if (!has_label && (options->classes || options->map_label.count))
        return ps_fail_usage(
            sink->err, "--%s is given, but the data has no labels; --label names their column",
            options->classes ? "classes" : "map-label");
    if (!has_images && options->resize)
        return ps_fail_usage(sink->err,
                             "--resize is given, but the data has no JPEG, PNG or WebP images");
    if (type_fields(sink) < 0)
        return -1;
    /* A later import --like this shard reads its data with the same options. */
    static const char *const marks[] = {[PS_MARK_POINT] = "point", [PS_MARK_COMMA] = "comma"};
    ps_sink_store_option(sink, "resize", options->resize);
    ps_sink_store_option(sink, "missing", options->missing);
    ps_sink_store_option(sink, "item-separator", options->item_separator);
    ps_sink_store_option(sink, "decimal", marks[options->decimal]);
    for (size_t i = 0; i < sink->header.count; i++)
        ps_sink_store_option(sink, "column", sink->header.items[i]);
    return 0;
}
