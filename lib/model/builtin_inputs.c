/* The builtins that read the data's fields (input, label, target) or ask about the data and the
 * mode, and the lookup of fields by name. */
#include "model/interpreter_state.h"

int ps_builder_need_data(struct ps_builder *b)
{
    if (!b->data)
        return ps_fail(b->err, "this model takes its sizes from data; name some with --like SHARD");
    return 0;
}

int ps_builder_fail_with_fields(struct ps_builder *b)
{
    for (size_t i = 0; i < b->data->field_count; i++)
        ps_error_append(b->err, "%s`%s`", i ? ", " : "; its fields are ", b->data->fields[i].name);
    return -1;
}

/* Counts the fields in a role, and leaves the last of them in *found. */
static size_t count_in_role(const struct ps_schema *data, enum ps_field_role role,
                            const struct ps_field **found)
{
    size_t count = 0;
    for (size_t i = 0; i < data->field_count; i++) {
        if (data->fields[i].role == role) {
            *found = &data->fields[i];
            count++;
        }
    }
    return count;
}

const struct ps_field *ps_builder_find_field(struct ps_builder *b, const char *name,
                                             enum ps_field_role role)
{
    bool is_input = role == PS_FIELD_FEATURE;
    const char *noun = is_input ? "input" : "label";
    const struct ps_field *found = name ? ps_builder_field_named(b, name) : NULL;
    if (found && (found->role == PS_FIELD_FEATURE) == is_input)
        return found;
    if (name) {
        ps_error_set(b->err, PS_ERROR_FAILED, "the data has no %s named `%s`", noun, name);
        ps_builder_fail_with_fields(b);
        return NULL;
    }
    static const char *const inputs[] = {"image", "features", NULL};
    static const char *const labels[] = {"label", NULL};
    for (const char *const *usual = is_input ? inputs : labels; *usual; usual++) {
        found = ps_builder_field_named(b, *usual);
        if (found && found->role == role)
            return found;
    }
    size_t count = count_in_role(b->data, role, &found);
    if (count == 0 && !is_input)
        count = count_in_role(b->data, PS_FIELD_TARGET, &found);
    if (count == 1)
        return found;
    ps_error_set(b->err, PS_ERROR_FAILED, "the data must have one %s, and has %zu", noun, count);
    if (count == 0 && !is_input)
        ps_error_append(b->err, "; import it with --label COLUMN or --target COLUMN");
    ps_builder_fail_with_fields(b);
    return NULL;
}

int ps_builder_check_array(struct ps_builder *b, const struct ps_field *field)
{
    if (field->form == PS_FORM_ARRAY)
        return 0;
    return ps_fail(
        b->err,
        "the data's `%s` is %s, where numbers of a fixed shape are expected; import it with %s",
        field->name, ps_field_type(field).text,
        field->form == PS_FORM_JPEG ? "--resize WIDTHxHEIGHT" : "--type");
}

int ps_builder_use_field(struct ps_builder *b, struct ps_field field, size_t *position)
{
    struct ps_schema *schema = &b->model->schema;
    int64_t number = ps_dictionary_add(&b->column_names, ps_text_span(field.name), b->err);
    if (number < 0)
        return -1;
    *position = (size_t)number;
    if (*position < schema->field_count)
        return ps_field_check_compatible(&field, &schema->fields[*position], b->err);
    b->record_size += ps_field_size(&field);
    if (schema->field_count == PS_FIELDS_MAX || b->record_size > PS_RECORD_SIZE_MAX)
        return ps_fail(b->err, "a record is limited to %d fields and 64 MiB", PS_FIELDS_MAX);
    field.name = ps_arena_print(b->arena, b->err, "%s", field.name);
    if (!field.name)
        return -1;
    return PS_ARENA_APPEND(b->arena, schema->fields, schema->field_count, field, b->err);
}

int ps_builder_add_column(struct ps_builder *b, struct ps_field field, struct ps_expr *result)
{
    struct ps_value column = {PS_VALUE_FIELD, field.dtype, field.shape, .is_batched = true};
    if (ps_builder_use_field(b, field, &column.place) < 0)
        return -1;
    *result = (struct ps_expr){PS_EXPR_LABEL};
    return ps_graph_add_value(&b->model->graph, column, &result->value, b->err);
}

int ps_builder_to_float(struct ps_builder *b, struct ps_expr *column)
{
    return ps_builder_apply(b, &(struct ps_node){PS_OP_CONVERT, {column->value}}, column);
}

/* Leaves *name unchanged if the argument was not given. */
static int read_name(struct ps_builder *b, const struct ps_expr *value, const char **name)
{
    if (value->kind == PS_EXPR_STRING)
        *name = value->text;
    else if (value->kind == PS_EXPR_FIELDS && value->count == 1)
        for (size_t i = 0; i < b->data->field_count; i++)
            *name = value->is_chosen[i] ? b->data->fields[i].name : *name;
    else if (value->kind != PS_EXPR_NONE)
        return ps_fail(b->err, "field must be a string or one field");
    return 0;
}

static int call_input(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const char *name = NULL;
    if (read_name(b, &args[0], &name) < 0)
        return -1;
    bool has_shape = args[1].kind != PS_EXPR_NONE;
    struct ps_field field = {.name = name ? name : "image", .dtype = PS_U8};
    if (has_shape ? ps_builder_read_shape(b, &args[1], &field.shape) < 0
                  : ps_builder_need_data(b) < 0)
        return -1;
    if (b->data) {
        const struct ps_field *found = ps_builder_find_field(b, name, PS_FIELD_FEATURE);
        if (!found || ps_builder_refuse_time(b, found) < 0 || ps_builder_check_array(b, found) < 0)
            return -1;
        if (has_shape && !ps_shape_equal(&field.shape, &found->shape))
            return ps_fail(b->err, "the model takes %s, but the data's `%s` is %s",
                           ps_shape_to_text(&field.shape).text, found->name,
                           ps_shape_to_text(&found->shape).text);
        field = *found;
    }
    return ps_builder_add_column(b, field, result) < 0 ? -1 : ps_builder_to_float(b, result);
}

static int call_label(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    /* Without data, a loss decides the label's type, and later calls get that type. */
    const char *name = args[0].text;
    struct ps_field declared = {name ? name : "label", PS_FIELD_LABEL, PS_I32, .class_count = 1};
    const struct ps_schema *read = &b->model->schema;
    int64_t earlier = ps_dictionary_find(&b->column_names, ps_text_span(declared.name));
    if (earlier >= 0 && read->fields[earlier].role != PS_FIELD_FEATURE)
        declared = read->fields[earlier];
    const struct ps_field *field =
        b->data ? ps_builder_find_field(b, name, PS_FIELD_LABEL) : &declared;
    return field ? ps_builder_add_column(b, *field, result) : -1;
}

static int call_data_classes(struct ps_builder *b, const struct ps_expr *args,
                             struct ps_expr *result)
{
    if (!b->data)
        return 0;
    const struct ps_field *field = ps_builder_find_field(b, args[1].text, PS_FIELD_LABEL);
    if (!field)
        return -1;
    *result = ps_expr_number((double)field->class_count);
    return 0;
}

static int call_target(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    return call_label(b, args, result) < 0 ? -1 : ps_builder_to_float(b, result);
}

static int call_data_has(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = ps_expr_number(ps_builder_field_named(b, args[0].text) != NULL);
    return 0;
}

/* The input that `input` would read, or NULL if the argument is a set of several fields or none. */
static int find_single_input(struct ps_builder *b, const struct ps_expr *value,
                             const struct ps_field **field)
{
    const char *name = NULL;
    *field = NULL;
    if (value->kind == PS_EXPR_FIELDS && value->count != 1)
        return 0;
    if (ps_builder_need_data(b) < 0 || read_name(b, value, &name) < 0)
        return -1;
    *field = ps_builder_find_field(b, name, PS_FIELD_FEATURE);
    return *field ? 0 : -1;
}

/* A u8 array of two or more dimensions is an image, and so is any u8 array named `image`. */
static size_t count_image_channels(const struct ps_field *field)
{
    if (field->form == PS_FORM_JPEG)
        return 3;
    if (field->form != PS_FORM_ARRAY || field->dtype != PS_U8)
        return 0;
    if (field->shape.rank > 2)
        return ps_shape_channels(&field->shape);
    return field->shape.rank == 2 || strcmp(field->name, "image") == 0 ? 1 : 0;
}

static int call_image_channels(struct ps_builder *b, const struct ps_expr *args,
                               struct ps_expr *result)
{
    const struct ps_field *field;
    if (find_single_input(b, &args[0], &field) < 0)
        return -1;
    *result = ps_expr_number(field ? (double)count_image_channels(field) : 0);
    return 0;
}

static int call_has_shape(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_field *field;
    struct ps_shape shape = {0};
    if (ps_builder_read_shape(b, &args[0], &shape) < 0 ||
        find_single_input(b, &args[1], &field) < 0)
        return -1;
    *result = ps_expr_number(field && ps_shape_equal(&field->shape, &shape));
    return 0;
}

static int call_is_set(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    if (!ps_settings_find(&b->declared, args[0].text))
        return ps_fail(b->err, "no parameter `%s` is declared above this line", args[0].text);
    *result = ps_expr_number(ps_settings_find(&b->source->parameters, args[0].text) != NULL);
    return 0;
}

static int call_is_training(struct ps_builder *b, const struct ps_expr *args,
                            struct ps_expr *result)
{
    *result = ps_expr_number(b->mode == PS_MODEL_TRAIN);
    return 0;
}

static int call_count(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    const struct ps_expr *x = &args[0];
    if (x->kind == PS_EXPR_STRING)
        return ps_fail(b->err, "a string has no count");
    size_t count = x->value ? ps_builder_size(b, x) : x->count;
    if (x->kind == PS_EXPR_KEYS)
        count = ps_builder_count_slots(b, x);
    *result = ps_expr_number((double)count);
    result->is_counted =
        x->kind == PS_EXPR_FIELDS || x->kind == PS_EXPR_KEYS || x->kind == PS_EXPR_TENSOR;
    return 0;
}

static int call_if(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    *result = args[args[0].number != 0 ? 1 : 2];
    result->is_counted |= args[0].is_counted && result->kind == PS_EXPR_NUMBER;
    return 0;
}

const struct ps_builtin ps_input_builtins[] = {
    {"input",
     call_input,
     {PS_ARG_OPTIONAL("field", PS_EXPR_NONE), PS_ARG_OPTIONAL("shape", PS_EXPR_LIST)}},
    {"label", call_label, {PS_ARG_OPTIONAL("field", PS_EXPR_STRING)}},
    {"target", call_target, {PS_ARG_OPTIONAL("field", PS_EXPR_STRING)}},
    {"data_classes",
     call_data_classes,
     {PS_ARG_NUMBER("otherwise", PS_ANY_NUMBER), PS_ARG_OPTIONAL("field", PS_EXPR_STRING)}},
    {"data_has", call_data_has, {{"field", PS_EXPR_STRING}}},
    {"image_channels", call_image_channels, {PS_ARG_OPTIONAL("field", PS_EXPR_NONE)}},
    {"has_shape",
     call_has_shape,
     {{"shape", PS_EXPR_LIST}, PS_ARG_OPTIONAL("field", PS_EXPR_NONE)}},
    {"is_set", call_is_set, {{"parameter", PS_EXPR_STRING}}},
    {"is_training", call_is_training},
    {"count", call_count, {{"x"}}},
    {"if", call_if, {PS_ARG_NUMBER("condition", PS_ANY_NUMBER), {"then"}, {"otherwise"}}},
    {0},
};
