#include "data/loader.h"

#include "data/chunk_cache.h"
#include "image/transform.h"

#include <assert.h>
#include <stdlib.h>

/* Rows are prefetched a group at a time, and then copied column by column from the nearest cache.
 */
enum { GROUP_COUNT = 64, PREFETCH_SIZE_MAX = 512 };

/* A batch's copy of one cell of the rows. */
struct column {
    uint8_t *values; /* NULL for keys that are in the buffer's matrix */
    size_t value_size;
    struct ps_buffer held; /* where the spans among the values point, end to end */
};

struct buffer {
    struct column *columns; /* by cell; NULL until the first use */
    uint8_t *keys;          /* [capacity, keys_size] */
    const uint8_t **batch_columns;
    struct ps_key_column *key_columns;
};

/* Records whose rows have been found, and not yet copied. */
struct group {
    size_t first, count; /* within the batch */
    const uint8_t *rows[GROUP_COUNT], *heaps[GROUP_COUNT];
    uint64_t records[GROUP_COUNT];
};

struct ps_loader {
    struct ps_arena arena;
    struct ps_dataset *dataset;
    const struct ps_catalog *catalog;
    size_t capacity;
    struct ps_record_layout layout;
    struct ps_chunk_decoder decoder;
    struct ps_chunk_cache cache;
    struct ps_decoded_records streamed;
    struct buffer buffers[PS_LOADER_BUFFER_COUNT];
};

static int check_field(const struct ps_schema *stored, struct ps_field wanted, bool needs_labels,
                       struct ps_error *err)
{
    int position = ps_schema_find(stored, wanted.name);
    if (position < 0 && wanted.role != PS_FIELD_FEATURE && !needs_labels)
        return 0;
    if (position >= 0 && wanted.form == PS_FORM_JPEG &&
        stored->fields[position].role == wanted.role)
        return ps_image_check_field(&stored->fields[position], err);
    return ps_schema_check_readable(stored, &(struct ps_schema){&wanted, 1}, err);
}

static int check_shard(const struct ps_schema *stored, const struct ps_schema *wanted,
                       bool needs_labels, struct ps_error *err)
{
    for (size_t f = 0; f < wanted->field_count; f++)
        if (check_field(stored, wanted->fields[f], needs_labels, err) < 0)
            return -1;
    return 0;
}

int ps_catalog_check_fit(const struct ps_catalog *catalog, const struct ps_schema *wanted,
                         bool needs_labels, struct ps_error *err)
{
    for (size_t i = 0, next = 0; i < catalog->shard_count; i++)
        if (catalog->shards[i].stored_schema == next &&
            check_shard(&catalog->stored_schemas[next++], wanted, needs_labels, err) < 0)
            return ps_fail_prefix(err, "%s does not fit the model",
                                  ps_path_display_name(catalog->shards[i].path));
    return 0;
}

size_t ps_loader_value_size(const struct ps_field *wanted)
{
    if (wanted->form == PS_FORM_ARRAY)
        return ps_field_size(wanted);
    return wanted->form == PS_FORM_JPEG ? sizeof(struct ps_stored_image) : sizeof(struct ps_span);
}

/* The catalog may be a peer's, and a column of another type would overrun its cell. */
static int check_cells(const struct ps_loader *l, struct ps_error *err)
{
    const struct ps_record_layout *layout = &l->layout;
    for (size_t i = 0; i < l->catalog->stored_schema_count; i++)
        for (size_t k = 0; k < layout->cell_count; k++)
            if (check_field(&l->catalog->stored_schemas[i],
                            layout->wanted->fields[layout->cells[k].field], true, err) < 0)
                return -1;
    return 0;
}

struct ps_loader *ps_loader_new_for(struct ps_dataset *dataset, const struct ps_schema *wanted,
                                    struct ps_field_needs needs, size_t capacity,
                                    struct ps_error *err)
{
    struct ps_loader *l = ps_allocate(1, sizeof *l, err);
    if (!l)
        return NULL;
    const struct ps_catalog *catalog = ps_dataset_catalog(dataset);
    *l = (struct ps_loader){.dataset = dataset, .catalog = catalog, .capacity = capacity};
    if (ps_chunk_cache_open(&l->cache, catalog->is_stream ? 0 : catalog->chunk_count, err) == 0 &&
        ps_record_layout_open(&l->layout, &l->arena, catalog, wanted, needs, err) == 0 &&
        check_cells(l, err) == 0)
        return l;
    ps_loader_free(l);
    return NULL;
}

struct ps_loader *ps_loader_new(struct ps_dataset *dataset, const struct ps_schema *wanted,
                                size_t capacity, struct ps_error *err)
{
    const struct ps_catalog *catalog = ps_dataset_catalog(dataset);
    for (const struct ps_field *f = wanted->fields; f < wanted->fields + wanted->field_count; f++) {
        if (ps_catalog_supplies(catalog, f))
            continue;
        ps_error_set(err, PS_ERROR_FAILED, "%s has no field `%s`, which cannot be missing",
                     ps_path_display_name(ps_catalog_find_lacking(catalog, f->name)->path),
                     f->name);
        return NULL;
    }
    return ps_loader_new_for(dataset, wanted, (struct ps_field_needs){0}, capacity, err);
}

void ps_loader_free(struct ps_loader *l)
{
    if (!l)
        return;
    for (struct buffer *b = l->buffers; b < l->buffers + PS_LOADER_BUFFER_COUNT; b++)
        for (size_t i = 0; b->columns && i < l->layout.cell_count; i++)
            ps_buffer_free(&b->columns[i].held);
    ps_chunk_cache_close(&l->cache);
    ps_decoded_records_free(&l->streamed);
    ps_chunk_decoder_free(&l->decoder);
    ps_record_layout_close(&l->layout);
    ps_arena_free(&l->arena);
    free(l);
}

void ps_loader_set_cache_size(struct ps_loader *l, size_t cache_size)
{
    l->cache.size_max = cache_size;
}

static int open_column(struct ps_loader *l, struct buffer *b, const struct ps_record_cell *cell,
                       struct column *column, struct ps_error *err)
{
    if (cell->source && !cell->is_in_heap) {
        b->key_columns[cell->key_column] = (struct ps_key_column){
            (const void *)(b->keys + cell->offset), l->layout.keys_size / sizeof(uint64_t)};
        return 0;
    }
    column->value_size = cell->source
                             ? sizeof(struct ps_span)
                             : ps_loader_value_size(&l->layout.wanted->fields[cell->field]);
    column->values = ps_arena_allocate(&l->arena, l->capacity, column->value_size, err);
    if (cell->source)
        b->key_columns[cell->key_column].lists = (const void *)column->values;
    else
        b->batch_columns[cell->field] = column->values;
    return column->values ? 0 : -1;
}

static int open_buffer(struct ps_loader *l, struct buffer *b, struct ps_error *err)
{
    const struct ps_record_layout *layout = &l->layout;
    struct ps_arena *arena = &l->arena;
    struct column *columns = ps_arena_allocate(arena, layout->cell_count, sizeof *columns, err);
    b->keys = ps_arena_allocate(arena, l->capacity, layout->keys_size, err);
    b->batch_columns = ps_arena_allocate(arena, layout->wanted->field_count, sizeof(void *), err);
    b->key_columns =
        ps_arena_allocate(arena, layout->key_column_count, sizeof *b->key_columns, err);
    if (!columns || !b->keys || !b->batch_columns || !b->key_columns)
        return -1;
    for (size_t i = 0; i < layout->cell_count; i++)
        if (open_column(l, b, &layout->cells[i], &columns[i], err) < 0)
            return -1;
    b->columns = columns;
    return 0;
}

static void prefetch(const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < PS_MIN(size, PREFETCH_SIZE_MAX); at += PS_CACHE_LINE_SIZE)
        __builtin_prefetch(bytes + at);
}

/* An image's value starts with a span too. */
static struct ps_span *span_at(const struct column *c, size_t position)
{
    return (void *)(c->values + position * c->value_size);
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

static void copy_from_heap(const struct ps_loader *l, struct column *c,
                           const struct ps_record_cell *cell, const struct group *g)
{
    struct ps_heap_range ranges[GROUP_COUNT];
    for (size_t i = 0; i < g->count; i++) {
        memcpy(&ranges[i], g->rows[i] + cell->offset, sizeof *ranges);
        prefetch(g->heaps[i] + ranges[i].offset, ranges[i].size);
    }
    bool is_image = !cell->source && l->layout.wanted->fields[cell->field].form == PS_FORM_JPEG;
    for (size_t i = 0; i < g->count; i++) {
        if (is_image)
            ((struct ps_stored_image *)(void *)c->values)[g->first + i] =
                image_of(l->catalog, cell->stored_field, g->records[i]);
        ps_put_bytes_fast(&c->held, g->heaps[i] + ranges[i].offset, ranges[i].size);
        span_at(c, g->first + i)->size = ranges[i].size;
    }
}

/* Copies the group's rows to the batch, and starts the next group. */
static void copy_group(const struct ps_loader *l, struct buffer *b, struct group *g)
{
    size_t keys_size = l->layout.keys_size, count = g->count;
    for (size_t i = 0; keys_size > 0 && i < count; i++)
        memcpy(b->keys + (g->first + i) * keys_size, g->rows[i], keys_size);
    for (size_t k = 0; k < l->layout.cell_count; k++) {
        const struct ps_record_cell cell = l->layout.cells[k];
        struct column *c = &b->columns[k];
        if (cell.is_in_heap) {
            copy_from_heap(l, c, &cell, g);
        } else if (c->values) {
            uint8_t *out = c->values + g->first * cell.size;
            for (size_t i = 0; i < count; i++)
                ps_copy_value(out + i * cell.size, g->rows[i] + cell.offset, cell.size);
        }
    }
    g->first += count;
    g->count = 0;
}

static void add_record(const struct ps_loader *l, struct buffer *b, struct group *g,
                       const struct ps_decoded_records *block, uint64_t block_start,
                       uint64_t record)
{
    const uint8_t *row = block->rows + (record - block_start) * l->layout.row_size;
    prefetch(row, l->layout.row_size);
    g->rows[g->count] = row;
    g->heaps[g->count] = block->heap.data;
    g->records[g->count++] = record;
    if (g->count == GROUP_COUNT)
        copy_group(l, b, g);
}

static const struct ps_decoded_records *decode(struct ps_loader *l, size_t chunk,
                                               struct ps_error *err)
{
    const struct ps_catalog *catalog = l->catalog;
    const struct ps_catalog_shard *shard = &catalog->shards[ps_catalog_shard_of(catalog, chunk)];
    const struct ps_decoded_records *block = NULL;
    struct ps_span packed;
    if (ps_dataset_read(l->dataset, chunk, &packed, err) < 0)
        return NULL;
    if (ps_chunk_decoder_start(&l->decoder, &catalog->stored_schemas[shard->stored_schema], packed,
                               ps_catalog_chunk_records(catalog, chunk),
                               catalog->starts[chunk] - catalog->starts[shard->first_chunk],
                               err) == 0)
        block = ps_chunk_cache_add(&l->cache, chunk, ps_chunk_plain_size(packed), &l->layout,
                                   &l->decoder, err);
    if (!block)
        ps_error_prefix(err, "%s", ps_path_display_name(shard->path));
    return block;
}

static int gather_stored(struct ps_loader *l, struct buffer *b, struct group *g,
                         const uint64_t *records, size_t count, struct ps_error *err)
{
    const struct ps_catalog *catalog = l->catalog;
    for (size_t i = 0; i < count; i++) {
        size_t chunk = ps_find_start(catalog->starts, catalog->chunk_count, records[i]);
        const struct ps_decoded_records *block = ps_chunk_cache_find(&l->cache, chunk);
        if (!block) {
            copy_group(l, b, g); /* before its chunks may be evicted */
            block = decode(l, chunk, err);
        }
        if (!block)
            return -1;
        add_record(l, b, g, block, catalog->starts[chunk], records[i]);
    }
    return 0;
}

static int gather_streamed(struct ps_loader *l, struct buffer *b, struct group *g, uint64_t first,
                           size_t count, struct ps_error *err)
{
    struct ps_cursor reply = {0};
    if (ps_dataset_read(l->dataset, first / count, &reply.rest, err) < 0)
        return -1;
    size_t held = ps_get_u32(&reply);
    if (held == 0 || held > count)
        return ps_fail(err, "server 0 sent a batch of %zu records", held);
    if (ps_chunk_decoder_start(&l->decoder, l->catalog->stored_schemas, reply.rest, held, first,
                               err) < 0 ||
        ps_decoded_records_fill(&l->streamed, &l->layout, &l->decoder, err) < 0)
        return -1;
    for (size_t i = 0; i < held; i++)
        add_record(l, b, g, &l->streamed, first, first + i);
    return 0;
}

/* The held bytes move as they grow, so the spans get their addresses last. */
static int point_spans(struct column *c, size_t count, struct ps_error *err)
{
    const uint8_t *next = c->held.data;
    if (ps_buffer_check(&c->held, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        span_at(c, i)->data = next;
        next += span_at(c, i)->size;
    }
    return 0;
}

int ps_loader_gather(struct ps_loader *l, size_t buffer, const uint64_t *records, size_t count,
                     struct ps_batch *batch, struct ps_error *err)
{
    assert(buffer < PS_LOADER_BUFFER_COUNT && count <= l->capacity);
    struct buffer *b = &l->buffers[buffer];
    if (!b->columns && open_buffer(l, b, err) < 0)
        return -1;
    for (size_t k = 0; k < l->layout.cell_count; k++)
        b->columns[k].held.size = 0;
    struct group group = {0};
    if ((l->catalog->is_stream ? gather_streamed(l, b, &group, records[0], count, err)
                               : gather_stored(l, b, &group, records, count, err)) < 0)
        return -1;
    copy_group(l, b, &group);
    for (size_t k = 0; k < l->layout.cell_count; k++)
        if (l->layout.cells[k].is_in_heap && point_spans(&b->columns[k], group.first, err) < 0)
            return -1;
    *batch = (struct ps_batch){.count = group.first, .columns = b->batch_columns};
    batch->key_columns = l->layout.key_column_count > 0 ? b->key_columns : NULL;
    return 0;
}
