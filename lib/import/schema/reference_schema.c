#include "import/sink/record_sink.h"

#include <strings.h>

static bool field_matches(const struct ps_field *field, const char *pattern)
{
    return ps_column_matches(&(struct ps_column){ps_field_source(field, 0), field->name}, pattern);
}

static int check_role(const struct ps_schema *like, const char *name, enum ps_field_role role,
                      struct ps_error *err)
{
    for (size_t f = 0; name && f < like->field_count; f++)
        if (like->fields[f].role == role && field_matches(&like->fields[f], name))
            return 0;
    const char *option = role == PS_FIELD_LABEL ? "label" : "target";
    return name ? ps_fail_usage(
                      err,
                      "--%s: the data of --like has no %s `%s`; --rename gives a column its name",
                      option, option, name)
                : 0;
}

int ps_like_check_options(const struct ps_intake *in, struct ps_error *err)
{
    const struct ps_import *o = in->import;
    const char *other = o->type.count   ? "type"
                        : o->join.count ? "join"
                        : o->classes    ? "classes"
                        : o->fields     ? "fields"
                                        : NULL;
    if (other)
        return ps_fail_usage(err, "--%s does not go with --like, which gives the fields", other);
    return check_role(o->like, o->target, PS_FIELD_TARGET, err);
}

/* A column that --rename has changed answers only to its new name. */
static struct ps_column *column_named(struct ps_intake *in, const char *name)
{
    for (size_t i = 0; in->import->rename.count > 0 && i < in->column_count; i++)
        if (in->columns[i]->name != in->columns[i]->source &&
            strcasecmp(in->columns[i]->name, name) == 0)
            return in->columns[i];
    struct ps_column *column = ps_intake_find(in, name);
    return column && column->name == column->source ? column : NULL;
}

/* A field that was renamed is found under either name, and first under that which --rename gives.
 */
static struct ps_column *find_column(struct ps_intake *in, const struct ps_field *field, size_t i)
{
    struct ps_column *by_name = field->sources.count == 1 ? column_named(in, field->name) : NULL;
    struct ps_column *by_source = column_named(in, ps_field_source(field, i));
    return !by_source || (by_name && by_name->name != by_name->source) ? by_name : by_source;
}

static bool is_dropped(const struct ps_intake *in, const struct ps_field *field)
{
    for (size_t i = 0; i < in->drop.count; i++)
        if (field_matches(field, in->drop.items[i]))
            return true;
    return false;
}

static bool is_found_label(struct ps_intake *in, const struct ps_field *field)
{
    return field->role != PS_FIELD_FEATURE && !is_dropped(in, field) && find_column(in, field, 0);
}

bool ps_like_finds_label(struct ps_intake *in)
{
    for (size_t f = 0; f < in->import->like->field_count; f++)
        if (is_found_label(in, &in->import->like->fields[f]))
            return true;
    return false;
}

/* Data without labels is for prediction. */
static int choose_fields(struct ps_intake *in, struct ps_error *err)
{
    const struct ps_schema *like = in->import->like;
    struct ps_schema *schema = &in->schema;
    *schema = (struct ps_schema){
        ps_arena_allocate(&in->arena, like->field_count, sizeof *schema->fields, err), 0,
        like->origin};
    in->bindings = ps_arena_allocate(&in->arena, like->field_count, sizeof *in->bindings, err);
    if (!schema->fields || !in->bindings || check_role(like, in->label, PS_FIELD_LABEL, err) < 0)
        return -1;
    for (const struct ps_field *field = like->fields; field < like->fields + like->field_count;
         field++) {
        if (is_dropped(in, field) ||
            (field->role != PS_FIELD_FEATURE && !find_column(in, field, 0)))
            continue;
        struct ps_binding *binding = &in->bindings[schema->field_count];
        schema->fields[schema->field_count++] = *field;
        binding->column_count = PS_MAX(field->sources.count, 1);
        if (!(binding->columns = ps_arena_allocate(&in->arena, binding->column_count,
                                                   sizeof(struct ps_column *), err)))
            return -1;
    }
    if (schema->field_count > 0)
        return 0;
    ps_error_set(err, PS_ERROR_FAILED, "no field of --like is left to import");
    ps_plan_list_columns(in, err);
    return -1;
}

/* Channels first has as many values as channels last. */
int ps_like_check_axes(const struct ps_field *field, const struct ps_column *column,
                       const struct ps_cell *cell, struct ps_error *err)
{
    const struct ps_shape *shape =
        cell->kind == PS_CELL_NUMBERS || cell->kind == PS_CELL_NUMERALS ? cell->shape : NULL;
    if (!shape || shape->rank < 2 || shape->rank != field->shape.rank ||
        ps_shape_equal(shape, &field->shape))
        return 0;
    return ps_fail(err, "`%s` has the shape %s, where --like has %s", column->source,
                   ps_shape_text(shape).text, ps_shape_text(&field->shape).text);
}

int ps_like_bind(struct ps_intake *in, struct ps_error *err)
{
    const struct ps_schema *like = in->import->like;
    if (!in->bindings && choose_fields(in, err) < 0)
        return -1;
    in->bound_column_count = in->column_count;
    for (size_t f = 0; f < in->schema.field_count; f++) {
        struct ps_binding *binding = &in->bindings[f];
        for (size_t i = 0; i < binding->column_count; i++)
            if (!binding->columns[i])
                binding->columns[i] = find_column(in, &in->schema.fields[f], i);
        const struct ps_column *first = binding->columns[0];
        if (first && ps_like_check_axes(&in->schema.fields[f], first, &first->cell, err) < 0)
            return ps_fail_within(err, "%s", in->place.name);
    }
    for (const struct ps_field *field = like->fields; field < like->fields + like->field_count;
         field++) {
        if (!is_found_label(in, field) || ps_schema_find(&in->schema, field->name) >= 0)
            continue;
        ps_error_set(err, PS_ERROR_FAILED,
                     "it has `%s`, and the first record has not; --drop '%s' leaves it out",
                     field->name, field->name);
        ps_intake_locate(in, err);
        return -1;
    }
    return in->has_open_columns ? 0 : ps_like_check_bound(in, err);
}

bool ps_like_leaves_out(const struct ps_intake *in, const struct ps_column *column)
{
    for (size_t f = 0; f < in->schema.field_count; f++)
        for (size_t i = 0; i < in->bindings[f].column_count; i++)
            if (in->bindings[f].columns[i] == column)
                return false;
    return in->import->like && in->bindings;
}

int ps_like_check_bound(const struct ps_intake *in, struct ps_error *err)
{
    for (size_t f = 0; f < in->schema.field_count; f++) {
        for (size_t i = 0; i < in->bindings[f].column_count; i++) {
            if (in->bindings[f].columns[i])
                continue;
            ps_error_set(err, PS_ERROR_FAILED,
                         "the input has no column `%s`, which --like needs (see --rename)",
                         ps_field_source(&in->schema.fields[f], i));
            ps_plan_list_columns(in, err);
            return -1;
        }
    }
    return 0;
}
