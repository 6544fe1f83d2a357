/* The builtin `image`, through which a model takes images of any size, cropped and resized. */
#include "model/interpreter_state.h"

enum { SIZE, FIELD, AUGMENT, CHANNELS, CENTRE, AREA, RATIO, FILTER };

/* Leaves the bounds as they are if the argument is not given. */
static int read_bounds(struct ps_builder *b, const struct ps_expr *list, const char *name,
                       double low, double high, double bounds[2])
{
    if (list->kind == PS_EXPR_NONE)
        return 0;
    const double *given = list->items;
    if (list->count != 2 || !(low <= given[0] && given[0] <= given[1] && given[1] <= high))
        return ps_fail(b->err, "%s must be [low, high], from %g to %g", name, low, high);
    memcpy(bounds, given, 2 * sizeof *bounds);
    return 0;
}

static int read_transform(struct ps_builder *b, const struct ps_expr *args,
                          struct ps_image_transform *transform)
{
    const char *filter = args[FILTER].text ? args[FILTER].text : "bilinear";
    *transform = (struct ps_image_transform){
        .filter = strcmp(filter, "bicubic") == 0 ? PS_BICUBIC : PS_BILINEAR,
        .centre = args[CENTRE].number,
        .is_random = b->mode == PS_MODEL_TRAIN && args[AUGMENT].number != 0,
        .areas = {0.08, 1},
        .ratios = {3.0 / 4, 4.0 / 3},
    };
    if (transform->filter == PS_BILINEAR && strcmp(filter, "bilinear") != 0)
        return ps_fail(b->err, "filter must be \"bilinear\" or \"bicubic\", not \"%s\"", filter);
    if (!(transform->centre >= 0.01 && transform->centre <= 1))
        return ps_fail(b->err, "centre must be from 0.01 to 1, not %g", transform->centre);
    if (read_bounds(b, &args[AREA], "area", 0, 1, transform->areas) < 0 ||
        read_bounds(b, &args[RATIO], "ratio", 0.001, 1000, transform->ratios) < 0)
        return -1;

    const struct ps_expr *size = &args[SIZE];
    if (size->count > 2)
        return ps_fail(b->err, "size must be a number, or [height, width]");
    struct ps_expr height = ps_expr_number(size->items[0]);
    struct ps_expr width = ps_expr_number(size->items[size->count - 1]);
    if (ps_builder_integer(b, &height, "size", 1, &transform->height) < 0 ||
        ps_builder_integer(b, &width, "size", 1, &transform->width) < 0)
        return -1;
    double channels = args[CHANNELS].number;
    if (channels != 1 && channels != 3)
        return ps_fail(b->err, "channels must be 1 or 3, not %g", channels);
    transform->channels = (size_t)channels;
    return ps_image_check_size(transform->height, transform->width, b->err);
}

/* The model asks for JPEG files, and the loader accepts raw pixels instead. So a model can evaluate
 * images that are stored differently from its training images. */
static int call_image(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_model *model = b->model;
    struct ps_image_transform transform;
    if (read_transform(b, args, &transform) < 0)
        return -1;
    struct ps_shape shape = {3, {transform.height, transform.width, transform.channels}};
    const char *name = args[FIELD].text;
    struct ps_field field = {.name = name ? name : "image", .dtype = PS_U8, .form = PS_FORM_JPEG};
    if (b->data) {
        const struct ps_field *found = ps_builder_find_field(b, name, PS_FIELD_FEATURE);
        if (!found)
            return -1;
        /* An array of the right shape that is not u8 has been preprocessed already. */
        if (found->form == PS_FORM_ARRAY && found->dtype != PS_U8 &&
            ps_shape_equal(&found->shape, &shape))
            return ps_builder_add_column(b, *found, result) < 0 ? -1
                                                                : ps_builder_to_float(b, result);
        if (ps_image_check_field(found, b->err) < 0)
            return -1;
        field.name = found->name;
    }

    if (ps_schema_find(&model->schema, field.name) >= 0)
        return ps_fail(
            b->err,
            "the model reads `%s` already; assign that image to a variable, and use the variable",
            field.name);
    if (ps_builder_add_column(b, field, result) < 0)
        return -1;
    model->graph.values[result->value].shape = shape;
    transform.column = model->graph.values[result->value].place;
    if (PS_ARENA_APPEND(b->arena, model->images.items, model->images.count, transform, b->err) < 0)
        return -1;
    return ps_builder_to_float(b, result);
}

const struct ps_builtin ps_image_builtins[] = {
    {"image",
     call_image,
     {[SIZE] = {"size", PS_EXPR_LIST},
      [FIELD] = PS_ARG_OPTIONAL("field", PS_EXPR_STRING),
      [AUGMENT] = PS_ARG_DEFAULT("augment", 1),
      [CHANNELS] = PS_ARG_DEFAULT("channels", 3),
      [CENTRE] = PS_ARG_DEFAULT("centre", 0.875),
      [AREA] = PS_ARG_OPTIONAL("area", PS_EXPR_LIST),
      [RATIO] = PS_ARG_OPTIONAL("ratio", PS_EXPR_LIST),
      [FILTER] = PS_ARG_OPTIONAL("filter", PS_EXPR_STRING)}},
    {0},
};
