/* Reads images that have a row in a CSV file. A record is the image with the cells of its row. */
#include "import/readers/reader.h"

static int put_cell(struct ps_sink *sink, const struct ps_image_csv *file, size_t i,
                    struct ps_span cell)
{
    const char *name = file->names.items[i];
    bool is_key = i == file->key;
    bool is_taken = ps_string_is_one_of(ps_text_span(name), "image file");
    if (is_key && is_taken)
        return 0;
    struct ps_column *column = ps_columns_get(sink, ps_text_span(name));
    if (!column)
        return -1;
    if (column->cell.kind)
        return ps_fail_usage(sink->err,
                             "%s: two columns are named `%s`; name them with --columns and "
                             "--header-line",
                             file->name, name);
    bool has_row_numbers = file->has_row_numbers && file->key != 0;
    column->is_optional =
        is_key || (i == 0 && has_row_numbers); /* a model would learn them by heart */
    if (!column->is_optional && file->names.count - has_row_numbers == 2)
        ps_column_suggest_label(sink, column);
    ps_sink_put(sink, column, ps_cell_of_bytes(is_key ? PS_CELL_STRING : PS_CELL_TOKEN, cell));
    return 0;
}

static int put_record(struct ps_source *source, const struct ps_walk_entry *entry,
                      const struct ps_image_csv *file, const struct ps_image_row *row)
{
    if (ps_image_folder_put_image(source, entry) < 0)
        return -1;
    for (size_t i = 0; i < file->names.count; i++)
        if (put_cell(&source->sink, file, i, row->cells[i]) < 0)
            return -1;
    return 0;
}

int ps_image_table_read(struct ps_source *source, const struct ps_walk_entry *entry)
{
    struct ps_sink *sink = &source->sink;
    struct ps_image_table *table = &source->image_table;
    size_t number = table->next++;
    if (number >= table->image_count || strcmp(table->images[number].path, entry->path) != 0)
        return ps_fail(sink->err, "%s: the images have changed during the import",
                       entry->stream->name);
    const struct ps_image_row *row = table->images[number].row;
    if (!row)
        return 0;
    const struct ps_image_csv *file = &table->files[row->file];
    struct ps_error place; /* serves as a string builder */
    ps_error_set(&place, PS_ERROR_FAILED, "%s: line %ju: %s", file->name, (uintmax_t)row->line,
                 entry->stream->name);
    if (ps_stream_peek(entry->stream, PS_RECORD_SIZE_MAX + 1, sink->err) < 0)
        return -1;
    sink->place = (struct ps_place){.name = place.text};
    int result = ps_sink_end_record(sink, put_record(source, entry, file, row));
    sink->place.name = file->name;
    return result;
}

static int reject_bad_rows(struct ps_sink *sink, const struct ps_image_csv *file)
{
    for (size_t i = 0; file->is_used && i < file->row_count; i++) {
        const struct ps_image_row *row = &file->rows[i];
        if (!row->error)
            continue;
        sink->place = (struct ps_place){file->name, "line", row->line};
        ps_error_set(sink->err, PS_ERROR_FAILED, "%s", row->error);
        if (ps_sink_reject(sink, 1) < 0)
            return -1;
    }
    return 0;
}

int ps_image_table_finish(struct ps_source *source)
{
    struct ps_sink *sink = &source->sink;
    struct ps_image_table *table = &source->image_table;
    if (table->next != table->image_count)
        return ps_fail(sink->err, "the images have changed during the import");
    table->next = 0;
    for (size_t i = 0; i < table->file_count; i++)
        if (reject_bad_rows(sink, &table->files[i]) < 0)
            return -1;
    const struct ps_listed_image *image = table->images;
    if (sink->is_inferring || table->matched_count == table->image_count)
        return 0;
    while (image->row)
        image++;
    ps_log_printf(sink->log, PS_LOG_NOTE, "images without a row left out: %zu, such as %s",
                  table->image_count - table->matched_count, image->path);
    return 0;
}
