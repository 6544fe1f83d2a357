/* Images of any size on their way into a batch. tests/peer/pictures.py has torchvision beside it.
 */
#include "check.h"

#include "base/random.h"
#include "data/loader.h"
#include "data/shard_writer.h"
#include "image/batch_decoder.h"

#include <jpeglib.h>

static const struct ps_image_transform usual = {.height = 24,
                                                .width = 24,
                                                .channels = 3,
                                                .centre = 0.875,
                                                .areas = {0.08, 1},
                                                .ratios = {3.0 / 4, 4.0 / 3}};

static struct ps_field fields[] = {{"image", PS_FIELD_FEATURE, PS_U8, .form = PS_FORM_JPEG}};
static const struct ps_schema schema = {fields, 1};

/* `out` holds the transform's result. */
static void apply_transform(uint8_t *out, struct ps_image_transform transform,
                            struct ps_stored_image stored, uint64_t key)
{
    struct ps_error err;
    const struct ps_image_transforms plan = {&transform, 1};
    struct ps_batch_decoder *decoder = ps_batch_decoder_new(&plan, &schema, 1, 1, &err);
    require(decoder);
    struct ps_batch batch = {1, (const uint8_t *[]){(const uint8_t *)&stored}, &key};
    assert_succeeds(ps_batch_decoder_prepare(decoder, &batch, &err));
    memcpy(out, batch.columns[0], transform.height * transform.width * transform.channels);
    ps_batch_decoder_free(decoder);
}

static struct ps_stored_image as_pixels(const uint8_t *pixels, const struct ps_shape *shape)
{
    return (struct ps_stored_image){{pixels, ps_shape_count(shape)}, shape};
}

static void the_centre_crop_is_torchvisions(void **state)
{
    /* CenterCrop(3) of Resize(4) and of Resize(12), bilinear and then bicubic. */
    static const uint8_t wanted[4][9] = {{110, 166, 133, 135, 146, 116, 138, 166, 161},
                                         {76, 203, 145, 168, 190, 150, 211, 178, 155},
                                         {110, 168, 134, 137, 143, 109, 140, 171, 166},
                                         {52, 203, 150, 181, 190, 150, 237, 178, 153}};
    uint8_t pixels[9][13], found[9];
    for (size_t y = 0; y < 9; y++)
        for (size_t x = 0; x < 13; x++)
            pixels[y][x] = (uint8_t)(x * x * 7 + y * 53 + x * y * 31);
    for (size_t i = 0; i < 4; i++) {
        struct ps_image_transform transform = {
            0, 3, 3, 1, i < 2 ? PS_BILINEAR : PS_BICUBIC, i % 2 ? 0.25 : 0.75};
        apply_transform(found, transform, as_pixels(pixels[0], &(struct ps_shape){2, {9, 13}}), 0);
        assert_memory_equal(found, wanted[i], sizeof found);
    }
}

static void random_crops_are_distributed_as_torchvisions(void **state)
{
    enum { COUNT = 20000 };
    struct ps_image_transform transform = usual;
    transform.is_random = true;
    double means[4] = {0};
    for (uint64_t i = 0; i < COUNT; i++) {
        struct ps_resize_plan r = ps_image_choose_crop(&transform, 375, 500, ps_random_draw(0, i));
        assert_true(r.down.end <= 375 && r.across.end <= 500);
        means[0] += (double)r.down.first / COUNT;
        means[1] += (double)r.across.first / COUNT;
        means[2] += (double)(r.down.end - r.down.first) / COUNT;
        means[3] += (double)(r.across.end - r.across.first) / COUNT;
    }
    /* RandomResizedCrop.get_params gives these; 3 is over three deviations of the difference. */
    static const double wanted[] = {51.9, 108.5, 270.7, 282.5};
    for (size_t k = 0; k < 4; k++)
        assert_near(means[k], wanted[k], 3);

    /* No part of an allowed area and ratio fits here. */
    struct ps_resize_plan r = ps_image_choose_crop(&transform, 40, 900, 1);
    assert_true(r.down.first == 0 && r.down.end == 40);
    assert_true(r.across.first == 423 && r.across.end == 476);
}

static uint8_t *make_pixels(const struct ps_shape *shape, unsigned noise)
{
    size_t channels = shape->sizes[2], row_size = shape->sizes[1] * channels;
    uint8_t *pixels = malloc(ps_shape_count(shape));
    require(pixels);
    for (size_t i = 0; i < ps_shape_count(shape); i++) {
        size_t y = i / row_size, x = i % row_size / channels;
        double wave = sin((double)y / 23 + (double)(i % channels)) * cos((double)x / 31);
        pixels[i] = (uint8_t)(100 + 90 * wave + (double)(ps_random_draw(0, i) % noise));
    }
    return pixels;
}

/* `way` picks the sampling of the colours, and whether it is progressive. */
static struct ps_span encode(uint8_t *pixels, const struct ps_shape *shape, uint64_t way)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct codec = {.err = jpeg_std_error(&errors)};
    uint8_t *file = NULL;
    unsigned long size = 0;
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &file, &size);
    codec.image_height = (JDIMENSION)shape->sizes[0];
    codec.image_width = (JDIMENSION)shape->sizes[1];
    codec.input_components = (int)shape->sizes[2];
    codec.in_color_space = shape->sizes[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&codec);
    codec.comp_info[0].h_samp_factor = 1 << way % 3;
    codec.comp_info[0].v_samp_factor = 1 + (int)(way / 3 % 2);
    if (way / 6 % 2)
        jpeg_simple_progression(&codec);
    jpeg_start_compress(&codec, TRUE);
    for (size_t y = 0; y < shape->sizes[0]; y++)
        jpeg_write_scanlines(&codec, &(uint8_t *){pixels + y * shape->sizes[1] * shape->sizes[2]},
                             1);
    jpeg_finish_compress(&codec);
    jpeg_destroy_compress(&codec);
    return (struct ps_span){file, size};
}

static void decode(uint8_t *pixels, struct ps_span file)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct codec = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&codec);
    jpeg_mem_src(&codec, file.data, file.size);
    jpeg_read_header(&codec, TRUE);
    jpeg_start_decompress(&codec);
    for (size_t y = 0; y < codec.output_height; y++)
        jpeg_read_scanlines(
            &codec, &(uint8_t *){pixels + y * codec.output_width * (size_t)codec.output_components},
            1);
    jpeg_destroy_decompress(&codec);
}

/* The most by which the view of a file differs from that of all its pixels. */
static int difference(struct ps_image_transform transform, struct ps_shape shape, unsigned noise,
                      uint64_t key)
{
    uint8_t *pixels = make_pixels(&shape, noise), found[24 * 24 * 3], wanted[sizeof found];
    struct ps_span file = encode(pixels, &shape, key);
    decode(pixels, file);
    apply_transform(found, transform, (struct ps_stored_image){file}, key);
    apply_transform(wanted, transform, as_pixels(pixels, &shape), key);
    int most = 0;
    for (size_t i = 0; i < transform.height * transform.width * transform.channels; i++)
        most = PS_MAX(most, abs(found[i] - wanted[i]));
    free((void *)file.data);
    free(pixels);
    return most;
}

static void decoding_a_crop_gives_the_pixels_of_the_whole(void **state)
{
    for (uint64_t i = 0; i < 1500; i++) {
        uint64_t key = ps_random_draw(1, i);
        struct ps_shape shape = {
            3, {1 + ps_random_draw(key, 0) % 90, 1 + ps_random_draw(key, 1) % 90, i % 7 ? 3 : 1}};
        struct ps_image_transform transform = usual;
        transform.is_random = i % 3;
        transform.filter = i % 2 ? PS_BILINEAR : PS_BICUBIC;
        transform.centre = i % 5 ? transform.centre : 0.3;
        if (difference(transform, shape, 60, key) != 0)
            fail_msg("case %ju, of %s, differs", (uintmax_t)i, ps_shape_to_text(&shape).text);
    }
}

static void a_callers_file_is_rotated_upright(void **state)
{
    /* The start of a file, with an EXIF block that says to turn the image clockwise. */
    static const char start[] = "\xff\xd8\xff\xe1\0\x22"
                                "Exif\0\0MM\0*\0\0\0\x08\0\1"
                                "\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0";
    enum { HEIGHT = 30, WIDTH = 50 };
    struct ps_shape shape = {3, {HEIGHT, WIDTH, 3}};
    uint8_t *pixels = make_pixels(&shape, 60), upright[WIDTH][HEIGHT][3];
    struct ps_span plain = encode(pixels, &shape, 0);
    decode(pixels, plain);
    for (size_t y = 0; y < HEIGHT; y++)
        for (size_t x = 0; x < WIDTH; x++)
            memcpy(upright[x][HEIGHT - 1 - y], pixels + (y * WIDTH + x) * 3, 3);
    struct ps_buffer file = {0};
    ps_put_bytes(&file, start, sizeof start - 1);
    ps_put_bytes(&file, plain.data + 2, plain.size - 2);

    uint8_t found[24 * 24 * 3], wanted[sizeof found];
    apply_transform(found, usual,
                    (struct ps_stored_image){ps_buffer_span(&file), .may_need_rotation = true}, 0);
    apply_transform(wanted, usual,
                    as_pixels(upright[0][0], &(struct ps_shape){3, {WIDTH, HEIGHT, 3}}), 0);
    assert_memory_equal(found, wanted, sizeof found);
    ps_buffer_free(&file);
    free((void *)plain.data);
    free(pixels);
}

static void decoding_at_a_smaller_scale_changes_little(void **state)
{
    for (uint64_t i = 0; i < 36; i++) {
        struct ps_image_transform transform = usual;
        transform.is_random = i % 2;
        transform.height = 17;
        transform.channels = i % 5 ? 3 : 1;
        assert_in_range(
            difference(transform, (struct ps_shape){3, {101 + 13 * i, 599 - i, 3}}, 9, i), 0, 8);
    }
}

/* Record 2 of the second of two shards is the bad one. */
static void assert_refused(struct ps_span good, struct ps_span bad, const char *cause)
{
    struct ps_error err;
    struct ps_file files[2];
    char paths[2][32], wanted[256];
    for (size_t s = 0; s < 2; s++) {
        assert_succeeds(ps_file_open_temporary(&files[s], &err));
        snprintf(paths[s], sizeof paths[s], "/proc/self/fd/%d", files[s].descriptor);
        struct ps_shard_writer *writer = ps_shard_writer_open(&files[s], &schema, &err);
        require(writer);
        for (size_t r = 0; r < 4; r++)
            assert_succeeds(ps_shard_writer_add(writer, s == 1 && r >= 2 ? &bad : &good, &err));
        assert_succeeds(ps_shard_writer_close(writer, 0, &err));
    }
    struct ps_image_transform transform = usual;
    const struct ps_image_transforms plan = {&transform, 1};
    struct ps_dataset *data =
        ps_dataset_open(&(struct ps_texts){(const char *[]){paths[0], paths[1]}, 2}, NULL, &err);
    require(data);
    struct ps_loader *loader = ps_loader_new(data, &schema, 4, &err);
    struct ps_batch_decoder *decoder = ps_batch_decoder_new(&plan, &schema, 4, 3, &err);
    require(loader && decoder);
    struct ps_batch batch;
    assert_succeeds(ps_loader_gather(loader, 0, (uint64_t[]){0, 6, 5, 7}, 4, &batch, &err));
    snprintf(wanted, sizeof wanted, "%s: record 2: `image`: %s", paths[1], cause);
    assert_fails(ps_batch_decoder_prepare(decoder, &batch, &err), wanted);
    assert_succeeds(ps_loader_gather(loader, 0, (uint64_t[]){0, 5}, 2, &batch, &err));
    assert_succeeds(ps_batch_decoder_prepare(decoder, &batch, &err));
    ps_batch_decoder_free(decoder);
    ps_loader_free(loader);
    ps_dataset_close(data);
    ps_file_close(&files[0]);
    ps_file_close(&files[1]);
}

static void a_bad_image_names_its_record(void **state)
{
    const struct ps_shape shape = {3, {64, 64, 3}};
    uint8_t *pixels = make_pixels(&shape, 60);
    struct ps_span good = encode(pixels, &shape, 0), huge = encode(pixels, &shape, 0);
    uint8_t *frame = memmem(huge.data, huge.size, "\xff\xc0", 2);
    require(frame);
    frame[5] = frame[7] = 0xf0;
    assert_refused(good, huge, "an image of 61504x61504 is over the limit");
    assert_refused(good, (struct ps_span){good.data, 0}, "the image is missing");
    assert_refused(good, (struct ps_span){good.data + 1, 99},
                   "the JPEG cannot be read: Not a JPEG");
    assert_refused(good, (struct ps_span){good.data, good.size / 2},
                   "the JPEG cannot be read: Premature end");
    free((void *)good.data);
    free((void *)huge.data);
    free(pixels);
}

RUN_TESTS(TEST(the_centre_crop_is_torchvisions), TEST(random_crops_are_distributed_as_torchvisions),
          TEST(decoding_a_crop_gives_the_pixels_of_the_whole),
          TEST(a_callers_file_is_rotated_upright), TEST(decoding_at_a_smaller_scale_changes_little),
          TEST(a_bad_image_names_its_record))
