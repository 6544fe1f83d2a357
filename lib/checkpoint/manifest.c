#include "checkpoint/manifest.h"

static void put_tables(struct ps_buffer *buffer, const struct ps_manifest *m)
{
    ps_layout_put_tables(buffer, &m->layout);
    for (size_t t = 0; t < m->layout.table_count; t++) {
        ps_put_text(buffer, m->tables[t].optimizer);
        ps_put_u8(buffer, m->tables[t].form.state_count + 16U * m->tables[t].form.scalar_count);
        ps_put_u8(buffer, m->tables[t].form.decays);
    }
    ps_put_u32(buffer, m->row_files.count);
    for (size_t i = 0; i < m->row_files.count; i++) {
        ps_put_u64(buffer, m->row_files.items[i].identity);
        ps_put_u64(buffer, m->row_files.items[i].version);
    }
}

static void get_tables(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_manifest *m)
{
    ps_layout_get_tables(cursor, arena, &m->layout);
    m->tables =
        ps_arena_allocate(arena, m->layout.table_count, sizeof *m->tables, &(struct ps_error){0});
    if (!ps_cursor_require(cursor, m->tables))
        return;
    for (size_t t = 0; t < m->layout.table_count; t++) {
        struct ps_saved_table *table = &m->tables[t];
        *table = (struct ps_saved_table){ps_get_text(cursor, arena), {m->layout.tables[t].width}};
        unsigned counts = ps_get_u8(cursor);
        table->form.state_count = counts & 15;
        table->form.scalar_count = (uint8_t)(counts >> 4);
        table->form.decays = ps_get_u8(cursor);
        ps_cursor_require(cursor, table->form.state_count < PS_VECTORS_MAX);
    }
    size_t count = ps_get_u32(cursor);
    ps_cursor_require(cursor,
                      (count > 0) == (m->layout.table_count > 0) && count <= PS_ROW_FILES_MAX);
    m->row_files.count = cursor->failed ? 0 : count;
    for (size_t i = 0; i < m->row_files.count; i++) {
        struct ps_row_file *file = &m->row_files.items[i];
        file->identity = ps_get_u64(cursor);
        file->version = ps_get_u64(cursor);
        ps_cursor_require(cursor, (i == 0 || file[-1].version < file->version) &&
                                      (i + 1 < count || file->version == m->version));
    }
}

void ps_manifest_put(struct ps_buffer *buffer, const struct ps_manifest *m)
{
    ps_put_u64(buffer, m->identity);
    ps_put_u64(buffer, m->version);
    ps_put_u64(buffer, m->batch_count);
    ps_put_u64(buffer, m->record_count);
    ps_put_u64(buffer, m->skipped_batch_count);
    ps_put_u64(buffer, m->skipped_record_count);
    ps_put_f64(buffer, m->loss_average);
    ps_put_u8(buffer, m->is_final);
    ps_put_u8(buffer, m->is_mixed);
    ps_put_text(buffer, m->fingerprint);
    ps_settings_put(buffer, &m->settings);
    ps_put_text(buffer, m->model_name);
    ps_put_text(buffer, m->model_text);
    ps_settings_put(buffer, &m->model_parameters);
    ps_schema_put(buffer, &m->schema);
    ps_put_u64(buffer, m->train_digest);
    ps_layout_put(buffer, &m->layout);
    ps_put_text(buffer, m->optimizer);
    ps_put_u32(buffer, m->vector_count);
    ps_put_u32(buffer, m->part_count);
    for (size_t i = 0; i < m->part_count; i++)
        ps_put_u64(buffer, m->part_ends[i]);
    put_tables(buffer, m);
    ps_put_span(buffer, m->early_stopping);
    ps_layout_put_history(buffer, &m->layout);
}

/* The whole manifest in formats 1 and 2, which differ only in the schema. */
static void get_dense_part(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_manifest *m)
{
    m->identity = ps_get_u64(cursor);
    m->version = ps_get_u64(cursor);
    m->batch_count = ps_get_u64(cursor);
    m->record_count = ps_get_u64(cursor);
    m->skipped_batch_count = ps_get_u64(cursor);
    m->skipped_record_count = ps_get_u64(cursor);
    m->loss_average = ps_get_f64(cursor);
    m->is_final = ps_get_u8(cursor);
    m->is_mixed = ps_get_u8(cursor);
    m->fingerprint = ps_get_text(cursor, arena);
    ps_settings_get(cursor, arena, &m->settings);
    m->model_name = ps_get_text(cursor, arena);
    m->model_text = ps_get_text(cursor, arena);
    ps_settings_get(cursor, arena, &m->model_parameters);
    ps_schema_get(cursor, arena, &m->schema);
    m->train_digest = ps_get_u64(cursor);
    ps_layout_get(cursor, arena, &m->layout);
    m->optimizer = ps_get_text(cursor, arena);
    m->vector_count = ps_get_u32(cursor);
    m->part_count = ps_get_u32(cursor);
    ps_cursor_require(cursor, m->vector_count >= 1 && m->vector_count <= PS_VECTORS_MAX &&
                                  m->part_count <= PS_PARTS_MAX);
    size_t end = 0;
    for (size_t i = 0; !cursor->failed && i < m->part_count; i++) {
        m->part_ends[i] = ps_get_u64(cursor);
        ps_cursor_require(cursor, m->part_ends[i] > end);
        end = m->part_ends[i];
    }
    ps_cursor_require(cursor, end == m->layout.count);
}

/* Each later format only added to the end, so an older manifest simply ends sooner. */
void ps_manifest_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_manifest *m)
{
    get_dense_part(cursor, arena, m);
    if (cursor->rest.size == 0)
        return; /* formats 1 and 2 have no tables and no early stopping */
    get_tables(cursor, arena, m);
    m->early_stopping = ps_get_span(cursor);
    m->early_stopping.data =
        ps_arena_copy(arena, m->early_stopping.data, m->early_stopping.size, &(struct ps_error){0});
    ps_cursor_require(cursor, m->early_stopping.data);
    if (cursor->rest.size == 0)
        return; /* format 3 has no steps from before a warm start */
    ps_layout_get_history(cursor, &m->layout);
}

void ps_manifest_divide(struct ps_manifest *m, size_t part_count)
{
    m->part_count = 0;
    for (size_t i = 0; i < part_count; i++) {
        struct ps_slice slice = ps_slice_of_server(m->layout.count, i, part_count);
        if (slice.first < slice.end)
            m->part_ends[m->part_count++] = slice.end;
    }
}

int ps_manifest_strip(struct ps_manifest *m, struct ps_arena *arena, struct ps_error *err)
{
    m->optimizer = "";
    m->vector_count = 1;
    ps_manifest_divide(m, 1);
    const struct ps_layout *layout = &m->layout;
    m->tables = ps_arena_allocate(arena, layout->table_count, sizeof *m->tables, err);
    if (!m->tables)
        return -1;
    for (size_t t = 0; t < layout->table_count; t++)
        m->tables[t] = (struct ps_saved_table){"", {layout->tables[t].width}};
    return 0;
}

bool ps_manifest_next_chunk(const struct ps_manifest *m, struct ps_dense_chunk *chunk)
{
    size_t first = chunk->slice.end;
    if (first == m->part_ends[chunk->part]) {
        if (chunk->vector + 1 < m->vector_count) {
            chunk->vector++;
            first = chunk->part ? m->part_ends[chunk->part - 1] : 0;
        } else if (chunk->part + 1 < m->part_count) {
            chunk->part++;
            chunk->vector = 0;
        } else {
            return false;
        }
    }
    size_t end = PS_MIN(first + PS_DENSE_CHUNK_MAX, m->part_ends[chunk->part]);
    chunk->slice = (struct ps_slice){first, end};
    return true;
}
