#include "import/readers/image_table/rows.h"

#include "import/readers/csv/layout.h"

#define CSV_SIZE_MAX ((uint64_t)1 << 30)

struct ps_span ps_image_table_stem(struct ps_span name)
{
    const uint8_t *dot = name.size > 0 ? memrchr(name.data, '.', name.size) : NULL;
    bool has_extension =
        dot &&
        ps_string_is_one_of(ps_string_between(dot + 1, name.data + name.size), PS_IMAGE_EXTENSIONS);
    return has_extension ? ps_string_between(name.data, dot) : name;
}

int ps_image_table_add_image(struct ps_image_table *table, const char *path, struct ps_error *err)
{
    struct ps_listed_image image = {.path = ps_arena_print(&table->arena, err, "%s", path)};
    return image.path
               ? PS_ARENA_APPEND(&table->arena, table->images, table->image_count, image, err)
               : -1;
}

static int keep_row(struct ps_image_table *table, const struct ps_csv_row *row, uint64_t line)
{
    struct ps_arena *arena = &table->arena;
    struct ps_image_csv *file = &table->files[table->file_count - 1];
    struct ps_image_row kept = {.error = row->error, .line = line, .file = table->file_count - 1};
    if (ps_csv_row_fits(row))
        kept.cells = ps_arena_allocate(arena, row->width, sizeof *kept.cells, row->err);
    else if (!row->error)
        kept.error =
            ps_arena_print(arena, row->err, "it has %zu cells, where the table has %zu columns",
                           row->count, row->width);
    if (!kept.cells && !kept.error)
        return -1;
    for (size_t i = 0; kept.cells && i < row->width; i++) {
        struct ps_span cell = row->cells[i];
        kept.cells[i] =
            (struct ps_span){ps_arena_copy(arena, cell.data, cell.size, row->err), cell.size};
        if (!kept.cells[i].data)
            return -1;
    }
    return PS_ARENA_APPEND(arena, file->rows, file->row_count, kept, row->err);
}

/* Returns 1, 0 at the end of the text, or -1. */
static int read_row(struct ps_image_table *table, const struct ps_csv_file *file,
                    struct ps_csv_row *row)
{
    struct ps_lines *lines = file->lines;
    struct ps_stream *text = &lines->text;
    uint64_t line = lines->number + 1;
    bool is_data = line >= file->data_line;
    row->dialect.has_no_quotes =
        file->dialect.has_no_quotes || (!is_data && line != file->header_line);
    int found = ps_csv_row_split(row, text->ahead, text->has_ended);
    if (found == 0 && !text->has_ended)
        return ps_lines_extend(lines, row->err) < 0 ? -1 : 1;
    if (found <= 0)
        return found;
    if (text->offset > CSV_SIZE_MAX)
        return ps_fail(row->err, "%s is over the limit of 1 GiB for a table of images", text->name);
    bool is_blank = !row->error && ps_csv_row_used_count(row) == 0;
    bool is_comment =
        !row->error && !is_blank && !ps_csv_row_fits(row) && ps_lines_is_comment(row->cells[0]);
    if (is_data && !is_blank && !is_comment && keep_row(table, row, line) < 0)
        return -1;
    ps_stream_skip(text, row->size);
    lines->number += row->line_count;
    return 1;
}

static int read_rows(struct ps_image_table *table, const struct ps_csv_file *file)
{
    struct ps_error *err = file->sink->err;
    struct ps_texts *names = &table->files[table->file_count - 1].names;
    table->files[table->file_count - 1].has_row_numbers = !*file->names.items[0];
    for (size_t i = 0; i < file->names.count; i++) {
        const char *name = *file->names.items[i]
                               ? ps_arena_print(&table->arena, err, "%s", file->names.items[i])
                               : ps_arena_print(&table->arena, err, "column%zu", i + 1);
        if (!name || ps_texts_add(names, &table->arena, name, err) < 0)
            return -1;
    }
    struct ps_csv_row row = {.dialect = file->dialect, .width = names->count, .err = err};
    int found = 1;
    while (found > 0)
        found = read_row(table, file, &row);
    ps_csv_row_free(&row);
    return found;
}

int ps_image_table_add_csv(struct ps_image_table *table, struct ps_sink *sink,
                           const struct ps_walk_entry *entry)
{
    struct ps_image_csv kept = {
        .name = ps_arena_print(&table->arena, sink->err, "%s", entry->stream->name),
        .path = ps_arena_print(&table->arena, sink->err, "%s", entry->path),
        .is_named = entry->is_named};
    if (!kept.name || !kept.path ||
        PS_ARENA_APPEND(&table->arena, table->files, table->file_count, kept, sink->err) < 0)
        return -1;
    struct ps_lines lines;
    struct ps_csv_file file = {.sink = sink, .lines = &lines};
    int result = ps_lines_open(&lines, entry->stream, sink->import->encoding, false, sink->err);
    if (result == 0)
        result = ps_csv_layout_detect(&file);
    if (result == 0)
        result = read_rows(table, &file);
    ps_arena_free(&file.arena);
    ps_lines_close(&lines);
    return result;
}

void ps_image_table_free(struct ps_image_table *table)
{
    ps_arena_free(&table->arena);
}
