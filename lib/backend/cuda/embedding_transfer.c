#include "backend/cuda/embedding_transfer.h"

/* Goes over a batch twice: without a buffer to measure, and then to fill the buffer. */
struct packer {
    const struct ps_gpu_buffer *block;
    size_t size;
    struct ps_cuda_slice slice;
};

static size_t take(struct packer *p, size_t size)
{
    size_t offset = p->size;
    p->size += ps_round_up(size, 16);
    return offset;
}

/* Makes a CSR matrix of a lookup's entries by a counting sort, which keeps the batch's order within
 * each line. There is one more start than CSR needs, for the sort. */
static struct ps_sparse_lines pack_lines(struct packer *p, const struct ps_bag_entries *bags,
                                         size_t slot_count, size_t line_count, bool is_by_row)
{
    size_t term_count = 0, starts_size = (line_count + 2) * sizeof(uint32_t);
    for (size_t r = 0; r < p->slice.count; r++)
        term_count += (size_t)(bags[r].end - bags[r].first);
    size_t starts_offset = take(p, starts_size);
    size_t terms_offset = take(p, term_count * sizeof(struct ps_sparse_term));
    if (!p->block)
        return (struct ps_sparse_lines){0};
    uint32_t *starts = memset(p->block->host + starts_offset, 0, starts_size);
    struct ps_sparse_term *terms = (void *)(p->block->host + terms_offset);
    for (size_t r = 0; r < p->slice.count; r++)
        for (const struct ps_bag_entry *entry = bags[r].first; entry < bags[r].end; entry++)
            starts[2 + (is_by_row ? entry->row : r * slot_count + entry->slot)]++;
    for (size_t i = 0; i < line_count; i++)
        starts[i + 2] += starts[i + 1];
    for (size_t r = 0; r < p->slice.count; r++) {
        for (const struct ps_bag_entry *entry = bags[r].first; entry < bags[r].end; entry++) {
            uint32_t slot = (uint32_t)(r * slot_count + entry->slot);
            terms[starts[1 + (is_by_row ? entry->row : slot)]++] =
                (struct ps_sparse_term){is_by_row ? slot : entry->row, entry->weight};
        }
    }
    return (struct ps_sparse_lines){(const void *)(p->block->device + starts_offset),
                                    (const void *)(p->block->device + terms_offset)};
}

static size_t size_of(const struct ps_cuda_schedule *s, const struct ps_pass *pass, size_t table)
{
    size_t width = s->table_widths[table];
    return width ? pass->rows[table].count * width * sizeof(float) : 0;
}

static void pack(struct ps_cuda_tables *t, struct packer *p, const struct ps_cuda_schedule *s,
                 const struct ps_pass *pass, struct ps_lookup_view *views)
{
    t->gradient_count = 0;
    for (size_t table = 0; table < PS_TABLES_MAX; table++) {
        size_t size = size_of(s, pass, table);
        t->row_offsets[table] = take(p, size);
        t->gradient_offsets[table] = t->gradient_count * sizeof(float);
        t->gradient_count += s->trains_table[table] ? size / sizeof(float) : 0;
        if (p->block && size > 0)
            memcpy(p->block->host + t->row_offsets[table], pass->rows[table].values, size);
    }
    for (size_t l = 0; l < s->lookup_count; l++) {
        const struct ps_cuda_lookup *lookup = &s->lookups[l];
        if (lookup->slot_count == 0)
            continue;
        const struct ps_bag_entries *bags = pass->features.bag_entries[l] + p->slice.first;
        struct ps_lookup_view *view = &views[l];
        view->row_count = (uint32_t)pass->rows[lookup->table].count;
        view->by_slot = pack_lines(p, bags, lookup->slot_count,
                                   p->slice.padded_count * lookup->slot_count, false);
        if (lookup->has_gradient)
            view->by_row = pack_lines(p, bags, lookup->slot_count, view->row_count, true);
        if (p->block) {
            view->rows = (const void *)(p->block->device + t->row_offsets[lookup->table]);
            view->gradient = (void *)(t->gradient.device + t->gradient_offsets[lookup->table]);
        }
    }
}

/* Allocating stalls the GPU, so a buffer grows by half at a time. */
static void grow(struct ps_gpu *gpu, struct ps_gpu_buffer *block, size_t size)
{
    if (!block->device || size > block->size)
        ps_gpu_reserve(gpu, block, size + size / 2, PS_ON_BOTH);
}

void ps_cuda_tables_send(struct ps_cuda_tables *t, struct ps_gpu *gpu,
                         const struct ps_cuda_schedule *s, const struct ps_pass *pass,
                         struct ps_cuda_slice slice, struct ps_lookup_view *views)
{
    if (s->lookup_count == 0)
        return;
    struct packer p = {.slice = slice};
    pack(t, &p, s, pass, views);
    grow(gpu, &t->upload, p.size);
    grow(gpu, &t->gradient, t->gradient_count * sizeof(float));
    if (gpu->has_failed)
        return;
    p = (struct packer){&t->upload, .slice = slice};
    pack(t, &p, s, pass, views);
    ps_gpu_upload(gpu, t->upload.device, t->upload.host, p.size);
}

void ps_cuda_tables_deliver(const struct ps_cuda_tables *t, const struct ps_cuda_schedule *s,
                            const struct ps_pass *pass)
{
    for (size_t table = 0; table < PS_TABLES_MAX; table++)
        if (s->trains_table[table] && size_of(s, pass, table) > 0)
            memcpy(pass->rows[table].gradient, t->gradient.host + t->gradient_offsets[table],
                   size_of(s, pass, table));
}
