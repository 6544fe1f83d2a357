#include "import/schema/reference_schema.h"

#include "import/schema/schema_builder.h"
#include "schema/schema_union.h"

enum { NAMES_SHOWN_MAX = 20 };

const struct ps_field *ps_reference_field_of(const struct ps_schema *like, const char *column)
{
    for (size_t f = 0; f < like->field_count; f++)
        if (strcmp(ps_field_source(&like->fields[f], 0), column) == 0)
            return &like->fields[f];
    return NULL;
}

static bool matches_any(const struct ps_field *field, const struct ps_texts *patterns)
{
    struct ps_column column = {ps_field_source(field, 0), field->name};
    return ps_column_matches_any(&column, patterns);
}

static bool has_role(const struct ps_schema *like, const char *name, enum ps_field_role role)
{
    for (size_t f = 0; f < like->field_count; f++)
        if (like->fields[f].role == role &&
            matches_any(&like->fields[f], &(struct ps_texts){&name, 1}))
            return true;
    return false;
}

/* Checks the items of --label or --target, each a name or else a list of names. */
static int check_roles(struct ps_sink *sink, const struct ps_texts *items, enum ps_field_role role)
{
    const struct ps_schema *like = sink->import->like;
    const char *option = role == PS_FIELD_LABEL ? "label" : "target";
    for (size_t i = 0; i < items->count; i++) {
        struct ps_texts names = {0};
        if (!has_role(like, items->items[i], role) &&
            ps_string_split(&names, &sink->arena, items->items[i], ",", sink->err) < 0)
            return -1;
        for (size_t k = 0; k < names.count; k++)
            if (!has_role(like, names.items[k], role))
                return ps_fail_usage(
                    sink->err,
                    "--%s: the data of --like has no %s `%s`; --rename gives a column its name",
                    option, option, names.items[k]);
    }
    return 0;
}

static struct ps_field *field_given_f64(const struct ps_schema *like, struct ps_setting type)
{
    for (struct ps_field *f = like->fields; f < like->fields + like->field_count; f++)
        if (strcasecmp(f->name, type.key) == 0 && strcmp(type.value, "f64") == 0)
            return f;
    return NULL;
}

int ps_reference_allow_fractions(struct ps_import *options, struct ps_schema *copy,
                                 struct ps_arena *arena, struct ps_error *err)
{
    if (!options->like || options->type.count == 0)
        return 0;
    if (ps_schema_copy(copy, arena, options->like, err) < 0)
        return -1;
    struct ps_settings others = {0};
    for (size_t i = 0; i < options->type.count; i++) {
        struct ps_field *field = field_given_f64(copy, options->type.items[i]);
        if (field && ps_field_can_gain_fractions(field))
            ps_field_allow_fractions(field);
        /* A daily script keeps the option after the day that needed it. */
        bool is_met = field && strcmp(ps_field_type(field).text, "f64") == 0;
        if (!is_met && ps_settings_add(&others, arena, options->type.items[i], err) < 0)
            return -1;
    }
    options->like = copy;
    options->type = others;
    return 0;
}

int ps_reference_check_options(const struct ps_import *options, struct ps_error *err)
{
    static const char *const names[] = {"type", "join", "classes", "fields"};
    const bool is_given[] = {options->type.count && !options->keeps_new,
                             options->join.count && !options->keeps_new, options->classes,
                             options->fields};
    for (size_t i = 0; i < PS_COUNT_OF(names); i++)
        if (is_given[i])
            return ps_fail_usage(err, "--%s cannot be used with --like, which gives the fields",
                                 names[i]);
    return 0;
}

/* A column that --rename has changed answers only to its new name. */
static struct ps_column *column_named(struct ps_sink *sink, const char *name)
{
    for (size_t i = 0; sink->import->rename.count > 0 && i < sink->column_count; i++)
        if (sink->columns[i]->name != sink->columns[i]->source &&
            strcasecmp(sink->columns[i]->name, name) == 0)
            return sink->columns[i];
    struct ps_column *column = ps_columns_find(sink, name);
    return column && column->name == column->source ? column : NULL;
}

/* A renamed field is found under either name. A column that --rename has named wins. */
static struct ps_column *find_column(struct ps_sink *sink, const struct ps_field *field, size_t i)
{
    struct ps_column *by_name = field->sources.count == 1 ? column_named(sink, field->name) : NULL;
    struct ps_column *by_source = column_named(sink, ps_field_source(field, i));
    return !by_source || (by_name && by_name->name != by_name->source) ? by_name : by_source;
}

static bool is_found_label(struct ps_sink *sink, const struct ps_field *field)
{
    return field->role != PS_FIELD_FEATURE && !matches_any(field, &sink->drop) &&
           find_column(sink, field, 0);
}

bool ps_reference_finds_label(struct ps_sink *sink)
{
    for (size_t f = 0; f < sink->import->like->field_count; f++)
        if (is_found_label(sink, &sink->import->like->fields[f]))
            return true;
    return false;
}

/* Labels that the input lacks are omitted, as such data is for prediction. */
static int choose_fields(struct ps_sink *sink)
{
    const struct ps_schema *like = sink->import->like;
    struct ps_schema *schema = &sink->schema;
    if (ps_schema_copy(schema, &sink->arena,
                       &(struct ps_schema){.import_options = like->import_options}, sink->err) < 0)
        return -1;
    schema->fields =
        ps_arena_allocate(&sink->arena, like->field_count, sizeof *like->fields, sink->err);
    sink->mappings =
        ps_arena_allocate(&sink->arena, like->field_count, sizeof *sink->mappings, sink->err);
    if (!schema->fields || !sink->mappings ||
        check_roles(sink, &sink->import->target, PS_FIELD_TARGET) < 0 ||
        (sink->labels.count > 0 && check_roles(sink, &sink->import->label, PS_FIELD_LABEL) < 0))
        return -1;
    for (size_t f = 0; f < like->field_count; f++) {
        const struct ps_field *field = &like->fields[f];
        bool is_dropped = matches_any(field, &sink->drop);
        if (is_dropped && !sink->first_csv)
            ps_sink_store_option(sink, PS_ORIGIN_LEFT_OUT, ps_field_source(field, 0));
        if (is_dropped || (field->role != PS_FIELD_FEATURE && !is_found_label(sink, field)))
            continue;
        struct ps_field_mapping *mapping = &sink->mappings[schema->field_count];
        schema->fields[schema->field_count++] = *field;
        size_t count = PS_MAX(field->sources.count, 1);
        mapping->column_count = count;
        mapping->columns =
            ps_arena_allocate(&sink->arena, count, sizeof(struct ps_column *), sink->err);
        if (!mapping->columns)
            return -1;
    }
    if (schema->field_count > 0)
        return 0;
    ps_error_set(sink->err, PS_ERROR_FAILED, "no field of --like is left to import");
    return ps_columns_append_names(sink);
}

int ps_reference_check_axes(const struct ps_sink *sink, const struct ps_field *field,
                            const struct ps_column *column, const struct ps_cell *cell)
{
    const struct ps_shape *shape =
        cell->kind == PS_CELL_NUMBERS || cell->kind == PS_CELL_NUMERALS ? cell->shape : NULL;
    if (!sink->import->like || !shape || shape->rank < 2 || shape->rank != field->shape.rank ||
        ps_shape_equal(shape, &field->shape))
        return 0;
    return ps_fail(sink->err, "`%s` has the shape %s, where --like has %s", column->source,
                   ps_shape_to_text(shape).text, ps_shape_to_text(&field->shape).text);
}

static int fail_without_column(const struct ps_sink *sink, const char *name)
{
    ps_error_set(sink->err, PS_ERROR_FAILED,
                 "the input has no column `%s`, which --like needs (see --rename)", name);
    return ps_columns_append_names(sink);
}

/* An input with none of the features is other data, not data with some columns missing. */
static int check_mapped(const struct ps_sink *sink)
{
    const char *lacking = NULL, *id = sink->import->id;
    bool has_feature = false;
    for (size_t f = 0; f < sink->schema.field_count; f++) {
        const struct ps_field *field = &sink->schema.fields[f];
        bool is_id = id && strcasecmp(field->name, id) == 0;
        for (size_t i = 0; i < sink->mappings[f].column_count; i++) {
            if (sink->mappings[f].columns[i])
                has_feature |= field->role == PS_FIELD_FEATURE && !is_id;
            else if (is_id || !ps_field_can_be_missing(field))
                return fail_without_column(sink, ps_field_source(field, i));
            else if (!lacking)
                lacking = ps_field_source(field, i);
        }
    }
    return lacking && !has_feature ? fail_without_column(sink, lacking) : 0;
}

/* Starts zeroed. */
struct name_list {
    struct ps_error text; /* serves as a string builder */
    size_t count;
};

static void list_name(struct name_list *list, const char *name)
{
    if (list->count++ < NAMES_SHOWN_MAX)
        ps_error_append(&list->text, "%s`%.40s`", list->count > 1 ? ", " : "", name);
}

static void log_names(const struct ps_sink *sink, enum ps_log_level level, const char *heading,
                      struct name_list *list, const char *remedy)
{
    if (list->count > NAMES_SHOWN_MAX)
        ps_error_append(&list->text, " and %zu more", list->count - NAMES_SHOWN_MAX);
    if (list->count > 0)
        ps_log_printf(sink->log, level, "%s: %s%s", heading, list->text.text, remedy);
}

static void report(const struct ps_sink *sink)
{
    const struct ps_schema *like = sink->import->like;
    struct name_list features = {0}, labels = {0}, known = {0}, new = {0};
    for (size_t f = 0; f < sink->schema.field_count; f++)
        for (size_t i = 0; i < sink->mappings[f].column_count; i++)
            if (!sink->mappings[f].columns[i])
                list_name(&features, ps_field_source(&sink->schema.fields[f], i));
    for (const struct ps_field *f = like->fields; f < like->fields + like->field_count; f++)
        if (f->role != PS_FIELD_FEATURE && ps_schema_find(&sink->schema, f->name) < 0 &&
            !matches_any(f, &sink->drop))
            list_name(&labels, f->name);
    for (size_t i = 0; i < sink->column_count; i++) {
        const struct ps_column *column = sink->columns[i];
        bool is_unnamed =
            column->is_tentative && (sink->first_csv || column->role != PS_FIELD_FEATURE);
        if (!column->is_dropped && !column->is_optional && !is_unnamed && !column->is_mapped)
            list_name(column->is_known ? &known : &new, column->source);
    }
    log_names(sink, PS_LOG_WARNING,
              "columns of --like that the input lacks, so that every value is missing", &features,
              "; see --rename and --drop");
    log_names(sink, PS_LOG_NOTE, "labels of --like that the input lacks", &labels, "");
    log_names(sink, PS_LOG_NOTE, "columns left out, as from the data of --like", &known, "");
    log_names(sink, PS_LOG_NOTE, "new columns left out", &new, "; --keep-new keeps them");
}

int ps_reference_map_columns(struct ps_sink *sink)
{
    const struct ps_schema *like = sink->import->like;
    bool is_first = !sink->mappings;
    if (is_first && choose_fields(sink) < 0)
        return -1;
    sink->mapped_column_count = sink->column_count;
    for (size_t f = 0; f < sink->schema.field_count; f++) {
        struct ps_field_mapping *mapping = &sink->mappings[f];
        for (size_t i = 0; i < mapping->column_count; i++) {
            if (!mapping->columns[i])
                mapping->columns[i] = find_column(sink, &sink->schema.fields[f], i);
            if (mapping->columns[i])
                mapping->columns[i]->is_mapped = true;
        }
        const struct ps_column *first = mapping->columns[0];
        if (first &&
            ps_reference_check_axes(sink, &sink->schema.fields[f], first, &first->cell) < 0)
            return ps_fail_prefix(sink->err, "%s", sink->place.name);
    }
    for (size_t f = 0; f < like->field_count; f++) {
        const char *name = like->fields[f].name;
        if (is_found_label(sink, &like->fields[f]) && ps_schema_find(&sink->schema, name) < 0)
            return ps_sink_fail(
                sink, sink->err,
                "it has `%s`, which the first record lacks; --drop '%s' leaves it out", name, name);
    }
    if (!sink->has_open_columns && check_mapped(sink) < 0)
        return -1;
    if (is_first && sink->is_live && !sink->has_open_columns) { /* the pipe may never end */
        report(sink);
        sink->has_reported_columns = true;
    }
    return 0;
}

bool ps_reference_allows_lacking(const struct ps_sink *sink, const struct ps_column *column,
                                 const char *file)
{
    if (!sink->import->like || sink->is_inferring || !column->is_mapped)
        return sink->import->like != NULL;
    for (size_t f = 0; f < sink->schema.field_count; f++)
        for (size_t i = 0; i < sink->mappings[f].column_count; i++)
            if (sink->mappings[f].columns[i] == column &&
                !ps_field_can_be_missing(&sink->schema.fields[f]))
                return false;
    ps_log_printf(sink->log, PS_LOG_WARNING,
                  "%s lacks the column `%s`, so its values there are missing", file,
                  column->source);
    return true;
}

int ps_reference_finish(const struct ps_sink *sink)
{
    if (check_mapped(sink) < 0)
        return -1;
    if (!sink->has_reported_columns)
        report(sink);
    return 0;
}

/* `option` is --type or --join, and `pattern` is a column that it names. */
static int check_names_new_column(const struct ps_sink *sink, const char *option,
                                  const char *pattern)
{
    for (size_t i = 0; i < sink->column_count; i++)
        if (!sink->columns[i]->is_known && ps_column_matches(sink->columns[i], pattern))
            return 0;
    return ps_fail_usage(sink->err,
                         "--%s: there is no new column `%s`, and --like gives the other fields",
                         option, pattern);
}

int ps_reference_add_new_columns(struct ps_sink *sink, struct ps_schema *extended)
{
    const struct ps_import *options = sink->import;
    for (size_t i = 0; i < options->join.count; i++)
        if (check_names_new_column(sink, "join", options->join.items[i].value) < 0)
            return -1;
    for (size_t i = 0; i < options->type.count; i++)
        if (!ps_string_is_key(options->type.items[i].key, &options->join) &&
            check_names_new_column(sink, "type", options->type.items[i].key) < 0)
            return -1;
    if (ps_schema_of_new_columns(sink) < 0 ||
        ps_schema_copy(extended, &sink->arena, options->like, sink->err) < 0)
        return -1;
    const struct ps_schema *new = &sink->schema;
    struct name_list names = {0};
    for (const struct ps_field *f = new->fields; f < new->fields + new->field_count; f++) {
        if (ps_schema_find(extended, f->name) >= 0)
            return ps_fail_usage(sink->err, "--like has a field `%s` already", f->name);
        if (PS_ARENA_APPEND(&sink->arena, extended->fields, extended->field_count, *f, sink->err) <
            0)
            return -1;
        list_name(&names, f->name);
    }
    if (extended->field_count > PS_FIELDS_MAX)
        return ps_fail_usage(sink->err,
                             "with the new columns there are more than %d fields, which is the "
                             "limit; use --join or --drop",
                             PS_FIELDS_MAX);
    for (size_t i = 0; i < new->import_options.count; i++)
        if (ps_settings_add(&extended->import_options, &sink->arena, new->import_options.items[i],
                            sink->err) < 0)
            return -1;
    log_names(sink, PS_LOG_NOTE, "new fields", &names, "");
    sink->schema = (struct ps_schema){0};
    sink->mappings = NULL;
    return 0;
}
