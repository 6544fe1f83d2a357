#include "checkpoint/table_file.h"

#include "os/future.h"
#include "os/page_cache.h"

#include <stdlib.h>

#define TAG_ROWS PS_TAG('R', 'O', 'W', 'S')
#define TAG_TABLE PS_TAG('T', 'A', 'B', 'L')
#define TAG_PAGE PS_TAG('P', 'A', 'G', 'E') /* an empty one ends its table */

enum { WORD_SIZE = 4 };

/* While one page fills, another thread compresses and writes the page before it. */
struct writer {
    struct ps_sections *sections;
    struct ps_buffer page, full_page;
    struct ps_future full_page_write;
};

static int write_page(struct ps_sections *sections, uint32_t tag, struct ps_buffer *page,
                      struct ps_error *err)
{
    struct ps_span words = ps_buffer_span(page);
    page->size = 0;
    if (ps_buffer_check(page, err) < 0)
        return -1;
    return ps_sections_write_words(sections, &(struct ps_section){tag}, words, err);
}

static int write_full_page(void *context, struct ps_error *err)
{
    struct writer *w = context;
    return write_page(w->sections, TAG_PAGE, &w->full_page, err);
}

static int hand_page_over(struct writer *w, struct ps_error *err)
{
    if (ps_future_wait(&w->full_page_write, err) < 0)
        return -1;
    struct ps_buffer empty = w->full_page;
    w->full_page = w->page;
    w->page = empty;
    return ps_future_start(&w->full_page_write, err);
}

static int write_table(struct writer *w, struct ps_entry_stream rows, size_t table, size_t row_size,
                       struct ps_error *err)
{
    struct ps_table_state state;
    if (rows.begin(rows.context, table, &state, err) < 0)
        return -1;
    ps_table_state_put(&w->page, &state);
    if (write_page(w->sections, TAG_TABLE, &w->page, err) < 0)
        return -1;
    struct ps_table_entry entry;
    int got = rows.next(rows.context, &entry, err);
    for (; got > 0; got = rows.next(rows.context, &entry, err)) {
        ps_table_entry_put(&w->page, &entry, row_size);
        if (w->page.size >= PS_PAGE_SIZE && hand_page_over(w, err) < 0)
            return -1;
    }
    if (got < 0 || ps_future_wait(&w->full_page_write, err) < 0 ||
        (w->page.size > 0 && write_page(w->sections, TAG_PAGE, &w->page, err) < 0))
        return -1;
    return write_page(w->sections, TAG_PAGE, &w->page, err);
}

int ps_table_file_write(struct ps_sections *sections, const struct ps_manifest *m,
                        struct ps_entry_stream rows, struct ps_error *err)
{
    struct writer w = {sections, .full_page_write = {write_full_page, &w}};
    const struct ps_row_file *name = &m->row_files.items[m->row_files.count - 1];
    uint8_t meta[16];
    ps_store_integer(meta, name->identity, 8);
    ps_store_integer(meta + 8, name->version, 8);
    struct ps_section first = {TAG_ROWS, .meta = {meta, sizeof meta}};
    sections->index = sections->salt = 0;
    int result = ps_sections_write(sections, &first, (struct ps_span){0}, err);
    for (size_t t = 0; result == 0 && t < m->layout.table_count; t++)
        result = write_table(&w, rows, t, ps_row_size(m->tables[t].form), err);
    ps_future_close(&w.full_page_write);
    ps_buffer_free(&w.page);
    ps_buffer_free(&w.full_page);
    return result;
}

/* One section of a file, and its contents as they were before the shuffle. */
struct page {
    struct ps_section section;
    uint64_t offset;
    struct ps_buffer bytes;
};

/* One file, at one of its entries. */
struct merge_input {
    struct ps_row_file name;
    struct ps_sections sections;
    bool drops_behind;
    struct page page;
    struct ps_cursor rest;
    enum { AT_START, AT_ENTRY, AT_SPENT_ENTRY, AT_END } state;
    struct ps_table_entry entry;
    uint64_t hash, last_used_max;
};

struct ps_table_reader {
    const struct ps_manifest *manifest;
    struct ps_decompressor decompressor;
    size_t table, row_size;
    struct ps_table_state state;

    /* Within a large table, another thread reads the next page of the oldest and largest file. */
    bool may_read_ahead;
    struct ps_future next_page_read;
    struct page next_page;
    struct ps_decompressor next_page_decompressor;

    struct merge_input inputs[]; /* the oldest first */
};

static int reject(const struct merge_input *p, const struct page *page, struct ps_error *err)
{
    return ps_section_fail_at(&p->sections.file, page->offset, err);
}

static int read_section(struct merge_input *p, struct page *page, uint32_t tag,
                        struct ps_error *err)
{
    page->offset = p->sections.offset;
    if (ps_sections_read(&p->sections, &page->section, err) < 0)
        return -1;
    if (p->drops_behind)
        ps_page_cache_drop(&p->sections.file, page->offset, p->sections.offset);
    size_t size = page->section.raw_size;
    if (page->section.tag != tag || size % WORD_SIZE || size > 2 * PS_PAGE_SIZE)
        return reject(p, page, err);
    return 0;
}

static int read_name(struct merge_input *p, struct ps_error *err)
{
    if (read_section(p, &p->page, TAG_ROWS, err) < 0)
        return -1;
    struct ps_cursor meta = {p->page.section.meta};
    uint64_t identity = ps_get_u64(&meta), version = ps_get_u64(&meta);
    if (!ps_cursor_finished(&meta))
        return reject(p, &p->page, err);
    if (identity != p->name.identity || version != p->name.version)
        return ps_fail_damaged(err, "%s is damaged: its rows are another checkpoint's",
                               p->sections.file.name);
    return 0;
}

static int read_page(struct merge_input *p, struct page *page, uint32_t tag,
                     struct ps_decompressor *decompressor, struct ps_error *err)
{
    if (read_section(p, page, tag, err) < 0)
        return -1;
    size_t size = page->section.raw_size;
    page->bytes.size = 0;
    if (size == 0)
        return 0;
    if (ps_zstd_decompress(decompressor, page->section.packed, size, err) < 0)
        return ps_fail_prefix(err, "%s", p->sections.file.name);
    if (!ps_buffer_extend(&page->bytes, size))
        return ps_fail(err, "out of memory");
    ps_bytes_unshuffle(page->bytes.data, decompressor->raw.data, size / WORD_SIZE, WORD_SIZE);
    return 0;
}

static int read_next_page(void *context, struct ps_error *err)
{
    struct ps_table_reader *r = context;
    return read_page(r->inputs, &r->next_page, TAG_PAGE, &r->next_page_decompressor, err);
}

static int turn_page(struct ps_table_reader *r, struct merge_input *p, struct ps_error *err)
{
    bool reads_ahead = p == r->inputs && r->may_read_ahead;
    if (reads_ahead && r->next_page_read.is_pending) {
        if (ps_future_wait(&r->next_page_read, err) < 0)
            return -1;
        struct page spent = p->page;
        p->page = r->next_page;
        r->next_page = spent;
    } else if (read_page(p, &p->page, TAG_PAGE, &r->decompressor, err) < 0) {
        return -1;
    }
    p->rest = (struct ps_cursor){ps_buffer_span(&p->page.bytes)};
    if (reads_ahead && p->page.bytes.size >= PS_PAGE_SIZE)
        return ps_future_start(&r->next_page_read, err);
    if (p->page.bytes.size > 0)
        return 0;
    p->state = AT_END;
    bool is_last_table = r->table + 1 == r->manifest->layout.table_count;
    return is_last_table ? ps_sections_read_end(&p->sections, err) : 0;
}

static int begin(void *context, size_t table, struct ps_table_state *state, struct ps_error *err)
{
    struct ps_table_reader *r = context;
    r->table = table;
    r->row_size = ps_row_size(r->manifest->tables[table].form);
    r->state = (struct ps_table_state){0};
    for (struct merge_input *p = r->inputs; p < r->inputs + r->manifest->row_files.count; p++) {
        if ((table == 0 && read_name(p, err) < 0) ||
            read_page(p, &p->page, TAG_TABLE, &r->decompressor, err) < 0)
            return -1;
        p->rest = (struct ps_cursor){ps_buffer_span(&p->page.bytes)};
        ps_table_state_get(&p->rest, state);
        if (!ps_cursor_finished(&p->rest))
            return reject(p, &p->page, err);
        ps_table_state_raise(&r->state, state);
        r->state.decay = state->decay;
        p->state = AT_START;
        p->last_used_max = r->manifest->layout.tables[table].prior_global_steps + p->name.version;
    }
    *state = r->state;
    return 0;
}

/* Reads the file's next entry, and returns as a stream's `next` does. */
static inline int advance(struct ps_table_reader *r, struct merge_input *p,
                          struct ps_table_entry *entry, struct ps_error *err)
{
    if (p->state != AT_END && p->rest.rest.size == 0 && turn_page(r, p, err) < 0)
        return -1;
    if (p->state == AT_END)
        return 0;
    uint64_t before = p->hash;
    ps_table_entry_get(&p->rest, entry, r->row_size);
    p->hash = ps_key_hash(entry->key);
    if (p->rest.failed || entry->last_used > p->last_used_max ||
        (p->state != AT_START && p->hash <= before))
        return reject(p, &p->page, err);
    p->state = AT_ENTRY;
    return 1;
}

static bool is_evicted(const struct ps_table_reader *r, const struct ps_table_entry *entry,
                       uint64_t hash)
{
    return ps_lru_key_is_below((struct ps_lru_key){entry->last_used, entry->key},
                               r->state.watermarks[ps_partition_of(hash)]);
}

static int next_of_one_file(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct ps_table_reader *r = context;
    int got;
    do
        got = advance(r, r->inputs, entry, err);
    while (got > 0 && is_evicted(r, entry, r->inputs->hash));
    return got;
}

static int next_merged(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct ps_table_reader *r = context;
    for (;;) {
        struct merge_input *first = NULL;
        for (struct merge_input *p = r->inputs; p < r->inputs + r->manifest->row_files.count; p++) {
            if (p->state != AT_ENTRY && advance(r, p, &p->entry, err) < 0)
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
        if (!is_evicted(r, entry, first->hash))
            return 1;
    }
}

void ps_table_reader_drop_behind(struct ps_table_reader *r)
{
    for (size_t i = 0; i < r->manifest->row_files.count; i++)
        r->inputs[i].drops_behind = true;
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
    r->next_page_read = (struct ps_future){read_next_page, r};
    /* A read from a pipe may never return, and the reader could then not be freed. */
    r->may_read_ahead = m->row_files.count > 0 && ps_file_size(files) >= 0;
    *rows = (struct ps_entry_stream){r, begin,
                                     m->row_files.count == 1 ? next_of_one_file : next_merged};
    for (size_t i = 0; i < m->row_files.count; i++)
        r->inputs[i] =
            (struct merge_input){m->row_files.items[i], {.file = files[i], .offset = start}};
    return r;
}

void ps_table_reader_free(struct ps_table_reader *r)
{
    if (!r)
        return;
    ps_future_close(&r->next_page_read);
    ps_buffer_free(&r->next_page.bytes);
    ps_decompressor_free(&r->next_page_decompressor);
    for (size_t i = 0; i < r->manifest->row_files.count; i++) {
        ps_sections_free(&r->inputs[i].sections);
        ps_buffer_free(&r->inputs[i].page.bytes);
    }
    ps_decompressor_free(&r->decompressor);
    free(r);
}
