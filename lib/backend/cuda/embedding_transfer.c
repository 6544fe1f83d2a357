#include "backend/cuda/embedding_transfer.h"

/* Goes over a batch twice: without a buffer to measure, and then to fill the buffer. */
struct packer {
    const struct ps_gpu_buffer *block;
    size_t size;
    struct ps_cuda_slice slice;
};

struct lines {
    uint32_t *starts;
    struct ps_sparse_term *terms;
    struct ps_sparse_lines on_device;
};

void ps_cuda_tables_open(struct ps_cuda_tables *t, const struct ps_cuda_schedule *s)
{
    for (const struct ps_cuda_lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++) {
        if (l->slot_count > 0) {
            t->widths[l->table] = l->width;
            t->has_gradient[l->table] |= l->has_gradient;
        }
    }
}

void ps_cuda_tables_close(struct ps_cuda_tables *t)
{
    ps_gpu_release(&t->upload);
    ps_gpu_release(&t->gradient);
}

static size_t take(struct packer *p, size_t size)
{
    size_t offset = p->size;
    p->size += ps_round_up(size, 16);
    return offset;
}

/* Returns a CSR matrix with zeroed `starts`. There is one more start than CSR needs, for the
 * sort. */
static struct lines take_lines(struct packer *p, size_t line_count, size_t term_count)
{
    size_t starts_size = (line_count + 2) * sizeof(uint32_t), starts = take(p, starts_size);
    size_t terms = take(p, term_count * sizeof(struct ps_sparse_term));
    if (!p->block)
        return (struct lines){0};
    const uint8_t *device = p->block->device;
    return (struct lines){memset(p->block->host + starts, 0, starts_size),
                          (void *)(p->block->host + terms),
                          {(const void *)(device + starts), (const void *)(device + terms)}};
}

/* A counting sort, which keeps the batch's order within each line. */
static void sort_indices(struct lines lines, size_t line_count, const struct ps_bag_entries *bags,
                         size_t record_count, size_t slot_count, bool is_by_row)
{
    for (size_t r = 0; r < record_count; r++)
        for (const struct ps_bag_entry *entry = bags[r].first; entry < bags[r].end; entry++)
            lines.starts[2 + (is_by_row ? entry->row : r * slot_count + entry->slot)]++;
    for (size_t i = 0; i < line_count; i++)
        lines.starts[i + 2] += lines.starts[i + 1];
    for (size_t r = 0; r < record_count; r++) {
        for (const struct ps_bag_entry *entry = bags[r].first; entry < bags[r].end; entry++) {
            uint32_t slot = (uint32_t)(r * slot_count + entry->slot);
            lines.terms[lines.starts[1 + (is_by_row ? entry->row : slot)]++] =
                (struct ps_sparse_term){is_by_row ? slot : entry->row, entry->weight};
        }
    }
}

static struct ps_sparse_lines pack_lines(struct packer *p, const struct ps_cuda_lookup *lookup,
                                         const struct ps_bag_entries *bags, size_t line_count,
                                         bool is_by_row)
{
    size_t term_count = 0;
    for (size_t r = 0; r < p->slice.count; r++)
        term_count += (size_t)(bags[r].end - bags[r].first);
    struct lines lines = take_lines(p, line_count, term_count);
    if (lines.starts)
        sort_indices(lines, line_count, bags, p->slice.count, lookup->slot_count, is_by_row);
    return lines.on_device;
}

static size_t size_of(const struct ps_cuda_tables *t, const struct ps_pass *pass, size_t table)
{
    return t->widths[table] ? pass->rows[table].count * t->widths[table] * sizeof(float) : 0;
}

static void pack(struct ps_cuda_tables *t, struct packer *p, const struct ps_cuda_schedule *s,
                 const struct ps_pass *pass, struct ps_lookup_view *views)
{
    t->gradient_count = 0;
    for (size_t table = 0; table < PS_TABLES_MAX; table++) {
        size_t size = size_of(t, pass, table);
        t->row_offsets[table] = take(p, size);
        t->gradient_offsets[table] = t->gradient_count * sizeof(float);
        t->gradient_count += t->has_gradient[table] ? size / sizeof(float) : 0;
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
        view->by_slot =
            pack_lines(p, lookup, bags, p->slice.padded_count * lookup->slot_count, false);
        if (lookup->has_gradient)
            view->by_row = pack_lines(p, lookup, bags, view->row_count, true);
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

void ps_cuda_tables_deliver(const struct ps_cuda_tables *t, const struct ps_pass *pass)
{
    for (size_t table = 0; table < PS_TABLES_MAX; table++)
        if (t->has_gradient[table] && size_of(t, pass, table) > 0)
            memcpy(pass->rows[table].gradient, t->gradient.host + t->gradient_offsets[table],
                   size_of(t, pass, table));
}
