#include "tensor/schema.h"

#include <string.h>

size_t ps_field_size(const struct ps_field *field)
{
    return ps_shape_count(&field->shape) * ps_dtype_size(field->dtype);
}

size_t ps_schema_record_size(const struct ps_schema *schema)
{
    size_t size = 0;
    for (size_t i = 0; i < schema->field_count; i++)
        size += ps_field_size(&schema->fields[i]);
    return size;
}

int ps_schema_find(const struct ps_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->field_count; i++)
        if (strcmp(schema->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

static int check_form(const struct ps_field *found, const struct ps_field *wanted,
                      struct ps_error *err)
{
    if (found->role != wanted->role)
        return ps_fail(err, "the field `%s` is %s label", found->name,
                       found->role == PS_FIELD_LABEL ? "unexpectedly a" : "not a");
    if (found->dtype != wanted->dtype || !ps_shape_equal(&found->shape, &wanted->shape))
        return ps_fail(err, "the field `%s` is %s %s, where %s %s is expected", found->name,
                       ps_dtype_name(found->dtype), ps_shape_text(&found->shape).text,
                       ps_dtype_name(wanted->dtype), ps_shape_text(&wanted->shape).text);
    if (!found->class_names || !wanted->class_names)
        return 0;
    for (size_t i = 0; i < PS_MIN(found->class_count, wanted->class_count); i++)
        if (strcmp(found->class_names[i], wanted->class_names[i]) != 0)
            return ps_fail(err, "class %zu of `%s` is `%s`, where `%s` is expected", i, found->name,
                           found->class_names[i], wanted->class_names[i]);
    return 0;
}

int ps_field_check_fit(const struct ps_field *found, const struct ps_field *wanted,
                       struct ps_error *err)
{
    if (found->class_count > wanted->class_count && wanted->role == PS_FIELD_LABEL)
        return ps_fail(err, "`%s` has labels up to %zu, which is out of range for %zu classes",
                       found->name, found->class_count - 1, wanted->class_count);
    return check_form(found, wanted, err);
}

int ps_schema_merge(struct ps_schema *schema, const struct ps_schema *other, struct ps_error *err)
{
    if (other->field_count != schema->field_count)
        return ps_fail(err, "it has %zu fields, where %zu are expected", other->field_count,
                       schema->field_count);
    for (size_t i = 0; i < schema->field_count; i++) {
        struct ps_field *ours = &schema->fields[i];
        const struct ps_field *theirs = &other->fields[i];
        if (strcmp(ours->name, theirs->name) != 0)
            return ps_fail(err, "field %zu is `%s`, where `%s` is expected", i + 1, theirs->name,
                           ours->name);
        if ((ours->class_names ? ps_field_check_fit : check_form)(theirs, ours, err) < 0)
            return -1;
        ours->class_count = PS_MAX(ours->class_count, theirs->class_count);
    }
    return 0;
}

void ps_schema_put(struct ps_buffer *buffer, const struct ps_schema *schema)
{
    ps_put_u32(buffer, schema->field_count);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct ps_field *field = &schema->fields[i];
        ps_put_text(buffer, field->name);
        ps_put_u8(buffer, field->role);
        ps_put_u8(buffer, field->dtype);
        ps_shape_put(buffer, &field->shape);
        ps_put_u32(buffer, field->class_count);
        size_t name_count = field->class_names ? field->class_count : 0;
        ps_put_u32(buffer, name_count);
        for (size_t k = 0; k < name_count; k++)
            ps_put_text(buffer, field->class_names[k]);
    }
}

static void get_field(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_field *field)
{
    field->name = ps_get_text(cursor, arena);
    field->role = ps_get_u8(cursor);
    field->dtype = ps_get_u8(cursor);
    ps_shape_get(cursor, &field->shape);
    field->class_count = ps_get_u32(cursor);
    size_t name_count;
    const char **names = ps_get_array(cursor, arena, &name_count, sizeof *names, 4);
    for (size_t k = 0; k < name_count; k++)
        names[k] = ps_get_text(cursor, arena);
    field->class_names = name_count ? names : NULL;

    bool is_feature = field->role == PS_FIELD_FEATURE && field->class_count == 0;
    bool is_label = field->role == PS_FIELD_LABEL && field->dtype == PS_I32 &&
                    field->shape.rank == 0 && field->class_count > 0 &&
                    field->class_count <= PS_CLASSES_MAX;
    ps_cursor_require(cursor, (is_feature || is_label) && field->dtype < PS_DTYPE_COUNT &&
                                  (name_count == 0 || name_count == field->class_count));
}

void ps_schema_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_schema *schema)
{
    schema->fields = ps_get_array(cursor, arena, &schema->field_count, sizeof *schema->fields, 15);
    ps_cursor_require(cursor, schema->field_count > 0 && schema->field_count <= PS_FIELDS_MAX);
    for (size_t i = 0; i < schema->field_count && !cursor->failed; i++)
        get_field(cursor, arena, &schema->fields[i]);
    if (cursor->failed ||
        !ps_cursor_require(cursor, ps_schema_record_size(schema) <= PS_RECORD_SIZE_MAX))
        schema->field_count = 0;
}
