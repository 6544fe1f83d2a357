#include "data/chunk_view.h"

int ps_packed_chunk_read(struct ps_packed_chunk *chunk, struct ps_shard_concat *input,
                         struct ps_error *err)
{
    for (; input->current < input->count; input->current++) {
        struct ps_shard_reader *reader = &input->readers[input->current];
        struct ps_span packed;
        chunk->reader = reader;
        chunk->first_record = reader->record_count;
        int found = ps_shard_reader_next_packed(reader, &packed, &chunk->record_count, err);
        if (found < 0)
            return -1;
        if (found == 0)
            continue;
        chunk->packed.size = 0;
        ps_put_bytes(&chunk->packed, packed.data, packed.size);
        return ps_buffer_check(&chunk->packed, err) < 0 ? -1 : 1;
    }
    return 0;
}

int ps_chunk_view_start(struct ps_chunk_view *view, const struct ps_packed_chunk *chunk,
                        struct ps_error *err)
{
    view->chunk = chunk;
    if (ps_chunk_decoder_start(&view->decoder, &chunk->reader->schema,
                               ps_buffer_span(&chunk->packed), chunk->record_count,
                               chunk->first_record, err) < 0)
        return ps_fail_prefix(err, "%s", chunk->reader->sections.file.name);
    return 0;
}

static const struct ps_item_column *read_column(struct ps_chunk_view *view, size_t field,
                                                struct ps_error *err)
{
    const struct ps_schema *stored = &view->chunk->reader->schema;
    const struct ps_field *wanted = &view->wanted->fields[field];
    int position = ps_schema_find_near(stored, wanted->name, field);
    if (position < 0)
        return ps_column_make_missing(&view->converter, wanted, view->chunk->record_count, err);
    const struct ps_item_column *column =
        ps_chunk_decoder_read(&view->decoder, (size_t)position, err);
    if (!column)
        return NULL;
    return ps_column_convert_items(&view->converter, column, &stored->fields[position], wanted,
                                   err);
}

const struct ps_item_column *ps_chunk_view_read(struct ps_chunk_view *view, size_t field,
                                                struct ps_error *err)
{
    const struct ps_item_column *column = read_column(view, field, err);
    if (!column)
        ps_error_prefix(err, "%s", view->chunk->reader->sections.file.name);
    return column;
}

void ps_chunk_view_free(struct ps_chunk_view *view)
{
    ps_chunk_decoder_free(&view->decoder);
    ps_column_converter_free(&view->converter);
}
