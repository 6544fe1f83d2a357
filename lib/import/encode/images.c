#include "import/encode/encoder.h"

int ps_convert_pixels(const struct ps_conversion *c, struct ps_span file, struct ps_cell *pixels)
{
    struct ps_image *image = &c->in->image;
    const struct ps_shape *shape = &c->field->shape;
    size_t channels = shape->rank == 3 ? shape->sizes[2] : 1;
    if (c->field->form != PS_FORM_ARRAY || shape->rank < 2 || shape->rank > 3 ||
        (channels != 1 && channels != 3))
        return ps_fail(c->err, "it is an image, which needs the shape [height, width, 1 or 3]");
    if (ps_image_read(image, file, true, c->err) < 0)
        return -1;
    if (!c->in->resize_width &&
        (image->height != shape->sizes[0] || image->width != shape->sizes[1]))
        return ps_fail(c->err,
                       "the image is %zux%zu, and not of the field's size; use --resize %zux%zu",
                       image->width, image->height, shape->sizes[1], shape->sizes[0]);
    if (ps_image_resize(image, shape->sizes[0], shape->sizes[1], c->err) < 0 ||
        ps_image_set_channels(image, channels, c->err) < 0)
        return -1;
    *pixels = (struct ps_cell){PS_CELL_NUMBERS, PS_U8, ps_buffer_span(&image->pixels)};
    return 0;
}

int ps_convert_to_jpeg(const struct ps_conversion *c, struct ps_span file)
{
    const struct ps_intake *in = c->in;
    struct ps_image *image = &c->in->image;
    if (ps_image_read(image, file, true, c->err) < 0)
        return -1;
    size_t height = in->resize_width ? in->resize_height : image->height;
    size_t width = in->resize_width ? in->resize_width : image->width, side = PS_MIN(height, width);
    if (in->resize_side && side > in->resize_side) {
        height = (height * in->resize_side + side / 2) / side;
        width = (width * in->resize_side + side / 2) / side;
    }
    if (ps_image_resize(image, height, width, c->err) < 0)
        return -1;
    if (!image->is_jpeg || image->is_changed)
        return ps_jpeg_write(image, &c->binding->room, c->err);
    ps_put_bytes(&c->binding->room, file.data, file.size);
    return 0;
}
