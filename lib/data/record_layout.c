#include "data/record_layout.h"

#include "schema/time_feature.h"

/* The keys of narrower numbers, such as pixels, would take four or eight times their room. */
static bool are_keys_cached(const struct ps_field *field)
{
    return ps_field_has_strings(field) || ps_dtype_size(field->dtype) >= sizeof(uint32_t);
}

static int add_cells(struct ps_record_layout *l, struct ps_arena *arena, struct ps_record_cell cell,
                     const struct ps_key_sources *sources, bool needs_values, struct ps_error *err)
{
    const struct ps_field *field = &l->wanted->fields[cell.field];
    for (size_t k = 0; k < sources->count; k++) {
        if (sources->items[k]->field != cell.field)
            continue;
        struct ps_record_cell keys = cell;
        keys.source = sources->items[k];
        keys.key_column = k;
        keys.is_in_heap = ps_field_is_list(field);
        keys.size = ps_shape_count(&field->shape) * sizeof(uint64_t);
        if (!are_keys_cached(field) || ps_time_feature_is_relative(keys.source->time))
            needs_values = true;
        else if (PS_ARENA_APPEND(arena, l->cells, l->cell_count, keys, err) < 0)
            return -1;
    }
    cell.is_in_heap = field->form != PS_FORM_ARRAY;
    cell.size = ps_field_size(field);
    return needs_values ? PS_ARENA_APPEND(arena, l->cells, l->cell_count, cell, err) : 0;
}

/* Keys come in the order of their columns, which is how a lookup reads them. */
static int place_cells(struct ps_record_layout *l, struct ps_arena *arena, struct ps_error *err)
{
    struct ps_record_cell *end = l->cells + l->cell_count;
    struct ps_record_cell **keys =
        ps_arena_allocate(arena, l->key_column_count, sizeof(void *), err);
    if (!keys)
        return -1;
    for (struct ps_record_cell *cell = l->cells; cell < end; cell++)
        if (cell->source && !cell->is_in_heap)
            keys[cell->key_column] = cell;
    for (size_t k = 0; k < l->key_column_count; k++) {
        if (!keys[k])
            continue;
        keys[k]->offset = l->keys_size;
        l->keys_size += keys[k]->size;
    }
    l->row_size = l->keys_size;
    for (struct ps_record_cell *cell = l->cells; cell < end; cell++) {
        if (cell->source && !cell->is_in_heap)
            continue;
        cell->size = cell->is_in_heap ? sizeof(struct ps_heap_range) : cell->size;
        cell->offset = l->row_size;
        l->row_size += cell->size;
    }
    if (l->keys_size > 0)
        l->row_size = ps_round_up(l->row_size, sizeof(uint64_t));
    return 0;
}

int ps_record_layout_open(struct ps_record_layout *l, struct ps_arena *arena,
                          const struct ps_catalog *catalog, const struct ps_schema *wanted,
                          struct ps_field_needs needs, struct ps_error *err)
{
    struct ps_key_sources sources = {0};
    if (needs.keys && ps_key_sources_list(&sources, arena, needs.keys, err) < 0)
        return -1;
    *l = (struct ps_record_layout){wanted, .key_column_count = sources.count};
    for (size_t f = 0; f < wanted->field_count; f++) {
        int position = ps_schema_find(&catalog->schema, wanted->fields[f].name);
        struct ps_record_cell cell = {.field = f, .stored_field = (size_t)position};
        if (ps_catalog_supplies(catalog, &wanted->fields[f]) &&
            add_cells(l, arena, cell, &sources, !needs.values || needs.values[f], err) < 0)
            return -1;
    }
    return place_cells(l, arena, err);
}

void ps_record_layout_close(struct ps_record_layout *l)
{
    ps_column_converter_free(&l->converter);
    ps_buffer_free(&l->scratch);
}

/* Room that is aligned for keys and ends. */
static void *extend_heap(struct ps_decoded_records *b, size_t size, struct ps_error *err)
{
    void *room = ps_buffer_extend(&b->heap, ps_round_up(size, sizeof(uint64_t)));
    return ps_buffer_check(&b->heap, err) == 0 ? room : NULL;
}

static void put_range(struct ps_decoded_records *b, uint8_t *cell, const void *start, size_t size)
{
    struct ps_heap_range range = {(size_t)((const uint8_t *)start - b->heap.data), size};
    memcpy(cell, &range, sizeof range);
}

static int fill_keys(struct ps_decoded_records *b, struct ps_record_layout *l,
                     const struct ps_record_cell *cell, const struct ps_item_column *c,
                     struct ps_error *err)
{
    const struct ps_field *field = &l->wanted->fields[cell->field];
    uint8_t *cells = b->rows + cell->offset;
    uint64_t *keys = cell->is_in_heap ? extend_heap(b, c->item_count * sizeof *keys, err) : cells;
    if (!keys || ps_item_column_hash(c, field, cell->source, keys, l->row_size / sizeof *keys,
                                     &l->scratch, err) < 0)
        return -1;
    for (size_t r = 0; cell->is_in_heap && r < c->record_count; r++) {
        size_t first = ps_start_of(c->item_ends, r);
        put_range(b, cells + r * l->row_size, keys + first,
                  (c->item_ends[r] - first) * sizeof *keys);
    }
    return 0;
}

/* `field` is that of the column, which may hold pixels where JPEG files are wanted. */
static int fill_values(struct ps_decoded_records *b, const struct ps_record_layout *l,
                       const struct ps_record_cell *cell, const struct ps_item_column *c,
                       const struct ps_field *field, struct ps_error *err)
{
    uint8_t *cells = b->rows + cell->offset;
    size_t count = c->record_count, size = cell->size, row_size = l->row_size;
    if (!cell->is_in_heap) {
        const uint32_t *codes = c->codes;
        const uint8_t *entries = c->entries;
        for (size_t r = 0; r < count; r++)
            ps_copy_value(cells + r * row_size, entries + (codes ? codes[r] : r) * size, size);
        return 0;
    }
    uint8_t *room = extend_heap(b, ps_item_column_plain_size(c, field), err);
    if (!room)
        return -1;
    struct ps_chunk_column plain = ps_item_column_join(c, field, room);
    for (size_t r = 0; r < count; r++) {
        struct ps_span value = ps_chunk_column_value(&plain, r);
        put_range(b, cells + r * row_size, value.data, value.size);
    }
    return 0;
}

static const struct ps_item_column *read_column(struct ps_record_layout *l,
                                                struct ps_chunk_decoder *decoder, int position,
                                                const struct ps_field *wanted, struct ps_error *err)
{
    if (position < 0)
        return ps_column_make_missing(&l->converter, wanted, decoder->record_count, err);
    const struct ps_item_column *column = ps_chunk_decoder_read(decoder, (size_t)position, err);
    return column ? ps_column_convert_items(&l->converter, column,
                                            &decoder->schema->fields[position], wanted, err)
                  : NULL;
}

/* Fills the cells of one field, which start at *next, and advances it. */
static int fill_field(struct ps_decoded_records *b, struct ps_record_layout *l,
                      struct ps_chunk_decoder *decoder, size_t *next, struct ps_error *err)
{
    const struct ps_record_cell *first = &l->cells[*next];
    const struct ps_field *field = &l->wanted->fields[first->field];
    int position = ps_schema_find_near(decoder->schema, field->name, first->stored_field);
    const struct ps_item_column *column = read_column(l, decoder, position, field, err);
    if (!column)
        return -1;
    if (field->form == PS_FORM_JPEG)
        field = &decoder->schema->fields[position];
    for (; *next < l->cell_count && l->cells[*next].field == first->field; ++*next) {
        const struct ps_record_cell *cell = &l->cells[*next];
        if ((cell->source ? fill_keys(b, l, cell, column, err)
                          : fill_values(b, l, cell, column, field, err)) < 0)
            return -1;
    }
    return 0;
}

int ps_decoded_records_fill(struct ps_decoded_records *b, struct ps_record_layout *l,
                            struct ps_chunk_decoder *decoder, struct ps_error *err)
{
    size_t size = decoder->record_count * l->row_size;
    uint8_t *room = ps_room_reserve(&b->room, size + PS_CACHE_LINE_SIZE, 1, err);
    if (!room)
        return -1;
    b->rows = room + -(uintptr_t)room % PS_CACHE_LINE_SIZE;
    b->heap.size = 0;
    for (size_t next = 0; next < l->cell_count;)
        if (fill_field(b, l, decoder, &next, err) < 0)
            return -1;
    return 0;
}

void ps_decoded_records_free(struct ps_decoded_records *b)
{
    ps_buffer_free(&b->room);
    ps_buffer_free(&b->heap);
}
