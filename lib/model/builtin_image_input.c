/* The function through which a model takes images of any size. */
#include "model/builder.h"

#include <math.h>
#include <string.h>

enum { SIZE, FIELD, AUGMENT, CHANNELS, CENTRE, AREA, RATIO, FILTER };

static int read_shape(struct ps_builder *b, const struct ps_expr *args, struct ps_view *view)
{
    const struct ps_expr *size = &args[SIZE];
    if (size->count < 1 || size->count > 2)
        return ps_fail(b->err, "size must be a number, or [height, width]");
    struct ps_expr height = ps_expr_number(size->numbers[0]);
    struct ps_expr width = ps_expr_number(size->numbers[size->count - 1]);
    if (ps_builder_integer(b, &height, "size", 1, &view->height) < 0 ||
        ps_builder_integer(b, &width, "size", 1, &view->width) < 0)
        return -1;
    double channels = args[CHANNELS].numbers[0];
    if (channels != 1 && channels != 3)
        return ps_fail(b->err, "channels must be 1 or 3, not %g", channels);
    view->channels = (size_t)channels;
    return ps_image_check_size(view->height, view->width, b->err);
}

/* Leaves the bounds as they are if the argument is not given. */
static int read_bounds(struct ps_builder *b, const struct ps_expr *list, const char *name,
                       double least, double most, double bounds[2])
{
    if (list->kind == PS_EXPR_NONE)
        return 0;
    const double *given = list->numbers;
    if (list->count != 2 || !(least <= given[0] && given[0] <= given[1] && given[1] <= most))
        return ps_fail(b->err, "%s must be [low, high], from %g to %g", name, least, most);
    memcpy(bounds, given, 2 * sizeof *bounds);
    return 0;
}

static int read_view(struct ps_builder *b, const struct ps_expr *args, struct ps_view *view)
{
    const char *filter = args[FILTER].text ? args[FILTER].text : "bilinear";
    *view = (struct ps_view){
        .filter = strcmp(filter, "bicubic") == 0 ? PS_BICUBIC : PS_BILINEAR,
        .centre = args[CENTRE].numbers[0],
        .is_random = b->purpose == PS_FOR_TRAINING && args[AUGMENT].numbers[0] != 0,
        .areas = {0.08, 1},
        .ratios = {3.0 / 4, 4.0 / 3},
    };
    if (view->filter == PS_BILINEAR && strcmp(filter, "bilinear") != 0)
        return ps_fail(b->err, "filter must be \"bilinear\" or \"bicubic\", not \"%s\"", filter);
    if (!(view->centre >= 0.01 && view->centre <= 1))
        return ps_fail(b->err, "centre must be from 0.01 to 1, not %g", view->centre);
    if (read_bounds(b, &args[AREA], "area", 0, 1, view->areas) < 0 ||
        read_bounds(b, &args[RATIO], "ratio", 0.001, 1000, view->ratios) < 0)
        return -1;
    return read_shape(b, args, view);
}

/* The model asks for JPEG files, and the loader lets pixels stand in for them. So it can score
 * images that are stored in another way than those that it learned from. */
static int add_view(struct ps_builder *b, const char *name, struct ps_view view,
                    struct ps_shape shape, ps_value_id *id)
{
    struct ps_model *model = b->model;
    struct ps_picture_plan *plan = &model->pictures;
    if (ps_schema_find(&model->schema, name) >= 0)
        return ps_fail(b->err, "the model reads `%s` already; give that a name, and use it again",
                       name);
    struct ps_field field = {.name = name, .dtype = PS_U8, .form = PS_FORM_JPEG};
    if (ps_builder_add_column(b, field, id) < 0 ||
        !ps_arena_push(b->arena, &plan->views, &plan->count, sizeof view, b->err))
        return -1;
    model->graph.values[*id].shape = shape;
    view.column = model->graph.values[*id].place;
    plan->views[plan->count - 1] = view;
    return 0;
}

static int add_source(struct ps_builder *b, const char *name, struct ps_view view, ps_value_id *id)
{
    struct ps_shape shape = {3, {view.height, view.width, view.channels}};
    if (!b->data)
        return add_view(b, name ? name : "image", view, shape, id);
    const struct ps_field *found = ps_builder_find_field(b, name, PS_FIELD_FEATURE);
    if (!found)
        return -1;
    /* Other numbers than bytes have been prepared by their maker. */
    if (found->form == PS_FORM_ARRAY && found->dtype != PS_U8 &&
        ps_shape_equal(&found->shape, &shape))
        return ps_builder_add_column(b, *found, id);
    return ps_picture_check_field(found, b->err) < 0 ? -1
                                                     : add_view(b, found->name, view, shape, id);
}

static int call_image(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result)
{
    struct ps_view view;
    struct ps_node node = {.op = PS_OP_CONVERT};
    if (read_view(b, args, &view) < 0 || add_source(b, args[FIELD].text, view, &node.inputs[0]) < 0)
        return -1;
    return ps_builder_apply(b, &node, result);
}

const struct ps_builtin ps_image_builtins[] = {
    {"image",
     call_image,
     {[SIZE] = {"size", PS_EXPR_LIST},
      [FIELD] = {"field", PS_EXPR_STRING, true, NAN},
      [AUGMENT] = {"augment", PS_EXPR_NUMBER, true, 1},
      [CHANNELS] = {"channels", PS_EXPR_NUMBER, true, 3},
      [CENTRE] = {"centre", PS_EXPR_NUMBER, true, 0.875},
      [AREA] = {"area", PS_EXPR_LIST, true, NAN},
      [RATIO] = {"ratio", PS_EXPR_LIST, true, NAN},
      [FILTER] = {"filter", PS_EXPR_STRING, true, NAN}}},
    {0},
};
