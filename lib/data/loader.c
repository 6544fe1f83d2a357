#include "data/loader.h"

#include "data/chunk.h"
#include "image/transform.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct entry {
    TAILQ_ENTRY(entry) by_use;
    size_t number;
    struct ps_chunk chunk;
};

struct column {
    uint8_t *values;  /* NULL if the data lacks the field */
    size_t field;     /* its position in the data */
    bool is_image;    /* its values are struct ps_stored_image, which starts with a span */
    size_t span_step; /* from one value to the next, if they are spans of `held`; else 0 */

    enum ps_dtype dtype; /* the model's */
    bool is_converted;   /* the data has i64 instead */
    struct ps_buffer held, converted;
};

struct buffer {
    struct column *columns; /* NULL until its first use */
    const uint8_t **batch_columns;
};

struct ps_loader {
    struct ps_arena arena;
    struct ps_dataset *dataset;
    const struct ps_catalog *catalog;
    const struct ps_schema *wanted;
    size_t capacity, column_count;
    struct buffer buffers[PS_LOADER_BUFFER_COUNT], *current;

    struct entry **cached;       /* by chunk */
    TAILQ_HEAD(, entry) entries; /* the least recently used first */
    size_t cache_size, cache_size_max;
    struct ps_chunk streamed;
    struct ps_decompressor decompressor;
};

/* Integers import as i64, so a small file may have i64 where the training data had floats. */
static bool is_converted(const struct ps_field *found, const struct ps_field *wanted)
{
    return found->dtype == PS_I64 && !ps_dtype_is_integer(wanted->dtype);
}

static int check_field(const struct ps_field *found, const struct ps_field *wanted,
                       struct ps_error *err)
{
    if (wanted->form == PS_FORM_JPEG && found->role == wanted->role)
        return ps_image_check_field(found, err);
    struct ps_field loaded = *found;
    if (is_converted(found, wanted) && found->form == wanted->form &&
        ps_shape_equal(&found->shape, &wanted->shape))
        loaded.dtype = wanted->dtype;
    return ps_field_check_compatible(&loaded, wanted, err);
}

int ps_catalog_check_fit(const struct ps_catalog *catalog, const struct ps_schema *wanted,
                         bool needs_labels, struct ps_error *err)
{
    const char *path = ps_path_display_name(catalog->shards->path);
    for (size_t i = 0; i < wanted->field_count; i++) {
        const struct ps_field *field = &wanted->fields[i];
        int position = ps_schema_find(&catalog->schema, field->name);
        if (position < 0 && (needs_labels || field->role == PS_FIELD_FEATURE))
            return ps_fail(err, "%s does not fit the model: it has no field `%s`", path,
                           field->name);
        if (position >= 0 && check_field(&catalog->schema.fields[position], field, err) < 0)
            return ps_fail_prefix(err, "%s does not fit the model", path);
    }
    return 0;
}

size_t ps_loader_value_size(const struct ps_field *wanted)
{
    if (wanted->form == PS_FORM_ARRAY)
        return ps_field_size(wanted);
    return wanted->form == PS_FORM_JPEG ? sizeof(struct ps_stored_image) : sizeof(struct ps_span);
}

static int open_buffer(struct ps_loader *l, struct buffer *buffer, struct ps_error *err)
{
    const struct ps_schema *stored = &l->catalog->schema, *wanted = l->wanted;
    size_t count = wanted->field_count;
    struct column *columns = ps_arena_allocate(&l->arena, count, sizeof *columns, err);
    buffer->batch_columns = ps_arena_allocate(&l->arena, count, sizeof(uint8_t *), err);
    if (!columns || !buffer->batch_columns)
        return -1;
    for (size_t i = 0; i < count; i++) {
        int position = ps_schema_find(stored, wanted->fields[i].name);
        if (position < 0)
            continue;
        struct column *column = &columns[i];
        column->field = (size_t)position;
        column->dtype = wanted->fields[i].dtype;
        column->is_converted = is_converted(&stored->fields[position], &wanted->fields[i]);
        column->is_image = wanted->fields[i].form == PS_FORM_JPEG;
        size_t size = ps_loader_value_size(&wanted->fields[i]);
        column->span_step = wanted->fields[i].form == PS_FORM_ARRAY ? 0 : size;
        column->values = ps_arena_allocate(&l->arena, l->capacity, size, err);
        if (!column->values)
            return -1;
        buffer->batch_columns[i] = column->values;
    }
    buffer->columns = columns;
    return 0;
}

struct ps_loader *ps_loader_new(struct ps_dataset *dataset, const struct ps_schema *wanted,
                                size_t capacity, struct ps_error *err)
{
    struct ps_loader *l = ps_allocate(1, sizeof *l, err);
    if (!l)
        return NULL;
    l->dataset = dataset;
    l->wanted = wanted;
    l->capacity = capacity;
    l->column_count = wanted->field_count;
    l->catalog = ps_dataset_catalog(dataset);
    TAILQ_INIT(&l->entries);
    l->cached = ps_arena_allocate(&l->arena, l->catalog->is_stream ? 0 : l->catalog->chunk_count,
                                  sizeof(struct entry *), err);
    if (l->cached && open_buffer(l, &l->buffers[0], err) == 0)
        return l;
    ps_loader_free(l);
    return NULL;
}

static void free_entry(struct entry *entry)
{
    if (entry)
        ps_chunk_free(&entry->chunk);
    free(entry);
}

void ps_loader_free(struct ps_loader *l)
{
    if (!l)
        return;
    for (struct entry *entry = TAILQ_FIRST(&l->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, by_use);
        free_entry(entry);
    }
    for (struct buffer *b = l->buffers; b < l->buffers + PS_LOADER_BUFFER_COUNT; b++) {
        for (size_t i = 0; b->columns && i < l->column_count; i++) {
            ps_buffer_free(&b->columns[i].held);
            ps_buffer_free(&b->columns[i].converted);
        }
    }
    ps_chunk_free(&l->streamed);
    ps_decompressor_free(&l->decompressor);
    ps_arena_free(&l->arena);
    free(l);
}

void ps_loader_set_cache_size(struct ps_loader *l, size_t cache_size)
{
    l->cache_size_max = cache_size;
}

/* Evicts until `size` bytes fit, and gives an entry that is in no list: an evicted one, or a new
 * one. */
static struct entry *evict(struct ps_loader *l, size_t size, struct ps_error *err)
{
    struct entry *spare = NULL, *next = TAILQ_FIRST(&l->entries);
    while (next && l->cache_size + size > l->cache_size_max) {
        struct entry *entry = next;
        next = TAILQ_NEXT(entry, by_use);
        TAILQ_REMOVE(&l->entries, entry, by_use);
        l->cached[entry->number] = NULL;
        l->cache_size -= entry->chunk.size;
        free_entry(spare);
        spare = entry;
    }
    return spare ? spare : ps_allocate(1, sizeof *spare, err);
}

static int decode(struct ps_loader *l, size_t chunk, struct ps_error *err)
{
    const struct ps_catalog *catalog = l->catalog;
    struct ps_span packed;
    if (ps_dataset_read(l->dataset, chunk, &packed, err) < 0)
        return -1;
    struct entry *entry = evict(l, ps_zstd_content_size(packed), err);
    if (!entry)
        return -1;

    const struct ps_catalog_shard *shard = &catalog->shards[ps_catalog_shard_of(catalog, chunk)];
    if (ps_chunk_decode(&entry->chunk, &l->decompressor, &catalog->schema, packed,
                        ps_catalog_chunk_records(catalog, chunk),
                        catalog->starts[chunk] - catalog->starts[shard->first_chunk], err) < 0) {
        free_entry(entry);
        return ps_fail_prefix(err, "%s", ps_path_display_name(shard->path));
    }
    entry->number = chunk;
    l->cache_size += entry->chunk.size;
    l->cached[chunk] = entry;
    return 0;
}

static struct ps_span *span_at(const struct column *c, size_t row)
{
    return (void *)(c->values + row * c->span_step);
}

static struct ps_stored_image image_of(const struct ps_catalog *catalog, size_t field,
                                       uint64_t record)
{
    const struct ps_field *stored = &catalog->schema.fields[field];
    const struct ps_catalog_shard *shard = catalog->shards;
    if (!catalog->is_stream) {
        size_t chunk = ps_find_start(catalog->starts, catalog->chunk_count, record);
        shard += ps_catalog_shard_of(catalog, chunk);
        record -= catalog->starts[shard->first_chunk];
    }
    return (struct ps_stored_image){.shape = stored->form == PS_FORM_ARRAY ? &stored->shape : NULL,
                                    .shard = ps_path_display_name(shard->path),
                                    .record = record};
}

static int convert_to_float(struct column *c, struct ps_span *value, struct ps_error *err)
{
    c->converted.size = 0;
    for (size_t i = 0; i < value->size / sizeof(int64_t); i++) {
        int64_t integer;
        memcpy(&integer, value->data + i * sizeof integer, sizeof integer);
        double as_double = ps_dtype_read(PS_I64, value->data, i);
        float as_float = (float)as_double;
        long double held = c->dtype == PS_F32 ? as_float : as_double;
        if (integer != PS_MISSING_I64 && held != (long double)integer)
            return ps_fail(err, "the model's type %s would round %jd; import with --like",
                           ps_dtype_name(c->dtype), (intmax_t)integer);
        if (c->dtype == PS_F32)
            ps_put_bytes_fast(&c->converted, &as_float, sizeof as_float);
        else
            ps_put_bytes_fast(&c->converted, &as_double, sizeof as_double);
    }
    *value = ps_buffer_span(&c->converted);
    return ps_buffer_check(&c->converted, err);
}

/* Values are copied, as their chunk may leave the cache before the batch is whole. */
static int copy_record(struct ps_loader *l, size_t row, const struct ps_chunk *chunk,
                       uint64_t chunk_start, uint64_t record, struct ps_error *err)
{
    struct column *columns = l->current->columns;
    for (struct column *c = columns; c < columns + l->column_count; c++) {
        if (!c->values)
            continue;
        struct ps_span value = ps_chunk_value(chunk, c->field, record - chunk_start);
        if (c->is_converted && convert_to_float(c, &value, err) < 0)
            return ps_fail_prefix(err, "`%s`", l->catalog->schema.fields[c->field].name);
        if (c->is_image)
            ((struct ps_stored_image *)c->values)[row] = image_of(l->catalog, c->field, record);
        if (c->span_step) {
            c->held.size = row ? c->held.size : 0;
            ps_put_bytes(&c->held, value.data, value.size);
            span_at(c, row)->size = value.size;
        } else {
            memcpy(c->values + row * value.size, value.data, value.size);
        }
    }
    return 0;
}

static int finish_batch(struct ps_loader *l, size_t count, struct ps_batch *batch,
                        struct ps_error *err)
{
    struct column *columns = l->current->columns;
    for (struct column *c = columns; c < columns + l->column_count; c++) {
        if (ps_buffer_check(&c->held, err) < 0)
            return -1;
        for (size_t i = 0; c->span_step && i < count; i++)
            span_at(c, i)->data =
                i ? span_at(c, i - 1)->data + span_at(c, i - 1)->size : c->held.data;
    }
    *batch = (struct ps_batch){count, l->current->batch_columns, NULL};
    return 0;
}

static int gather_streamed(struct ps_loader *l, uint64_t first, size_t count,
                           struct ps_batch *batch, struct ps_error *err)
{
    struct ps_cursor reply = {0};
    if (ps_dataset_read(l->dataset, first / count, &reply.rest, err) < 0)
        return -1;
    size_t held = ps_get_u32(&reply);
    if (held == 0 || held > count)
        return ps_fail(err, "server 0 sent a batch of %zu records", held);
    if (ps_chunk_decode(&l->streamed, &l->decompressor, &l->catalog->schema, reply.rest, held,
                        first, err) < 0)
        return -1;
    for (size_t i = 0; i < held; i++)
        if (copy_record(l, i, &l->streamed, first, first + i, err) < 0)
            return -1;
    return finish_batch(l, held, batch, err);
}

int ps_loader_gather(struct ps_loader *l, size_t buffer, const uint64_t *records, size_t count,
                     struct ps_batch *batch, struct ps_error *err)
{
    assert(buffer < PS_LOADER_BUFFER_COUNT);
    l->current = &l->buffers[buffer];
    if (!l->current->columns && open_buffer(l, l->current, err) < 0)
        return -1;
    if (l->catalog->is_stream)
        return gather_streamed(l, records[0], count, batch, err);
    for (size_t i = 0; i < count; i++) {
        size_t chunk = ps_find_start(l->catalog->starts, l->catalog->chunk_count, records[i]);
        if (l->cached[chunk])
            TAILQ_REMOVE(&l->entries, l->cached[chunk], by_use);
        else if (decode(l, chunk, err) < 0)
            return -1;
        struct entry *entry = l->cached[chunk];
        TAILQ_INSERT_TAIL(&l->entries, entry, by_use);
        if (copy_record(l, i, &entry->chunk, l->catalog->starts[chunk], records[i], err) < 0)
            return -1;
    }
    return finish_batch(l, count, batch, err);
}
