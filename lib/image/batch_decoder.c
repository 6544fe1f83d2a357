#include "image/batch_decoder.h"

#include "image/jpeg_decoder.h"
#include "os/huge_pages.h"
#include "os/install_paths.h"
#include "os/thread_pool.h"

#include <stdlib.h>

/* One thread's buffers and first error. */
struct thread_state {
    struct ps_buffer decoded, scratch, resized;
    size_t failed_row; /* the first, or SIZE_MAX */
    struct ps_error error;
};

struct ps_batch_decoder {
    struct ps_arena arena;
    const struct ps_image_transforms *transforms;
    const struct ps_schema *schema;
    const struct ps_jpeg_decoder *decoder; /* loaded for the first JPEG file */
    struct ps_huge_pages *results;         /* one for each transform */
    const uint8_t **columns;
    struct thread_state *states;
    size_t thread_count;
    struct ps_thread_pool *pool;

    /* Of the column that is being decoded. */
    const struct ps_image_transform *transform;
    const struct ps_stored_image *sources;
    const uint64_t *keys;
    uint8_t *result;
};

static const struct ps_jpeg_decoder *load_decoder(struct ps_error *err)
{
    return ps_install_load_module("jpeg", "ps_jpeg_decoder", err);
}

const char *ps_batch_decoder_library(void)
{
    struct ps_error ignored;
    const struct ps_jpeg_decoder *decoder = load_decoder(&ignored);
    return decoder ? decoder->library : "no libjpeg";
}

static size_t size_of(const struct ps_image_transform *transform)
{
    return transform->height * transform->width * transform->channels;
}

static int allocate(struct ps_batch_decoder *d, size_t capacity, struct ps_error *err)
{
    struct ps_arena *arena = &d->arena;
    d->results = ps_arena_allocate(arena, d->transforms->count, sizeof *d->results, err);
    d->columns = ps_arena_allocate(arena, d->schema->field_count, sizeof *d->columns, err);
    d->states = ps_arena_allocate(arena, d->thread_count, sizeof *d->states, err);
    if (!d->results || !d->columns || !d->states)
        return -1;
    for (size_t i = 0; i < d->transforms->count; i++)
        if (ps_huge_pages_map(&d->results[i], capacity * size_of(&d->transforms->items[i]), err) <
            0)
            return ps_fail_prefix(err, "for batches of %zu images", capacity);
    d->pool = ps_thread_pool_new(d->thread_count, err);
    return d->pool ? 0 : -1;
}

struct ps_batch_decoder *ps_batch_decoder_new(const struct ps_image_transforms *transforms,
                                              const struct ps_schema *schema, size_t capacity,
                                              size_t thread_count, struct ps_error *err)
{
    struct ps_batch_decoder *d = ps_allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    *d = (struct ps_batch_decoder){
        .transforms = transforms, .schema = schema, .thread_count = PS_MIN(thread_count, capacity)};
    if (allocate(d, capacity, err) == 0)
        return d;
    ps_batch_decoder_free(d);
    return NULL;
}

void ps_batch_decoder_free(struct ps_batch_decoder *d)
{
    if (!d)
        return;
    ps_thread_pool_free(d->pool);
    for (size_t i = 0; d->results && i < d->transforms->count; i++)
        ps_huge_pages_unmap(&d->results[i]);
    for (size_t t = 0; d->states && t < d->thread_count; t++) {
        ps_buffer_free(&d->states[t].decoded);
        ps_buffer_free(&d->states[t].scratch);
        ps_buffer_free(&d->states[t].resized);
    }
    ps_arena_free(&d->arena);
    free(d);
}

static int make_image(const struct ps_batch_decoder *d, size_t row, struct thread_state *state,
                      struct ps_error *err)
{
    const struct ps_stored_image *source = &d->sources[row];
    const struct ps_shape *shape = source->shape;
    struct ps_jpeg_request q = {
        .file = source, .transform = d->transform, .buffer = &state->decoded};
    q.key = d->transform->is_random ? d->keys[row] : 0;
    if (source->bytes.size == 0)
        return ps_fail(err, "the image is missing");
    if (shape) {
        size_t channels = shape->rank == 3 ? shape->sizes[2] : 1;
        q.pixels = (struct ps_pixels){source->bytes.data, channels, shape->sizes[1] * channels};
        q.plan = ps_image_choose_crop(d->transform, shape->sizes[0], shape->sizes[1], q.key);
    } else if (d->decoder->decode(&q, err) < 0) {
        return -1;
    }

    uint8_t *out = d->result + row * size_of(d->transform);
    if (q.pixels.channels == d->transform->channels)
        return ps_resize(out, q.pixels, q.plan, &state->scratch, err);
    size_t count = d->transform->height * d->transform->width;
    uint8_t *resized = ps_pixels_reserve(&state->resized, count * q.pixels.channels, err);
    if (!resized || ps_resize(resized, q.pixels, q.plan, &state->scratch, err) < 0)
        return -1;
    ps_pixels_convert_channels(out, resized, count, d->transform->channels);
    return 0;
}

/* A thread takes its rows in order, so the first failure of all is among those that are kept. */
static void decode_row(void *context, size_t row, size_t thread)
{
    const struct ps_batch_decoder *d = context;
    struct thread_state *state = &d->states[thread];
    if (state->failed_row == SIZE_MAX && make_image(d, row, state, &state->error) < 0)
        state->failed_row = row;
}

static int make_column(struct ps_batch_decoder *d, size_t count, struct ps_error *err)
{
    bool is_jpeg = !d->sources->shape;
    if (is_jpeg && !d->decoder)
        d->decoder = load_decoder(err);
    if (is_jpeg && !d->decoder)
        return -1;
    for (size_t t = 0; t < d->thread_count; t++)
        d->states[t].failed_row = SIZE_MAX;
    ps_thread_pool_run(d->pool, count, decode_row, d);
    const struct thread_state *first = d->states;
    for (size_t t = 1; t < d->thread_count; t++)
        first = d->states[t].failed_row < first->failed_row ? &d->states[t] : first;
    if (first->failed_row == SIZE_MAX)
        return 0;
    *err = first->error;
    return ps_fail_prefix(err, "%s: record %ju: `%s`", d->sources[first->failed_row].shard,
                          (uintmax_t)d->sources[first->failed_row].record,
                          d->schema->fields[d->transform->column].name);
}

int ps_batch_decoder_prepare(struct ps_batch_decoder *d, struct ps_batch *batch,
                             struct ps_error *err)
{
    memcpy(d->columns, batch->columns, d->schema->field_count * sizeof *d->columns);
    d->keys = batch->random_keys;
    for (size_t i = 0; i < d->transforms->count; i++) {
        d->transform = &d->transforms->items[i];
        d->sources = (const void *)batch->columns[d->transform->column];
        d->columns[d->transform->column] = d->result = d->results[i].data;
        if (make_column(d, batch->count, err) < 0)
            return -1;
    }
    batch->columns = d->columns;
    return 0;
}
