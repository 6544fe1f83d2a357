/* Copy-on-write snapshots of an embedding table, and paging through one for a checkpoint.
 * table_internal.h explains the overlays. */
#include "embedding/table_internal.h"

#include <stdlib.h>

/* Most snapshots copy few entries of each partition. */
enum { SNAPSHOT_BLOCK_SIZE = 256 };

#define PARTITION_HASHES ((uint64_t)1 << (64 - PS_PARTITION_BITS))

struct ps_overlay *ps_overlay_new(struct ps_row_layout form, size_t block_size,
                                  struct ps_error *err)
{
    struct ps_overlay *overlay = ps_allocate(1, sizeof *overlay, err);
    if (overlay) {
        overlay->pools[PS_ROW] = ps_item_pool_of(ps_row_size(form), block_size);
        overlay->pools[PS_CANDIDATE] = ps_item_pool_of(sizeof(uint32_t), block_size);
    }
    return overlay;
}

void ps_overlay_free(struct ps_overlay *overlay)
{
    for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++) {
        for (size_t p = 0; p < PS_PARTITION_COUNT; p++)
            ps_hash_map_free(&overlay->partitions[kind][p]);
        ps_item_pool_free(&overlay->pools[kind]);
    }
    free(overlay);
}

const struct ps_table_state *ps_embedding_table_state(const struct ps_embedding_table *t,
                                                      uint64_t version)
{
    for (const struct ps_overlay *overlay = t->current; overlay; overlay = overlay->older)
        if (overlay->total_step == ps_total_step(t, version))
            return &overlay->state;
    return NULL;
}

int ps_embedding_table_snapshot(struct ps_embedding_table *t, uint64_t version,
                                size_t reference_count, struct ps_error *err)
{
    struct ps_overlay *overlay = t->current->older;
    uint64_t total_step = ps_total_step(t, version);
    if (!overlay || overlay->total_step != total_step) {
        overlay = ps_overlay_new(t->form, SNAPSHOT_BLOCK_SIZE, err);
        if (!overlay)
            return -1;
        overlay->total_step = total_step;
        overlay->state = t->current->state;
        overlay->older = t->current->older;
        t->current->older = overlay;
    }
    overlay->reference_count += reference_count;
    return 0;
}

int ps_overlay_preserve(struct ps_overlay *overlay, enum ps_entry_kind kind,
                        const struct ps_hash_item *item, struct ps_error *err)
{
    if (!overlay || item->last_used > overlay->total_step)
        return 0;
    struct ps_hash_item *copy =
        ps_hash_map_add(&overlay->partitions[kind][ps_partition_of(ps_key_hash(item->key))],
                        &overlay->pools[kind], item->key, err);
    if (!copy)
        return -1;
    memcpy(copy, item, overlay->pools[kind].item_size);
    return 0;
}

/* Passes a released snapshot's entries to the next older one. So a long-lived snapshot costs one
 * copy of what changes, however many others come and go. */
static int pass_to_older(const struct ps_overlay *overlay, struct ps_error *err)
{
    for (enum ps_entry_kind kind = 0; overlay->older && kind < PS_ENTRY_KIND_COUNT; kind++) {
        for (size_t p = 0; p < PS_PARTITION_COUNT; p++) {
            const struct ps_hash_map *part = &overlay->partitions[kind][p];
            for (uint32_t number = 0; number < part->count; number++)
                if (ps_overlay_preserve(overlay->older, kind,
                                        ps_hash_map_at(part, &overlay->pools[kind], number),
                                        err) < 0)
                    return -1;
        }
    }
    return 0;
}

int ps_embedding_table_release(struct ps_embedding_table *t, uint64_t version, struct ps_error *err)
{
    struct ps_overlay **link = &t->current->older;
    while (*link && (*link)->total_step != ps_total_step(t, version))
        link = &(*link)->older;
    struct ps_overlay *overlay = *link;
    if (!overlay || --overlay->reference_count > 0)
        return 0;
    if (pass_to_older(overlay, err) < 0)
        return -1;
    *link = overlay->older;
    ps_overlay_free(overlay);
    return 0;
}

/* Items lie in no order in memory, so a dump prefetches each whole, and copies a group at a time.
 */
enum { DUMP_GROUP = 64, PREFETCH_SIZE_MAX = 512 };

struct dump {
    struct ps_buffer *page;
    uint64_t used_min, used_max;
    enum ps_entry_kind kind;
    size_t row_size;
    const struct ps_hash_item *group[DUMP_GROUP];
    size_t count;
};

static void copy_group(struct dump *d)
{
    for (size_t i = 0; i < d->count; i++) {
        const struct ps_hash_item *item = d->group[i];
        struct ps_table_entry entry = {
            .key = item->key, .last_used = item->last_used, .row = item->body};
        if (d->kind == PS_CANDIDATE)
            memcpy(&entry.frequency, item->body, sizeof entry.frequency);
        ps_table_entry_put(d->page, &entry, d->row_size);
    }
    d->count = 0;
}

static void dump_item(void *context, const struct ps_hash_item *item)
{
    struct dump *d = context;
    if (item->last_used < d->used_min || item->last_used > d->used_max)
        return;
    size_t size = d->kind == PS_ROW ? PS_MIN(d->row_size, PREFETCH_SIZE_MAX) : 0;
    for (; size > 0; size -= PS_MIN(size, PS_CACHE_LINE_SIZE))
        __builtin_prefetch(item->body + size - 1);
    d->group[d->count++] = item;
    if (d->count == DUMP_GROUP)
        copy_group(d);
}

/* A whole partition is read as it lies, block after block, and needs no index. */
static void dump_map(struct dump *d, const struct ps_hash_map *map, const struct ps_item_pool *pool,
                     uint64_t first, uint64_t last)
{
    if (last - first < PARTITION_HASHES - 1) {
        ps_hash_map_visit(map, pool, first, last, dump_item, d);
    } else {
        for (uint32_t number = 0; number < map->count; number++) {
            __builtin_prefetch(
                ps_hash_map_at(map, pool, PS_MIN(number + DUMP_GROUP, map->count - 1)));
            dump_item(d, ps_hash_map_at(map, pool, number));
        }
    }
    copy_group(d);
}

static double partition_size(const struct ps_embedding_table *t, uint64_t total_step,
                             size_t partition)
{
    size_t size = 0;
    for (const struct ps_overlay *l = t->current; l && l->total_step >= total_step; l = l->older)
        for (size_t kind = 0; kind < PS_ENTRY_KIND_COUNT; kind++)
            size += l->partitions[kind][partition].count * l->pools[kind].item_size;
    return (double)size;
}

uint64_t ps_embedding_table_dump(const struct ps_embedding_table *t, uint64_t version,
                                 uint32_t version_min, uint64_t first, size_t page_size,
                                 struct ps_buffer *page)
{
    uint64_t total_step = ps_total_step(t, version);
    struct dump d = {.page = page,
                     .used_min = version_min ? ps_total_step(t, version_min) : 0,
                     .used_max = total_step,
                     .row_size = ps_row_size(t->form)};
    /* What is visited counts, not what is kept, so that no call takes long. */
    for (double room = (double)page_size;;) {
        size_t partition = ps_partition_of(first);
        uint64_t last = first | (PARTITION_HASHES - 1);
        double size = partition_size(t, total_step, partition) * (double)(last - first) /
                      (double)PARTITION_HASHES;
        /* A partition that does not fit is left to the next page, which may take it whole. */
        if (size > room && room < (double)page_size / 2)
            return first - 1;
        if (size > room)
            last = first + (uint64_t)((double)(last - first) * (0.999 * room / size));
        for (const struct ps_overlay *l = t->current; l && l->total_step >= total_step;
             l = l->older)
            for (d.kind = 0; d.kind < PS_ENTRY_KIND_COUNT; d.kind++)
                dump_map(&d, &l->partitions[d.kind][partition], &l->pools[d.kind], first, last);
        room -= size;
        if (room < 0 || partition + 1 == t->end_partition)
            return last;
        first = last + 1;
    }
}
