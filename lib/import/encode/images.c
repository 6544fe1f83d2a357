/* Encodes an image file as pixels or as JPEG, resized as the options say. */
#include "import/encode/encoder.h"

int ps_encode_pixels(const struct ps_cell_encoder *e, struct ps_span file)
{
    struct ps_image *image = &e->sink->image;
    const struct ps_shape *shape = &e->field->shape;
    size_t channels = shape->rank == 3 ? shape->sizes[2] : 1;
    if (e->field->form != PS_FORM_ARRAY || shape->rank < 2 || shape->rank > 3 ||
        (channels != 1 && channels != 3))
        return ps_fail(e->err, "it is an image, which needs the shape [height, width, 1 or 3]");
    if (ps_image_read(image, file, true, e->err) < 0)
        return -1;
    if (!e->sink->resize_width &&
        (image->height != shape->sizes[0] || image->width != shape->sizes[1]))
        return ps_fail(e->err,
                       "the image is %zux%zu, and not of the field's size; use --resize %zux%zu",
                       image->width, image->height, shape->sizes[1], shape->sizes[0]);
    if (ps_image_resize(image, shape->sizes[0], shape->sizes[1], e->err) < 0)
        return -1;
    return ps_image_set_channels(image, channels, e->err);
}

int ps_encode_jpeg(const struct ps_cell_encoder *e, struct ps_span file)
{
    const struct ps_sink *sink = e->sink;
    struct ps_image *image = &e->sink->image;
    if (ps_image_read(image, file, true, e->err) < 0)
        return -1;
    size_t height = sink->resize_width ? sink->resize_height : image->height;
    size_t width = sink->resize_width ? sink->resize_width : image->width,
           side = PS_MIN(height, width);
    if (sink->resize_side && side > sink->resize_side) {
        height = (height * sink->resize_side + side / 2) / side;
        width = (width * sink->resize_side + side / 2) / side;
    }
    if (ps_image_resize(image, height, width, e->err) < 0)
        return -1;
    if (!image->is_jpeg || image->is_changed)
        return ps_jpeg_write(image, &e->mapping->scratch.value, e->err);
    ps_put_bytes(&e->mapping->scratch.value, file.data, file.size);
    return 0;
}
