#include "schema/schema.h"

#include "base/canonical_id.h"
#include "schema/field_usage.h"

#include <stdio.h>
#include <strings.h>

enum { SPELLING_SHIFT = 4, TIME_SHIFT = 6 }; /* within the byte of the form */
enum { HAS_USAGE = 0x80 };                   /* within the byte of the role */

size_t ps_field_size(const struct ps_field *field)
{
    if (field->form != PS_FORM_ARRAY)
        return sizeof(uint32_t);
    return ps_shape_count(&field->shape) * ps_dtype_size(field->dtype);
}

const char *ps_field_element_name(const struct ps_field *field)
{
    static const char *const times[] = {[PS_TIME_DATE] = "date", [PS_TIME_TIMESTAMP] = "timestamp"};
    return field->time ? times[field->time] : ps_dtype_name(field->dtype);
}

struct ps_type_text ps_field_type(const struct ps_field *field)
{
    static const char *const names[PS_FORM_COUNT] = {[PS_FORM_TEXT] = "text",
                                                     [PS_FORM_TEXTS] = "text []",
                                                     [PS_FORM_BYTES] = "bytes",
                                                     [PS_FORM_JPEG] = "jpeg"};
    const char *element = ps_field_element_name(field);
    struct ps_type_text type;
    if (names[field->form])
        snprintf(type.text, sizeof type.text, "%s", names[field->form]);
    else if (field->form == PS_FORM_ARRAY && field->shape.rank == 0)
        snprintf(type.text, sizeof type.text, "%s", element);
    else
        snprintf(type.text, sizeof type.text, "%.9s %s", element,
                 ps_shape_to_text(&field->shape).text);
    return type;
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

int ps_schema_find_given(const struct ps_schema *schema, const char *name, size_t *position,
                         struct ps_error *err)
{
    size_t match_count = 0;
    for (size_t f = 0; f < schema->field_count; f++) {
        if (strcasecmp(schema->fields[f].name, name) != 0)
            continue;
        *position = f;
        match_count++;
        if (strcmp(schema->fields[f].name, name) == 0)
            return 0;
    }
    if (match_count == 1)
        return 0;
    ps_error_set(err, PS_ERROR_USAGE, "there is no field `%s`", name);
    for (size_t f = 0; f < schema->field_count; f++)
        ps_error_append(err, "%s`%s`", f ? ", " : "; the fields are ", schema->fields[f].name);
    return -1;
}

/* Unnamed classes are their numbers, so a class named -1 cannot stand in for one of them. */
static int check_numbering(const struct ps_field *named, struct ps_error *err)
{
    double number;
    for (size_t i = 0; i < named->class_count; i++)
        if (ps_text_to_double(named->class_names[i], &number) && number != (double)i)
            return ps_fail(err,
                           "class %zu of `%s` is `%s` in one and `%zu` in the other" PS_LIKE_REMEDY,
                           i, named->name, named->class_names[i], i);
    return 0;
}

static bool is_same_class(const char *a, const char *b)
{
    bool x, y;
    if (ps_id_to_boolean(ps_text_span(a), &x) && ps_id_to_boolean(ps_text_span(b), &y))
        return x == y;
    return strcmp(a, b) == 0;
}

static int check_form(const struct ps_field *found, const struct ps_field *wanted,
                      struct ps_error *err)
{
    static const char *const roles[] = {"an input", "a label", "a target"};
    if (found->role != wanted->role)
        return ps_fail(err, "the field `%s` is %s, where %s is expected", found->name,
                       roles[found->role], roles[wanted->role]);
    if (found->form != wanted->form || found->dtype != wanted->dtype ||
        !found->time != !wanted->time || !ps_shape_equal(&found->shape, &wanted->shape))
        return ps_fail(err, "the field `%s` is %s, where %s is expected" PS_LIKE_REMEDY,
                       found->name, ps_field_type(found).text, ps_field_type(wanted).text);

    /* Arrays that were joined from columns in another order look alike, and are not. */
    const struct ps_texts *a = &found->sources, *b = &wanted->sources;
    for (size_t i = 0; a->count > 1 && a->count == b->count && i < a->count; i++)
        if (strcasecmp(a->items[i], b->items[i]) != 0)
            return ps_fail(err, "element %zu of `%s` is the column `%s`, where `%s` is expected", i,
                           found->name, a->items[i], b->items[i]);

    if (!found->class_names != !wanted->class_names)
        return check_numbering(found->class_names ? found : wanted, err);
    for (size_t i = 0; found->class_names && i < PS_MIN(found->class_count, wanted->class_count);
         i++)
        if (!is_same_class(found->class_names[i], wanted->class_names[i]))
            return ps_fail(err, "class %zu of `%s` is `%s`, where `%s` is expected", i, found->name,
                           found->class_names[i], wanted->class_names[i]);
    return 0;
}

int ps_field_check_compatible(const struct ps_field *found, const struct ps_field *wanted,
                              struct ps_error *err)
{
    if (found->class_count > wanted->class_count && wanted->role == PS_FIELD_LABEL)
        return ps_fail(err, "`%s` has labels up to %zu, which is out of range for %zu classes",
                       found->name, found->class_count - 1, wanted->class_count);
    if (check_form(found, wanted, err) < 0)
        return -1;
    if (found->spelling == PS_SPELLING_RESPELLED && !ps_field_is_canonical(wanted))
        return ps_fail(
            err,
            "`%s` has texts such as NA, 1.0, True or a list, to which the model's earlier "
            "version of pskit gave other keys" PS_LIKE_REMEDY,
            found->name);
    return 0;
}

/* Class names must cover the classes of every shard. With a laxer rule the result would depend on
 * the shards' order, as a field cannot have names for only some of its classes. */
int ps_field_merge(struct ps_field *ours, const struct ps_field *theirs, struct ps_error *err)
{
    int result = ours->class_names ? ps_field_check_compatible(theirs, ours, err)
                                   : check_form(theirs, ours, err);
    if (result < 0)
        return -1;
    if (theirs->class_names && theirs->class_count < ours->class_count)
        return ps_fail(err, "`%s` has names for %zu of the %zu classes" PS_LIKE_REMEDY,
                       theirs->name, theirs->class_count, ours->class_count);
    if (!ours->class_names)
        ours->class_names = theirs->class_names;
    ours->class_count = PS_MAX(ours->class_count, theirs->class_count);
    ours->spelling = PS_MAX(ours->spelling, theirs->spelling);
    ours->time = PS_MAX(ours->time, theirs->time);
    return 0;
}

void ps_schema_put(struct ps_buffer *buffer, const struct ps_schema *schema)
{
    ps_put_u32(buffer, 0); /* marks format 2 and later, as no field count is 0 */
    ps_settings_put(buffer, &schema->import_options);
    ps_put_u32(buffer, schema->field_count);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct ps_field *field = &schema->fields[i];
        ps_put_text(buffer, field->name);
        ps_put_u8(buffer, field->role | (field->usage ? HAS_USAGE : 0));
        ps_put_u8(buffer, field->dtype);
        ps_shape_put(buffer, &field->shape);
        ps_put_u32(buffer, field->class_count);
        ps_texts_put(buffer, (struct ps_texts){field->class_names,
                                               field->class_names ? field->class_count : 0});
        ps_put_u8(buffer,
                  field->form | field->spelling << SPELLING_SHIFT | field->time << TIME_SHIFT);
        ps_texts_put(buffer, field->sources);
        if (field->time)
            ps_put_text(buffer, field->time_format ? field->time_format : "");
        if (field->usage)
            ps_field_usage_put(buffer, field->usage);
    }
}

static bool is_valid(const struct ps_field *field)
{
    if (field->dtype >= PS_DTYPE_COUNT || field->form >= PS_FORM_COUNT ||
        field->time >= PS_TIME_KIND_COUNT ||
        (field->time && (field->dtype != PS_I64 || field->shape.rank > 0)) ||
        (field->form != PS_FORM_ARRAY &&
         (field->shape.rank > 0 || field->role != PS_FIELD_FEATURE)) ||
        (field->form > PS_FORM_LIST && field->dtype != PS_U8))
        return false;
    if (field->role == PS_FIELD_LABEL)
        return field->dtype == PS_I32 && field->shape.rank == 0 && field->class_count > 0 &&
               field->class_count <= PS_CLASSES_MAX;
    return field->class_count == 0 && (field->role == PS_FIELD_FEATURE ||
                                       (field->role == PS_FIELD_TARGET && field->dtype == PS_F32));
}

static void get_field(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_field *field,
                      bool is_extended)
{
    field->name = ps_get_text(cursor, arena);
    unsigned role = ps_get_u8(cursor);
    field->role = role % HAS_USAGE;
    field->dtype = ps_get_u8(cursor);
    ps_shape_get(cursor, &field->shape);
    field->class_count = ps_get_u32(cursor);
    struct ps_texts names = ps_texts_get(cursor, arena);
    field->class_names = names.count ? names.items : NULL;
    if (is_extended) {
        unsigned form = ps_get_u8(cursor);
        field->form = form % (1U << SPELLING_SHIFT);
        field->spelling = form % (1U << TIME_SHIFT) >> SPELLING_SHIFT;
        field->time = form >> TIME_SHIFT;
        field->sources = ps_texts_get(cursor, arena);
    }
    const char *time_format = field->time ? ps_get_text(cursor, arena) : NULL;
    field->time_format = time_format && *time_format ? time_format : NULL;
    field->usage = role & HAS_USAGE ? ps_field_usage_get(cursor, arena) : NULL;
    ps_cursor_require(cursor,
                      is_valid(field) && (names.count == 0 || names.count == field->class_count));
}

void ps_schema_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_schema *schema)
{
    struct ps_cursor ahead = *cursor;
    bool is_extended = ps_get_u32(&ahead) == 0;
    schema->import_options = (struct ps_settings){0};
    if (is_extended) {
        *cursor = ahead;
        ps_settings_get(cursor, arena, &schema->import_options);
    }
    schema->fields = ps_get_array(cursor, arena, &schema->field_count, sizeof *schema->fields, 15);
    ps_cursor_require(cursor, schema->field_count > 0 && schema->field_count <= PS_FIELDS_MAX);
    for (size_t i = 0; i < schema->field_count && !cursor->failed; i++)
        get_field(cursor, arena, &schema->fields[i], is_extended);
    if (cursor->failed ||
        !ps_cursor_require(cursor, ps_schema_record_size(schema) <= PS_RECORD_SIZE_MAX))
        schema->field_count = 0;
}
