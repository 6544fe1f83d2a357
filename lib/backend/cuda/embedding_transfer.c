#include "backend/cuda/embedding_transfer.h"

/* A lookup's entries as a CSR matrix. Offsets are in the upload. */
struct ps_cuda_matrix {
    const struct ps_bag_entries *bags; /* NULL if it is not needed, or an earlier one serves */
    size_t slot_count, line_count;
    bool is_by_row;
    size_t starts_offset, terms_offset;
};

/* One batch's upload. Its parts are independent, so threads fill them side by side. */
struct packer {
    struct ps_cuda_tables *tables;
    const struct ps_cuda_schedule *schedule;
    const struct ps_pass *pass;
    struct ps_cuda_slice slice;
    size_t size;
};

static size_t take(struct packer *p, size_t size)
{
    size_t offset = p->size;
    p->size += ps_round_up(size, 16);
    return offset;
}

/* There is one more start than CSR needs, for the sort. */
static size_t starts_size_of(const struct ps_cuda_matrix *m)
{
    return (m->line_count + 2) * sizeof(uint32_t);
}

static size_t size_of(const struct ps_cuda_schedule *s, const struct ps_pass *pass, size_t table)
{
    size_t width = s->table_widths[table];
    return width ? pass->rows[table].count * width * sizeof(float) : 0;
}

/* Lookup l has the matrices 2 * l, by slot, and 2 * l + 1, by row. Lookups of the same keys share
 * them. */
static struct ps_cuda_matrix plan_matrix(struct packer *p, size_t index)
{
    const struct ps_cuda_lookup *lookup = &p->schedule->lookups[index / 2];
    struct ps_cuda_matrix m = {.slot_count = lookup->slot_count, .is_by_row = index % 2 == 1};
    if (m.slot_count == 0 || (m.is_by_row && !lookup->has_gradient))
        return m;
    m.bags = p->pass->features.bag_entries[index / 2] + p->slice.first;
    m.line_count =
        m.is_by_row ? p->pass->rows[lookup->table].count : p->slice.padded_count * m.slot_count;
    for (size_t i = index % 2; i < index; i += 2) {
        struct ps_cuda_matrix earlier = p->tables->matrices[i];
        if (earlier.bags == m.bags && earlier.slot_count == m.slot_count &&
            earlier.line_count == m.line_count) {
            earlier.bags = NULL;
            return earlier;
        }
    }
    size_t term_count = 0;
    for (size_t r = 0; r < p->slice.count; r++)
        term_count += (size_t)(m.bags[r].end - m.bags[r].first);
    m.starts_offset = take(p, starts_size_of(&m));
    m.terms_offset = take(p, term_count * sizeof(struct ps_sparse_term));
    return m;
}

static void plan(struct packer *p)
{
    struct ps_cuda_tables *t = p->tables;
    t->gradient_count = 0;
    for (size_t table = 0; table < PS_TABLES_MAX; table++) {
        size_t size = size_of(p->schedule, p->pass, table);
        t->row_offsets[table] = take(p, size);
        t->gradient_offsets[table] = t->gradient_count * sizeof(float);
        t->gradient_count += p->schedule->trains_table[table] ? size / sizeof(float) : 0;
        if (size > 0)
            t->table_end = PS_MAX(t->table_end, table + 1);
    }
    for (size_t i = 0; i < 2 * p->schedule->lookup_count; i++)
        t->matrices[i] = plan_matrix(p, i);
}

/* A counting sort, which keeps the batch's order within each line. */
static void fill_matrix(const struct packer *p, struct ps_cuda_matrix m)
{
    uint8_t *host = p->tables->upload.host;
    uint32_t *starts = memset(host + m.starts_offset, 0, starts_size_of(&m));
    struct ps_sparse_term *terms = (void *)(host + m.terms_offset);
    for (size_t r = 0; r < p->slice.count; r++)
        for (const struct ps_bag_entry *entry = m.bags[r].first; entry < m.bags[r].end; entry++)
            starts[2 + (m.is_by_row ? entry->row : r * m.slot_count + entry->slot)]++;
    for (size_t i = 0; i < m.line_count; i++)
        starts[i + 2] += starts[i + 1];
    for (size_t r = 0; r < p->slice.count; r++) {
        for (const struct ps_bag_entry *entry = m.bags[r].first; entry < m.bags[r].end; entry++) {
            uint32_t slot = (uint32_t)(r * m.slot_count + entry->slot);
            terms[starts[1 + (m.is_by_row ? entry->row : slot)]++] =
                (struct ps_sparse_term){m.is_by_row ? slot : entry->row, entry->weight};
        }
    }
}

/* The matrices come first, and then each table's rows. */
static void fill_part(void *context, size_t part, size_t thread)
{
    const struct packer *p = context;
    const struct ps_cuda_tables *t = p->tables;
    size_t matrix_count = 2 * p->schedule->lookup_count;
    if (part < matrix_count) {
        if (t->matrices[part].bags)
            fill_matrix(p, t->matrices[part]);
        return;
    }
    size_t table = part - matrix_count, size = size_of(p->schedule, p->pass, table);
    if (size > 0)
        memcpy(t->upload.host + t->row_offsets[table], p->pass->rows[table].values, size);
}

static struct ps_sparse_lines lines_of(const struct ps_cuda_tables *t, size_t index)
{
    return (struct ps_sparse_lines){
        .starts = (const void *)(t->upload.device + t->matrices[index].starts_offset),
        .terms = (const void *)(t->upload.device + t->matrices[index].terms_offset)};
}

static struct ps_lookup_view view_of(const struct packer *p, size_t lookup)
{
    const struct ps_cuda_tables *t = p->tables;
    size_t table = p->schedule->lookups[lookup].table;
    return (struct ps_lookup_view){.by_slot = lines_of(t, 2 * lookup),
                                   .by_row = lines_of(t, 2 * lookup + 1),
                                   .rows = (const void *)(t->upload.device + t->row_offsets[table]),
                                   .gradient =
                                       (void *)(t->gradient.device + t->gradient_offsets[table]),
                                   .row_count = (uint32_t)p->pass->rows[table].count};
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
    if (!t->matrices)
        t->matrices = ps_gpu_allocate(gpu, 2 * s->lookup_count, sizeof *t->matrices);
    if (!t->matrices)
        return;
    struct packer p = {.tables = t, .schedule = s, .pass = pass, .slice = slice};
    plan(&p);
    grow(gpu, &t->upload, p.size);
    grow(gpu, &t->gradient, t->gradient_count * sizeof(float));
    if (gpu->has_failed)
        return;
    ps_parallel_for_run(s->config.threads, 2 * s->lookup_count + t->table_end, fill_part, &p);
    for (size_t l = 0; l < s->lookup_count; l++)
        if (s->lookups[l].slot_count > 0)
            views[l] = view_of(&p, l);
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
