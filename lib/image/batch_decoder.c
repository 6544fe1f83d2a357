#include "image/batch_decoder.h"

#include "image/jpeg_decoder.h"
#include "os/home.h"
#include "os/pages.h"
#include "os/pool.h"

#include <stdlib.h>
#include <string.h>

/* What one thread has to itself. */
struct desk {
    struct ps_buffer decoded, scratch, resized;
    size_t failed_row; /* the first, or SIZE_MAX */
    struct ps_error error;
};

struct ps_batch_decoder {
    struct ps_arena arena;
    const struct ps_picture_plan *plan;
    const struct ps_schema *schema;
    const struct ps_jpeg_decoder *decoder; /* loaded for the first JPEG file */
    struct ps_pages *results;              /* by view */
    const uint8_t **columns;
    struct desk *desks;
    size_t thread_count;
    struct ps_pool *pool;

    /* Of the column that is being made. */
    const struct ps_view *view;
    const struct ps_picture *sources;
    const uint64_t *keys;
    uint8_t *result;
};

static const struct ps_jpeg_decoder *load_decoder(struct ps_error *err)
{
    return ps_home_module("jpeg", "ps_jpeg_decoder", err);
}

const char *ps_batch_decoder_library(void)
{
    struct ps_error ignored;
    const struct ps_jpeg_decoder *decoder = load_decoder(&ignored);
    return decoder ? decoder->library : "no libjpeg";
}

static size_t size_of(const struct ps_view *view)
{
    return view->height * view->width * view->channels;
}

static int make_room(struct ps_batch_decoder *p, size_t capacity, struct ps_error *err)
{
    struct ps_arena *arena = &p->arena;
    if (!(p->results = ps_arena_allocate(arena, p->plan->count, sizeof *p->results, err)) ||
        !(p->columns = ps_arena_allocate(arena, p->schema->field_count, sizeof *p->columns, err)) ||
        !(p->desks = ps_arena_allocate(arena, p->thread_count, sizeof *p->desks, err)))
        return -1;
    for (size_t i = 0; i < p->plan->count; i++)
        if (ps_pages_map(&p->results[i], capacity * size_of(&p->plan->views[i]), err) < 0)
            return ps_fail_within(err, "for batches of %zu images", capacity);
    return 0;
}

struct ps_batch_decoder *ps_batch_decoder_new(const struct ps_picture_plan *plan,
                                              const struct ps_schema *schema, size_t capacity,
                                              size_t thread_count, struct ps_error *err)
{
    struct ps_batch_decoder *p = ps_allocate(1, sizeof *p, err);
    if (!p)
        return NULL;
    *p = (struct ps_batch_decoder){
        .plan = plan, .schema = schema, .thread_count = PS_MIN(thread_count, capacity)};
    if (make_room(p, capacity, err) == 0 && (p->pool = ps_pool_new(p->thread_count, err)))
        return p;
    ps_batch_decoder_free(p);
    return NULL;
}

void ps_batch_decoder_free(struct ps_batch_decoder *p)
{
    if (!p)
        return;
    ps_pool_free(p->pool);
    for (size_t i = 0; p->results && i < p->plan->count; i++)
        ps_pages_unmap(&p->results[i]);
    for (size_t t = 0; p->desks && t < p->thread_count; t++) {
        ps_buffer_free(&p->desks[t].decoded);
        ps_buffer_free(&p->desks[t].scratch);
        ps_buffer_free(&p->desks[t].resized);
    }
    ps_arena_free(&p->arena);
    free(p);
}

static int find_pixels(const struct ps_batch_decoder *p, size_t row, struct desk *desk,
                       struct ps_pixels *pixels, struct ps_resize_plan *resampling,
                       struct ps_error *err)
{
    const struct ps_picture *source = &p->sources[row];
    const struct ps_shape *shape = source->shape;
    uint64_t key = p->view->is_random ? p->keys[row] : 0;
    if (source->bytes.size == 0)
        return ps_fail(err, "the image is missing");
    if (!shape)
        return p->decoder->decode(pixels, resampling, &desk->decoded, source, p->view, key, err);
    size_t channels = shape->rank == 3 ? shape->sizes[2] : 1;
    *pixels = (struct ps_pixels){source->bytes.data, channels, shape->sizes[1] * channels};
    *resampling = ps_image_choose_crop(p->view, shape->sizes[0], shape->sizes[1], key);
    return 0;
}

static int make_image(const struct ps_batch_decoder *p, size_t row, struct desk *desk,
                      struct ps_error *err)
{
    struct ps_pixels pixels;
    struct ps_resize_plan resampling;
    if (find_pixels(p, row, desk, &pixels, &resampling, err) < 0)
        return -1;
    uint8_t *out = p->result + row * size_of(p->view);
    if (pixels.channels == p->view->channels)
        return ps_resize(out, pixels, resampling, &desk->scratch, err);
    size_t count = p->view->height * p->view->width;
    uint8_t *resized = ps_pixels_room(&desk->resized, count * pixels.channels, err);
    if (!resized || ps_resize(resized, pixels, resampling, &desk->scratch, err) < 0)
        return -1;
    ps_pixels_convert_channels(out, resized, count, p->view->channels);
    return 0;
}

/* A thread takes its rows in order, so the first failure of all is among those that are kept. */
static void take_row(void *context, size_t row, size_t thread)
{
    const struct ps_batch_decoder *p = context;
    struct desk *desk = &p->desks[thread];
    if (desk->failed_row == SIZE_MAX && make_image(p, row, desk, &desk->error) < 0)
        desk->failed_row = row;
}

static int make_column(struct ps_batch_decoder *p, size_t count, struct ps_error *err)
{
    if (!p->sources->shape && !p->decoder && !(p->decoder = load_decoder(err)))
        return -1;
    for (size_t t = 0; t < p->thread_count; t++)
        p->desks[t].failed_row = SIZE_MAX;
    ps_pool_run(p->pool, count, take_row, p);
    const struct desk *first = p->desks;
    for (size_t t = 1; t < p->thread_count; t++)
        first = p->desks[t].failed_row < first->failed_row ? &p->desks[t] : first;
    if (first->failed_row == SIZE_MAX)
        return 0;
    *err = first->error;
    return ps_fail_within(err, "%s: record %ju: `%s`", p->sources[first->failed_row].shard,
                          (uintmax_t)p->sources[first->failed_row].record,
                          p->schema->fields[p->view->column].name);
}

int ps_batch_decoder_prepare(struct ps_batch_decoder *p, struct ps_batch *batch,
                             struct ps_error *err)
{
    memcpy(p->columns, batch->columns, p->schema->field_count * sizeof *p->columns);
    p->keys = batch->keys;
    for (size_t i = 0; i < p->plan->count; i++) {
        p->view = &p->plan->views[i];
        p->sources = (const void *)batch->columns[p->view->column];
        p->columns[p->view->column] = p->result = p->results[i].data;
        if (make_column(p, batch->count, err) < 0)
            return -1;
    }
    batch->columns = p->columns;
    return 0;
}
