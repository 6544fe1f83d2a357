#include "image/transform.h"

#include "base/random.h"

#include <math.h>

enum { ATTEMPT_COUNT = 10 };

int ps_image_check_field(const struct ps_field *field, struct ps_error *err)
{
    const struct ps_shape *shape = &field->shape;
    bool is_image =
        shape->rank == 2 || (shape->rank == 3 && (shape->sizes[2] == 1 || shape->sizes[2] == 3));
    if (field->form == PS_FORM_JPEG ||
        (field->form == PS_FORM_ARRAY && field->dtype == PS_U8 && is_image))
        return 0;
    return ps_fail(err,
                   "the field `%s` is %s, where images are expected: jpeg, or u8 [height, width, "
                   "1 or 3]",
                   field->name, ps_field_type(field).text);
}

int ps_image_check_size(size_t height, size_t width, struct ps_error *err)
{
    if (height > PS_IMAGE_SIDE_MAX || width > PS_IMAGE_SIDE_MAX ||
        height * width > PS_IMAGE_PIXELS_MAX)
        return ps_fail(err, "an image of %zux%zu is over the limit of %d pixels, or %d a side",
                       width, height, PS_IMAGE_PIXELS_MAX, PS_IMAGE_SIDE_MAX);
    return 0;
}

/* As Python rounds: a half goes to the even side. */
static size_t nearest(double x)
{
    return (size_t)nearbyint(x);
}

/* The central `count` of the `resized` pixels to which all `length` are resized. */
static struct ps_resize_axis centre_crop(size_t length, size_t resized, size_t count)
{
    struct ps_resize_axis s = ps_resize_axis_full(length, resized);
    s.count = count;
    s.start = (double)nearest((double)(resized - count) / 2) * s.step;
    return s;
}

struct ps_shape ps_image_resize_shape(const struct ps_image_transform *t)
{
    return (struct ps_shape){
        2, {(size_t)((double)t->height / t->centre), (size_t)((double)t->width / t->centre)}};
}

static struct ps_resize_plan choose_centre(const struct ps_image_transform *t, size_t height,
                                           size_t width)
{
    bool is_ready = height == t->height && width == t->width;
    size_t rows = is_ready ? height : ps_image_resize_shape(t).sizes[0];
    size_t columns = is_ready ? width : ps_image_resize_shape(t).sizes[1];
    if (rows * width >= columns * height)
        columns = rows * width / height;
    else
        rows = columns * height / width;
    return (struct ps_resize_plan){t->filter, centre_crop(height, rows, t->height),
                                   centre_crop(width, columns, t->width)};
}

static struct ps_resize_axis crop(size_t first, size_t length, size_t count)
{
    return (struct ps_resize_axis){.count = count,
                                   .start = (double)first,
                                   .step = (double)length / (double)count,
                                   .first = first,
                                   .end = first + length};
}

static double uniform(double low, double high, uint64_t bits)
{
    return low + (high - low) * ps_random_uniform(bits);
}

static struct ps_resize_plan choose_random(const struct ps_image_transform *t, size_t height,
                                           size_t width, uint64_t key)
{
    for (uint64_t attempt = 0; attempt < ATTEMPT_COUNT; attempt++) {
        uint64_t draws = ps_random_draw(key, attempt);
        double area =
            (double)(height * width) * uniform(t->areas[0], t->areas[1], ps_random_draw(draws, 0));
        double ratio = exp(uniform(log(t->ratios[0]), log(t->ratios[1]), ps_random_draw(draws, 1)));
        size_t rows = nearest(sqrt(area / ratio)), columns = nearest(sqrt(area * ratio));
        if (rows > 0 && rows <= height && columns > 0 && columns <= width)
            return (struct ps_resize_plan){
                t->filter, crop(ps_random_draw(draws, 2) % (height - rows + 1), rows, t->height),
                crop(ps_random_draw(draws, 3) % (width - columns + 1), columns, t->width)};
    }
    /* The fallback is the largest centre crop with an allowed aspect ratio. */
    size_t rows = nearest(fmax(fmin((double)width / t->ratios[0], (double)height), 1));
    size_t columns = nearest(fmax(fmin((double)height * t->ratios[1], (double)width), 1));
    return (struct ps_resize_plan){t->filter, crop((height - rows) / 2, rows, t->height),
                                   crop((width - columns) / 2, columns, t->width)};
}

struct ps_resize_plan ps_image_choose_crop(const struct ps_image_transform *transform,
                                           size_t height, size_t width, uint64_t key)
{
    if (!transform->is_random)
        return choose_centre(transform, height, width);
    uint64_t crop_key = ps_random_draw(ps_random_key(key, "crop"), transform->column);
    return choose_random(transform, height, width, crop_key);
}
