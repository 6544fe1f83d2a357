#include "schema/schema_union.h"

#include "schema/field_usage.h"

bool ps_field_can_be_missing(const struct ps_field *field)
{
    if (field->role != PS_FIELD_FEATURE || field->form == PS_FORM_JPEG)
        return false;
    return field->form != PS_FORM_ARRAY || field->dtype == PS_I64 ||
           !ps_dtype_is_integer(field->dtype);
}

static bool has_numbers(const struct ps_field *field)
{
    return field->form == PS_FORM_ARRAY || field->form == PS_FORM_LIST;
}

static bool has_texts(const struct ps_field *field)
{
    return field->form == PS_FORM_TEXT || field->form == PS_FORM_TEXTS;
}

static bool is_list(const struct ps_field *field)
{
    return field->form == PS_FORM_LIST || field->form == PS_FORM_TEXTS;
}

static bool have_same_type(const struct ps_field *a, const struct ps_field *b)
{
    return a->form == b->form && a->dtype == b->dtype && ps_shape_equal(&a->shape, &b->shape);
}

/* A u8 is left out, as models scale it like a pixel. Whether a float holds an i64 shows only in the
 * values. */
static bool can_hold_items(const struct ps_field *wanted, const struct ps_field *stored)
{
    if (!stored->time != !wanted->time)
        return false;
    if (!has_numbers(stored))
        return has_texts(stored) && has_texts(wanted);
    if (has_numbers(wanted) && stored->dtype == wanted->dtype)
        return true;
    if (stored->dtype == PS_U8)
        return false;
    if (!has_numbers(wanted))
        return has_texts(wanted) && ps_field_is_canonical(wanted) &&
               ps_dtype_is_integer(stored->dtype);
    if (wanted->dtype == PS_F32)
        return stored->dtype == PS_I64;
    return wanted->dtype == PS_F64 ||
           (wanted->dtype == PS_I64 && ps_dtype_is_integer(stored->dtype));
}

bool ps_field_is_converted(const struct ps_field *stored, const struct ps_field *wanted)
{
    if (stored->role != PS_FIELD_FEATURE || wanted->role != PS_FIELD_FEATURE ||
        have_same_type(stored, wanted) || !can_hold_items(wanted, stored))
        return false;
    if (is_list(wanted))
        return stored->shape.rank <= 1;
    return !is_list(stored) && ps_shape_equal(&stored->shape, &wanted->shape);
}

/* The field as it is after its conversion to that type. */
static struct ps_field with_type(struct ps_field field, const struct ps_field *type)
{
    if (has_numbers(&field) && has_texts(type))
        field.spelling = PS_SPELLING_CANONICAL;
    field.form = type->form;
    field.dtype = type->dtype;
    field.shape = type->shape;
    return field;
}

int ps_field_check_readable(const struct ps_field *stored, const struct ps_field *wanted,
                            struct ps_error *err)
{
    struct ps_field read = *stored;
    if (ps_field_is_converted(stored, wanted))
        read = with_type(read, wanted);
    return ps_field_check_compatible(&read, wanted, err);
}

int ps_schema_find_near(const struct ps_schema *schema, const char *name, size_t guess)
{
    if (guess < schema->field_count && strcmp(schema->fields[guess].name, name) == 0)
        return (int)guess;
    return ps_schema_find(schema, name);
}

int ps_schema_copy(struct ps_schema *copy, struct ps_arena *arena, const struct ps_schema *schema,
                   struct ps_error *err)
{
    const struct ps_schema from = *schema; /* which may be the copy itself */
    *copy = (struct ps_schema){0};
    for (size_t i = 0; i < from.import_options.count; i++)
        if (ps_settings_add(&copy->import_options, arena, from.import_options.items[i], err) < 0)
            return -1;
    for (size_t f = 0; f < from.field_count; f++)
        if (PS_ARENA_APPEND(arena, copy->fields, copy->field_count, from.fields[f], err) < 0)
            return -1;
    return 0;
}

/* Any option but a CSV header's columns that has a field's name as its value. */
static bool is_about(struct ps_setting option, const struct ps_field *field)
{
    return strcmp(option.value, field->name) == 0 && strcmp(option.key, "column") != 0;
}

static bool has_option(const struct ps_schema *schema, struct ps_setting option)
{
    const struct ps_settings *options = &schema->import_options;
    for (const struct ps_setting *o = options->items; o < options->items + options->count; o++)
        if (strcmp(o->key, option.key) == 0 && strcmp(o->value, option.value) == 0)
            return true;
    return false;
}

int ps_schema_add_field(struct ps_schema *schema, struct ps_arena *arena,
                        const struct ps_schema *other, const struct ps_field *field,
                        struct ps_error *err)
{
    if (schema->field_count == PS_FIELDS_MAX ||
        ps_schema_record_size(schema) + ps_field_size(field) > PS_RECORD_SIZE_MAX)
        return ps_fail(err, "with `%s` a record is over the limit of %d fields or 64 MiB",
                       field->name, PS_FIELDS_MAX);
    for (size_t i = 0; i < other->import_options.count; i++) {
        struct ps_setting option = other->import_options.items[i];
        if (is_about(option, field) && !has_option(schema, option) &&
            ps_settings_add(&schema->import_options, arena, option, err) < 0)
            return -1;
    }
    return PS_ARENA_APPEND(arena, schema->fields, schema->field_count, *field, err);
}

/* The type that importing the values of both together would give. The caller checks that each can
 * be read as it. */
static struct ps_field common_type(const struct ps_field *a, const struct ps_field *b)
{
    struct ps_field type = has_texts(b) && !has_texts(a) ? *b : *a;
    if (has_numbers(a) && has_numbers(b) && a->dtype != b->dtype) {
        bool are_integers = ps_dtype_is_integer(a->dtype) && ps_dtype_is_integer(b->dtype);
        type.dtype = are_integers ? PS_I64 : PS_F64;
    }
    /* A file whose lists of ids all happen to have one length imports them as vectors. */
    bool are_ragged = a->dtype == PS_I64 && b->dtype == PS_I64 && a->shape.rank == 1 &&
                      b->shape.rank == 1 && !ps_shape_equal(&a->shape, &b->shape) &&
                      a->sources.count <= 1 && b->sources.count <= 1;
    if (is_list(a) || is_list(b) || are_ragged) {
        type.form = has_texts(&type) ? PS_FORM_TEXTS : PS_FORM_LIST;
        type.shape = (struct ps_shape){0};
    }
    return type;
}

static bool fits_type(const struct ps_field *field, const struct ps_field *type)
{
    return have_same_type(field, type) || ps_field_is_converted(field, type);
}

static int merge_field(struct ps_field *ours, struct ps_field theirs, struct ps_error *err)
{
    struct ps_field type = common_type(ours, &theirs);
    if (fits_type(ours, &type) && fits_type(&theirs, &type)) {
        *ours = with_type(*ours, &type);
        theirs = with_type(theirs, &type);
    }
    return ps_field_merge(ours, &theirs, err);
}

int ps_schema_merge(struct ps_schema *schema, struct ps_arena *arena, const struct ps_schema *other,
                    struct ps_error *err)
{
    if (schema->field_count == 0)
        return ps_schema_copy(schema, arena, other, err);
    int position = -1;
    size_t shared_count = 0;
    for (size_t f = 0; f < other->field_count; f++) {
        const struct ps_field *theirs = &other->fields[f];
        position = ps_schema_find_near(schema, theirs->name, (size_t)position + 1);
        shared_count += position >= 0;
        if ((position < 0 ? ps_schema_add_field(schema, arena, other, theirs, err)
                          : merge_field(&schema->fields[position], *theirs, err)) < 0)
            return -1;
    }
    return shared_count > 0 ? 0 : ps_fail(err, "they have no field in common");
}

static bool is_one_number(const struct ps_field *field)
{
    return field->role == PS_FIELD_FEATURE && field->form == PS_FORM_ARRAY &&
           field->shape.rank == 0 && !field->time;
}

bool ps_field_can_gain_fractions(const struct ps_field *field)
{
    return is_one_number(field) && field->dtype == PS_I64;
}

void ps_field_allow_fractions(struct ps_field *field)
{
    field->dtype = PS_F64;
    field->spelling = PS_SPELLING_CANONICAL; /* so an import refuses to round a large id */
}

int ps_schema_follow_fractions(struct ps_schema *copy, struct ps_arena *arena,
                               const struct ps_schema *schema, const struct ps_schema *data,
                               struct ps_error *err)
{
    if (ps_schema_copy(copy, arena, schema, err) < 0)
        return -1;
    int position = -1;
    for (struct ps_field *f = copy->fields; f < copy->fields + copy->field_count; f++) {
        if (!f->usage || !ps_field_can_gain_fractions(f))
            continue;
        position = ps_schema_find_near(data, f->name, (size_t)position + 1);
        const struct ps_field *found = position < 0 ? NULL : &data->fields[position];
        if (!found || !is_one_number(found) || ps_dtype_is_integer(found->dtype))
            continue;
        struct ps_field_usage *usage = ps_arena_copy(arena, f->usage, sizeof *usage, err);
        if (!usage)
            return -1;
        usage->was_integer = true;
        f->usage = usage;
        ps_field_allow_fractions(f);
    }
    return 0;
}

bool ps_field_reads_as_integer(const struct ps_field *field)
{
    return ps_dtype_is_integer(field->dtype) || (field->usage && field->usage->was_integer);
}

int ps_schema_check_readable(const struct ps_schema *stored, const struct ps_schema *wanted,
                             struct ps_error *err)
{
    int position = -1;
    for (size_t f = 0; f < wanted->field_count; f++) {
        const struct ps_field *field = &wanted->fields[f];
        position = ps_schema_find_near(stored, field->name, (size_t)position + 1);
        if (position >= 0 && ps_field_check_readable(&stored->fields[position], field, err) < 0)
            return -1;
        if (position >= 0 || ps_field_can_be_missing(field))
            continue;
        if (field->role != PS_FIELD_FEATURE)
            return ps_fail(err, "it has no field `%s`, and a label cannot be missing", field->name);
        return ps_fail(err, "it has no field `%s`, whose type %s has no missing value", field->name,
                       ps_field_type(field).text);
    }
    return 0;
}

int ps_schema_check_some_input(const struct ps_schema *stored, const struct ps_schema *wanted,
                               struct ps_error *err)
{
    const char *first = NULL;
    for (const struct ps_field *f = wanted->fields; f < wanted->fields + wanted->field_count; f++) {
        if (f->role != PS_FIELD_FEATURE)
            continue;
        if (ps_schema_find(stored, f->name) >= 0)
            return 0;
        first = first ? first : f->name;
    }
    return first ? ps_fail(err, "it has no field `%s`, nor any other input of the model", first)
                 : 0;
}
