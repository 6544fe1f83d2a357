#include "import/schema/reference_schema.h"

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

int ps_reference_check_options(const struct ps_import *options, struct ps_error *err)
{
    static const char *const names[] = {"type", "join", "classes", "fields"};
    const bool is_given[] = {options->type.count, options->join.count, options->classes,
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
    schema->import_options = like->import_options;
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
        if (field->role == PS_FIELD_FEATURE ? matches_any(field, &sink->drop)
                                            : !is_found_label(sink, field))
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

int ps_reference_map_columns(struct ps_sink *sink)
{
    const struct ps_schema *like = sink->import->like;
    if (!sink->mappings && choose_fields(sink) < 0)
        return -1;
    sink->mapped_column_count = sink->column_count;
    for (size_t f = 0; f < sink->schema.field_count; f++) {
        struct ps_field_mapping *mapping = &sink->mappings[f];
        for (size_t i = 0; i < mapping->column_count; i++)
            if (!mapping->columns[i])
                mapping->columns[i] = find_column(sink, &sink->schema.fields[f], i);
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
    return sink->has_open_columns ? 0 : ps_reference_check_mapped(sink);
}

bool ps_reference_omits(const struct ps_sink *sink, const struct ps_column *column)
{
    for (size_t f = 0; f < sink->schema.field_count; f++)
        for (size_t i = 0; i < sink->mappings[f].column_count; i++)
            if (sink->mappings[f].columns[i] == column)
                return false;
    return sink->import->like && sink->mappings;
}

int ps_reference_check_mapped(const struct ps_sink *sink)
{
    for (size_t f = 0; f < sink->schema.field_count; f++) {
        for (size_t i = 0; i < sink->mappings[f].column_count; i++) {
            if (sink->mappings[f].columns[i])
                continue;
            ps_error_set(sink->err, PS_ERROR_FAILED,
                         "the input has no column `%s`, which --like needs (see --rename)",
                         ps_field_source(&sink->schema.fields[f], i));
            return ps_columns_append_names(sink);
        }
    }
    return 0;
}
