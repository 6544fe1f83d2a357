/* The functions through which a model meets its data. */
#include "model/builder.h"

#include <math.h>
#include <string.h>

const struct ps_field *ps_builder_find_field(struct ps_builder *b, const char *name,
                                             enum ps_field_role role)
{
    static const char *const usual[] = {"label", "image", "features"};
    for (size_t i = 0; !name && i < PS_COUNT_OF(usual); i++) {
        int position = ps_schema_find(b->data, usual[i]);
        name = position >= 0 && b->data->fields[position].role == role ? usual[i] : NULL;
    }
    const struct ps_field *found = NULL;
    size_t found_count = 0;
    for (size_t i = 0; i < b->data->field_count; i++) {
        const struct ps_field *field = &b->data->fields[i];
        if (field->role == role && (!name || strcmp(field->name, name) == 0)) {
            found = field;
            found_count++;
        }
    }
    if (found_count == 1)
        return found;
    const char *noun = role == PS_FIELD_LABEL ? "label" : "input";
    if (name)
        ps_error_set(b->err, PS_ERROR_FAILED, "the data has no %s named `%s`", noun, name);
    else
        ps_error_set(b->err, PS_ERROR_FAILED, "the data must have one %s, and has %zu", noun,
                     found_count);
    for (size_t i = 0; i < b->data->field_count; i++)
        ps_error_append(b->err, "%s`%s`", i ? ", " : "; its fields are ", b->data->fields[i].name);
    return NULL;
}

int ps_builder_add_column(struct ps_builder *b, struct ps_field field, ps_value_id *id)
{
    struct ps_schema *schema = &b->model->schema;
    int position = ps_schema_find(schema, field.name);
    if (position >= 0 && ps_field_check_fit(&field, &schema->fields[position], b->err) < 0)
        return -1;
    if (position < 0) {
        if (schema->field_count == PS_FIELDS_MAX ||
            ps_schema_record_size(schema) + ps_field_size(&field) > PS_RECORD_SIZE_MAX)
            return ps_fail(b->err, "a record is limited to %d fields and 64 MiB", PS_FIELDS_MAX);
        position = (int)schema->field_count;
        field.name = ps_arena_print(b->arena, b->err, "%s", field.name);
        if (!field.name ||
            !ps_arena_push(b->arena, &schema->fields, &schema->field_count, sizeof field, b->err))
            return -1;
        schema->fields[position] = field;
    }
    struct ps_value column = {PS_VALUE_FIELD, field.dtype, field.shape, (size_t)position,
                              .is_batched = true};
    return ps_graph_add_value(&b->model->graph, column, id, b->err);
}

static int read_shape(struct ps_builder *b, const struct ps_term *list, struct ps_shape *shape)
{
    if (list->count > PS_RANK_MAX)
        return ps_fail(b->err, "a shape has at most %d sizes", PS_RANK_MAX);
    for (shape->rank = 0; shape->rank < list->count; shape->rank++) {
        struct ps_term size = ps_term_number(list->numbers[shape->rank]);
        if (ps_builder_whole(b, &size, "a size", 1, &shape->sizes[shape->rank]) < 0)
            return -1;
    }
    if (!ps_shape_is_sound(shape))
        return ps_fail(b->err, "the shape %s is too big", ps_shape_text(shape).text);
    return 0;
}

static int call_input(struct ps_builder *b, const struct ps_term *arguments, struct ps_term *result)
{
    const char *name = arguments[0].text;
    bool has_shape = arguments[1].kind != PS_TERM_NONE;
    struct ps_field field = {.name = name ? name : "image", .dtype = PS_U8};
    if (has_shape && read_shape(b, &arguments[1], &field.shape) < 0)
        return -1;
    if (b->data) {
        const struct ps_field *found = ps_builder_find_field(b, name, PS_FIELD_FEATURE);
        if (!found)
            return -1;
        if (found->form != PS_FORM_ARRAY)
            return ps_fail(b->err,
                           "the data's `%s` is %s, where numbers of one shape are expected; import "
                           "it with %s",
                           found->name, ps_field_type(found).text,
                           found->form == PS_FORM_JPEG ? "--resize WIDTHxHEIGHT" : "--type");
        if (has_shape && !ps_shape_equal(&field.shape, &found->shape))
            return ps_fail(b->err, "the model takes %s, but the data's `%s` is %s",
                           ps_shape_text(&field.shape).text, found->name,
                           ps_shape_text(&found->shape).text);
        field = *found;
    } else if (!has_shape) {
        return ps_fail(b->err, "this model takes its sizes from data; name some with --like SHARD");
    }
    struct ps_node node = {.op = PS_OP_CONVERT};
    return ps_builder_add_column(b, field, &node.inputs[0]) < 0
               ? -1
               : ps_builder_apply(b, &node, result);
}

static int call_label(struct ps_builder *b, const struct ps_term *arguments, struct ps_term *result)
{
    /* Without data, the loss settles the number of classes. */
    const char *name = arguments[0].text;
    struct ps_field declared = {name ? name : "label", PS_FIELD_LABEL, PS_I32, .class_count = 1};
    const struct ps_field *field =
        b->data ? ps_builder_find_field(b, name, PS_FIELD_LABEL) : &declared;
    *result = (struct ps_term){.kind = PS_TERM_LABEL};
    return field ? ps_builder_add_column(b, *field, &result->value) : -1;
}

static int call_data_classes(struct ps_builder *b, const struct ps_term *arguments,
                             struct ps_term *result)
{
    if (!b->data) {
        *result = arguments[0];
        return 0;
    }
    const struct ps_field *field = ps_builder_find_field(b, arguments[1].text, PS_FIELD_LABEL);
    if (!field)
        return -1;
    *result = ps_term_number((double)field->class_count);
    return 0;
}

static int call_cross_entropy(struct ps_builder *b, const struct ps_term *arguments,
                              struct ps_term *result)
{
    struct ps_model *model = b->model;
    struct ps_node node = {PS_OP_CROSS_ENTROPY, .inputs = {arguments[0].value, arguments[1].value}};
    double smoothing = arguments[2].numbers[0];
    if (smoothing < 0 || smoothing >= 1)
        return ps_fail(b->err, "smoothing must be at least 0 and below 1, not %g", smoothing);
    node.attributes.smoothing = b->purpose == PS_FOR_TRAINING ? (float)smoothing : 0;
    if (ps_builder_apply(b, &node, result) < 0)
        return -1;
    struct ps_outlet *outlet = &model->outlets[0];
    outlet->kind = PS_OUTLET_CLASSES;
    outlet->count = node.attributes.in.channels;
    outlet->label_field = model->graph.values[node.inputs[1]].place;
    struct ps_field *label = &model->schema.fields[outlet->label_field];
    if (outlet->count > PS_CLASSES_MAX)
        return ps_fail(b->err, "there are more than %d classes, which is the limit",
                       PS_CLASSES_MAX);
    if (!b->data)
        label->class_count = outlet->count;
    if (label->class_count > outlet->count)
        return ps_fail(b->err,
                       "the data's `%s` has labels up to %zu, out of range for scores of [%zu]",
                       label->name, label->class_count - 1, outlet->count);
    return 0;
}

static int call_if(struct ps_builder *b, const struct ps_term *arguments, struct ps_term *result)
{
    *result = arguments[arguments[0].numbers[0] != 0 ? 1 : 2];
    return 0;
}

const struct ps_function ps_field_functions[] = {
    {"input", call_input, {{"field", PS_TERM_TEXT, true, NAN}, {"shape", PS_TERM_LIST, true, NAN}}},
    {"label", call_label, {{"field", PS_TERM_TEXT, true, NAN}}},
    {"data_classes",
     call_data_classes,
     {{"otherwise", PS_TERM_NUMBER}, {"field", PS_TERM_TEXT, true, NAN}}},
    {"cross_entropy",
     call_cross_entropy,
     {{"scores", PS_TERM_TENSOR},
      {"label", PS_TERM_LABEL},
      {"smoothing", PS_TERM_NUMBER, true, 0}}},
    {"if", call_if, {{"condition", PS_TERM_NUMBER}, {"then"}, {"otherwise"}}},
    {0},
};
