#include "checkpoint/table_file.h"

#include <stdlib.h>

#define TAG_ROWS PS_TAG('R', 'O', 'W', 'S')
#define TAG_TABLE PS_TAG('T', 'A', 'B', 'L')
#define TAG_PAGE PS_TAG('P', 'A', 'G', 'E') /* an empty one ends its table */

enum { WORD_SIZE = 4 };

struct writer {
    struct ps_sections *sections;
    struct ps_buffer page, shuffled;
};

static int write_page(struct writer *w, uint32_t tag, struct ps_error *err)
{
    w->shuffled.size = 0;
    if (w->page.failed || (w->page.size > 0 && !ps_buffer_extend(&w->shuffled, w->page.size)))
        return ps_fail(err, "out of memory");
    ps_bytes_shuffle(w->shuffled.data, w->page.data, w->page.size / WORD_SIZE, WORD_SIZE);
    w->page.size = 0;
    return ps_sections_write(w->sections, &(struct ps_section){tag}, ps_buffer_span(&w->shuffled),
                             err);
}

static int write_table(struct writer *w, struct ps_entry_stream rows, size_t table, size_t row_size,
                       struct ps_error *err)
{
    struct ps_table_state state;
    if (rows.begin(rows.context, table, &state, err) < 0)
        return -1;
    ps_table_state_put(&w->page, &state);
    if (write_page(w, TAG_TABLE, err) < 0)
        return -1;
    struct ps_table_entry entry;
    int got = rows.next(rows.context, &entry, err);
    for (; got > 0; got = rows.next(rows.context, &entry, err)) {
        ps_table_entry_put(&w->page, &entry, row_size);
        if (w->page.size >= PS_PAGE_SIZE && write_page(w, TAG_PAGE, err) < 0)
            return -1;
    }
    if (got < 0 || (w->page.size > 0 && write_page(w, TAG_PAGE, err) < 0))
        return -1;
    return write_page(w, TAG_PAGE, err);
}

int ps_table_file_write(struct ps_sections *sections, const struct ps_manifest *m,
                        struct ps_entry_stream rows, struct ps_error *err)
{
    struct writer w = {sections};
    const struct ps_row_file *name = &m->row_files.items[m->row_files.count - 1];
    uint8_t meta[16];
    ps_store_integer(meta, name->identity, 8);
    ps_store_integer(meta + 8, name->version, 8);
    struct ps_section first = {TAG_ROWS, .meta = {meta, sizeof meta}};
    sections->index = sections->salt = 0;
    int result = ps_sections_write(sections, &first, (struct ps_span){0}, err);
    for (size_t t = 0; result == 0 && t < m->layout.table_count; t++)
        result = write_table(&w, rows, t, ps_row_size(m->tables[t].form), err);
    ps_buffer_free(&w.page);
    ps_buffer_free(&w.shuffled);
    return result;
}

/* One file, at one of its entries. */
struct merge_input {
    struct ps_row_file name;
    struct ps_sections sections;
    struct ps_section section;
    struct ps_buffer page;
    struct ps_cursor rest;
    enum { AT_START, AT_ENTRY, AT_SPENT_ENTRY, AT_END } state;
    struct ps_table_entry entry;
    uint64_t hash;
};

struct ps_table_reader {
    const struct ps_manifest *manifest;
    struct ps_decompressor decompressor;
    size_t table, row_size;
    struct ps_table_state state;
    struct merge_input inputs[]; /* the oldest first */
};

static int reject(const struct merge_input *p, struct ps_error *err)
{
    return ps_sections_reject(&p->sections, &p->section, err);
}

static int read_name(struct merge_input *p, struct ps_error *err)
{
    if (ps_sections_read(&p->sections, &p->section, err) < 0)
        return -1;
    struct ps_cursor meta = {p->section.meta};
    uint64_t identity = ps_get_u64(&meta), version = ps_get_u64(&meta);
    if (p->section.tag != TAG_ROWS || !ps_cursor_finished(&meta))
        return reject(p, err);
    if (identity != p->name.identity || version != p->name.version)
        return ps_fail_damaged(err, "%s is damaged: its rows are another checkpoint's",
                               p->sections.file.name);
    return 0;
}

static int read_page(struct ps_table_reader *r, struct merge_input *p, uint32_t tag,
                     struct ps_error *err)
{
    if (ps_sections_read(&p->sections, &p->section, err) < 0)
        return -1;
    size_t size = p->section.raw_size;
    if (p->section.tag != tag || size % WORD_SIZE || size > 2 * PS_PAGE_SIZE)
        return reject(p, err);
    p->page.size = 0;
    if (size > 0) {
        if (ps_zstd_decompress(&r->decompressor, p->section.packed, size, err) < 0)
            return ps_fail_prefix(err, "%s", p->sections.file.name);
        if (!ps_buffer_extend(&p->page, size))
            return ps_fail(err, "out of memory");
        ps_bytes_unshuffle(p->page.data, r->decompressor.raw.data, size / WORD_SIZE, WORD_SIZE);
    }
    p->rest = (struct ps_cursor){.rest = ps_buffer_span(&p->page)};
    return 0;
}

static int begin(void *context, size_t table, struct ps_table_state *state, struct ps_error *err)
{
    struct ps_table_reader *r = context;
    r->table = table;
    r->row_size = ps_row_size(r->manifest->tables[table].form);
    r->state = (struct ps_table_state){0};
    for (struct merge_input *p = r->inputs; p < r->inputs + r->manifest->row_files.count; p++) {
        if ((table == 0 && read_name(p, err) < 0) || read_page(r, p, TAG_TABLE, err) < 0)
            return -1;
        ps_table_state_get(&p->rest, state);
        if (!ps_cursor_finished(&p->rest))
            return reject(p, err);
        ps_table_state_raise(&r->state, state);
        r->state.decay = state->decay;
        p->state = AT_START;
    }
    *state = r->state;
    return 0;
}

static int advance(struct ps_table_reader *r, struct merge_input *p, struct ps_error *err)
{
    if (p->rest.rest.size == 0 && read_page(r, p, TAG_PAGE, err) < 0)
        return -1;
    if (p->rest.rest.size == 0) {
        p->state = AT_END;
        bool is_last_table = r->table + 1 == r->manifest->layout.table_count;
        return is_last_table ? ps_sections_read_end(&p->sections, err) : 0;
    }
    uint64_t before = p->hash;
    ps_table_entry_get(&p->rest, &p->entry, r->row_size);
    p->hash = ps_key_hash(p->entry.key);
    uint64_t used_max = r->manifest->layout.tables[r->table].prior_global_steps + p->name.version;
    if (p->rest.failed || p->entry.last_used > used_max ||
        (p->state != AT_START && p->hash <= before))
        return reject(p, err);
    p->state = AT_ENTRY;
    return 0;
}

static int next(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct ps_table_reader *r = context;
    for (;;) {
        struct merge_input *first = NULL;
        for (struct merge_input *p = r->inputs; p < r->inputs + r->manifest->row_files.count; p++) {
            if ((p->state == AT_START || p->state == AT_SPENT_ENTRY) && advance(r, p, err) < 0)
                return -1;
            if (p->state == AT_END || (first && p->hash > first->hash))
                continue;
            if (first && p->hash == first->hash)
                first->state = AT_SPENT_ENTRY; /* the newer file's entry wins */
            first = p;
        }
        if (!first)
            return 0;
        first->state = AT_SPENT_ENTRY;
        *entry = first->entry;
        if (!ps_lru_key_is_below((struct ps_lru_key){entry->last_used, entry->key},
                                 r->state.watermarks[ps_partition_of(first->hash)]))
            return 1;
    }
}

struct ps_table_reader *ps_table_reader_new(struct ps_entry_stream *rows,
                                            const struct ps_manifest *m,
                                            const struct ps_file *files, uint64_t start,
                                            struct ps_error *err)
{
    struct ps_table_reader *r =
        ps_allocate(1, sizeof *r + m->row_files.count * sizeof *r->inputs, err);
    if (!r)
        return NULL;
    r->manifest = m;
    *rows = (struct ps_entry_stream){r, begin, next};
    for (size_t i = 0; i < m->row_files.count; i++)
        r->inputs[i] =
            (struct merge_input){m->row_files.items[i], {.file = files[i], .offset = start}};
    return r;
}

void ps_table_reader_free(struct ps_table_reader *r)
{
    if (!r)
        return;
    for (size_t i = 0; i < r->manifest->row_files.count; i++) {
        ps_sections_free(&r->inputs[i].sections);
        ps_buffer_free(&r->inputs[i].page);
    }
    ps_decompressor_free(&r->decompressor);
    free(r);
}
