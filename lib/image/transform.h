/* Image transforms: the crop and resize that turn images of any size into a batch's column of one
 * shape, as torchvision's transforms do. These are plain descriptions and pure functions. */
#pragma once

#include "image/resize.h"
#include "schema/schema.h"

enum { PS_IMAGE_PIXELS_MAX = 52 << 20, PS_IMAGE_SIDE_MAX = 65500 };

/* How a model wants one field's images. */
struct ps_image_transform {
    size_t column;
    size_t height, width, channels;
    enum ps_resize_filter filter;
    double centre;    /* the centre crop, as a fraction of the shorter side */
    bool is_random;   /* a random crop instead, between these bounds: */
    double areas[2];  /* the crop's fraction of the image's area */
    double ratios[2]; /* the crop's aspect ratio, width over height */
};

/* Starts zeroed. */
struct ps_image_transforms {
    struct ps_image_transform *items;
    size_t count;
};

/* One record's image, as the data has it. */
struct ps_stored_image {
    struct ps_span bytes;
    const struct ps_shape *shape; /* of its pixels, or NULL for a JPEG file */
    const char *shard;
    uint64_t record;        /* within the shard */
    bool may_need_rotation; /* a JPEG file whose EXIF orientation no import has applied */
};

/* Fails unless the field holds JPEG files, or pixels that are grey or RGB. */
PS_MUST_CHECK int ps_image_check_field(const struct ps_field *field, struct ps_error *err);

/* Fails if an image is over the limits. */
PS_MUST_CHECK int ps_image_check_size(size_t height, size_t width, struct ps_error *err);

/* The [height, width] that an image is resized to cover, before the centre crop. */
struct ps_shape ps_image_resize_shape(const struct ps_image_transform *transform);

/* The crop and resize for an image of that size, as torchvision's RandomResizedCrop, or else its
 * Resize and CenterCrop, would choose. `key` is the record's random key, for the former. */
struct ps_resize_plan ps_image_choose_crop(const struct ps_image_transform *transform,
                                           size_t height, size_t width, uint64_t key);
