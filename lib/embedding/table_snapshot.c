/* Copy-on-write snapshots of an embedding table, and paging through one for a checkpoint.
 * table_state.h explains the overlays. */
#include "embedding/table_state.h"

#include <stdlib.h>

/* Most snapshots copy few entries of each partition. */
enum { PIN_CHUNK_SIZE = 256 };

#define PARTITION_HASHES ((uint64_t)1 << (64 - PS_PARTITION_BITS))

struct ps_layer *ps_layer_new(struct ps_row_form form, size_t chunk_size, struct ps_error *err)
{
    struct ps_layer *layer = ps_allocate(1, sizeof *layer, err);
    if (layer) {
        layer->chunks[PS_ROW] = ps_chunks_of(ps_row_size(form), chunk_size);
        layer->chunks[PS_CANDIDATE] = ps_chunks_of(sizeof(uint32_t), chunk_size);
    }
    return layer;
}

void ps_layer_free(struct ps_layer *layer)
{
    for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++) {
        for (size_t p = 0; p < PS_PARTITION_COUNT; p++)
            ps_hash_partition_free(&layer->shelves[kind][p]);
        ps_chunks_free(&layer->chunks[kind]);
    }
    free(layer);
}

const struct ps_table_state *ps_rows_state(const struct ps_rows *r, uint64_t version)
{
    for (const struct ps_layer *layer = r->present; layer; layer = layer->older)
        if (layer->stamp == ps_rows_stamp_of(r, version))
            return &layer->state;
    return NULL;
}

int ps_rows_pin(struct ps_rows *r, uint64_t version, size_t pin_count, struct ps_error *err)
{
    struct ps_layer *layer = r->present->older;
    uint64_t stamp = ps_rows_stamp_of(r, version);
    if (!layer || layer->stamp != stamp) {
        layer = ps_layer_new(r->form, PIN_CHUNK_SIZE, err);
        if (!layer)
            return -1;
        layer->stamp = stamp;
        layer->state = r->present->state;
        layer->older = r->present->older;
        r->present->older = layer;
    }
    layer->pin_count += pin_count;
    return 0;
}

/* Copies an item to a snapshot's overlay, unless the item is newer than the snapshot. */
static int keep(struct ps_layer *layer, enum ps_entry_kind kind, const struct ps_record *record,
                struct ps_error *err)
{
    if (!layer || record->stamp > layer->stamp)
        return 0;
    struct ps_record *copy =
        ps_hash_partition_add(&layer->shelves[kind][ps_partition_of(ps_key_hash(record->key))],
                              &layer->chunks[kind], record->key, err);
    if (!copy)
        return -1;
    memcpy(copy, record, layer->chunks[kind].record_size);
    return 0;
}

int ps_rows_preserve(struct ps_rows *r, enum ps_entry_kind kind, const struct ps_record *record,
                     struct ps_error *err)
{
    return keep(r->present->older, kind, record, err);
}

/* Passes a released snapshot's entries to the next older one. So a long-lived snapshot costs one
 * copy of what changes, however many others come and go. */
static int hand_down(const struct ps_layer *layer, struct ps_error *err)
{
    for (enum ps_entry_kind kind = 0; layer->older && kind < PS_ENTRY_KIND_COUNT; kind++) {
        for (size_t p = 0; p < PS_PARTITION_COUNT; p++) {
            const struct ps_hash_partition *hash_partition = &layer->shelves[kind][p];
            for (uint32_t number = 0; number < hash_partition->count; number++)
                if (keep(layer->older, kind,
                         ps_hash_partition_at(hash_partition, &layer->chunks[kind], number),
                         err) < 0)
                    return -1;
        }
    }
    return 0;
}

int ps_rows_unpin(struct ps_rows *r, uint64_t version, struct ps_error *err)
{
    struct ps_layer **link = &r->present->older;
    while (*link && (*link)->stamp != ps_rows_stamp_of(r, version))
        link = &(*link)->older;
    struct ps_layer *layer = *link;
    if (!layer || --layer->pin_count > 0)
        return 0;
    if (hand_down(layer, err) < 0)
        return -1;
    *link = layer->older;
    ps_layer_free(layer);
    return 0;
}

struct dumping {
    struct ps_buffer *page;
    uint64_t stamp_min, stamp_max;
    enum ps_entry_kind kind;
    size_t row_size;
};

static void dump_record(void *context, const struct ps_record *record)
{
    const struct dumping *d = context;
    if (record->stamp < d->stamp_min || record->stamp > d->stamp_max)
        return;
    struct ps_entry entry = {.key = record->key, .stamp = record->stamp, .row = record->body};
    if (d->kind == PS_CANDIDATE)
        entry.frequencies = (uint32_t)ps_load_integer(record->body, 4);
    ps_entry_put(d->page, &entry, d->row_size);
}

static double partition_size(const struct ps_rows *r, uint64_t stamp, size_t partition)
{
    size_t size = 0;
    for (const struct ps_layer *l = r->present; l && l->stamp >= stamp; l = l->older)
        for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++)
            size += l->shelves[kind][partition].count * l->chunks[kind].record_size;
    return (double)size;
}

uint64_t ps_rows_dump(const struct ps_rows *r, uint64_t version, uint32_t version_min,
                      uint64_t first, size_t page_size, struct ps_buffer *page)
{
    uint64_t stamp = ps_rows_stamp_of(r, version);
    struct dumping d = {.page = page,
                        .stamp_min = version_min ? ps_rows_stamp_of(r, version_min) : 0,
                        .stamp_max = stamp,
                        .row_size = ps_row_size(r->form)};
    /* What is visited counts, not what is kept, so that no call takes long. */
    for (double room = (double)page_size;;) {
        size_t partition = ps_partition_of(first);
        uint64_t last = first | (PARTITION_HASHES - 1);
        double size =
            partition_size(r, stamp, partition) * (double)(last - first) / (double)PARTITION_HASHES;
        if (size > room)
            last = first + (uint64_t)((double)(last - first) * (0.999 * room / size));
        for (const struct ps_layer *l = r->present; l && l->stamp >= stamp; l = l->older)
            for (d.kind = 0; d.kind < PS_ENTRY_KIND_COUNT; d.kind++)
                ps_hash_partition_visit(&l->shelves[d.kind][partition], &l->chunks[d.kind], first,
                                        last, dump_record, &d);
        room -= size;
        if (room < 0 || partition + 1 == r->end_partition)
            return last;
        first = last + 1;
    }
}
