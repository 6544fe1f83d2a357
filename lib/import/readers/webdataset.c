/* Reads WebDataset. Adjacent files whose paths agree up to the first dot of their names are one
 * sample, and what follows that dot names the column. */
#include "import/readers/npy_format.h"
#include "import/readers/reader.h"

static int cell_of_npy(struct ps_cell *cell, struct ps_npy *npy, struct ps_arena *arena,
                       struct ps_error *err)
{
    if (ps_npy_parse(npy, cell->bytes, cell->bytes.size, err) < 0)
        return -1;
    if (npy->is_column_major || npy->is_text)
        return ps_fail(err, "an array in a sample must hold numbers, in C order");
    struct ps_buffer room = {0};
    int result =
        ps_npy_convert(npy, cell->bytes.data + npy->header_size, &npy->shape, &room, cell, err);
    if (result == 0)
        cell->bytes.data = ps_arena_copy(arena, room.data, room.size, err);
    ps_buffer_free(&room);
    return result == 0 && cell->bytes.data ? 0 : -1;
}

static int put_part(struct ps_source *source, const struct ps_webdataset_part *part,
                    struct ps_arena *arena, struct ps_error *err)
{
    struct ps_cell cell = {part->kind,
                           .bytes = {source->sample.bytes.data + part->offset, part->size}};
    if (part->column->cell.kind)
        return ps_fail(err, "it has two files for `%s`", part->column->source);
    if (cell.kind == PS_CELL_TOKEN) {
        while (cell.bytes.size > 0 && cell.bytes.data[cell.bytes.size - 1] <= ' ')
            cell.bytes.size--;
        if (!ps_string_is_utf8(cell.bytes))
            return ps_fail(err, "its `%s` is not UTF-8 text", part->column->source);
    } else if (ps_npy_has_magic(cell.bytes)) {
        struct ps_npy *npy = ps_arena_allocate(arena, 1, sizeof *npy, err);
        if (!npy || cell_of_npy(&cell, npy, arena, err) < 0)
            return ps_fail_prefix(err, "`%s`", part->column->source);
    }
    ps_sink_put(&source->sink, part->column, cell);
    return 0;
}

int ps_webdataset_finish(struct ps_source *source, struct ps_error *err)
{
    struct ps_webdataset_sample *sample = &source->sample;
    struct ps_sink *sink = &source->sink;
    if (sample->part_count == 0)
        return 0;
    if (ps_webdataset_check_adjacent(sample, err) < 0)
        return -1;
    struct ps_arena arena = {0};
    struct ps_column *key = ps_columns_get(sink, ps_text_span("__key__"), err);
    int result = key ? 0 : -1;
    sink->place = (struct ps_place){(const char *)sample->name.data};
    if (result == 0 && sample->bytes.size > PS_RECORD_SIZE_MAX)
        result = ps_fail(err, "the sample is over the limit of 64 MiB");
    if (result == 0)
        result = ps_webdataset_check_dots(sample, sink, err);
    for (size_t i = 0; result == 0 && i < sample->part_count; i++)
        result = put_part(source, &sample->parts[i], &arena, err);
    if (key) {
        key->is_optional = true;
        ps_sink_put(sink, key, ps_cell_of_bytes(PS_CELL_STRING, ps_buffer_span(&sample->key)));
    }
    result = ps_sink_end_record(sink, result, err);
    ps_arena_free(&arena);
    sample->part_count = sample->bytes.size = 0;
    return result;
}

static int add_part(struct ps_source *source, const char *extension, struct ps_span bytes,
                    struct ps_error *err)
{
    struct ps_webdataset_sample *sample = &source->sample;
    struct ps_span name = ps_text_span(extension);
    bool is_image = ps_string_is_one_of(name, "jpg jpeg png"), is_label = ps_string_is(name, "cls");
    if (is_image || is_label)
        name = ps_text_span(is_image ? "image" : "label");
    struct ps_column *column = ps_columns_get(&source->sink, name, err);
    if (!column || ps_grow(&sample->parts, &sample->part_capacity, sample->part_count + 1,
                           sizeof *sample->parts, err) < 0)
        return -1;
    column->is_image |= is_image;
    if (sample->bytes.size > PS_RECORD_SIZE_MAX || sample->part_count > PS_COLUMNS_MAX)
        return 0; /* the sample is already over a limit */
    enum ps_cell_kind kind = is_label ? PS_CELL_TOKEN : PS_CELL_STRING;
    sample->parts[sample->part_count++] = (struct ps_webdataset_part){
        .column = column, .offset = sample->bytes.size, .size = bytes.size, .kind = kind};
    ps_put_bytes(&sample->bytes, bytes.data, bytes.size);
    return ps_buffer_check(&sample->bytes, err);
}

int ps_webdataset_read(struct ps_source *source, const struct ps_walk_entry *entry,
                       struct ps_error *err)
{
    struct ps_webdataset_sample *sample = &source->sample;
    size_t size = ps_webdataset_key_size(entry->path);
    const char *extension = entry->path + size + 1, *name = entry->stream->name;
    source->sink.has_open_columns = source->sink.sorts_columns = true;
    if (sample->part_count == 0 || size != sample->key.size ||
        memcmp(entry->path, sample->key.data, size) != 0) {
        if (ps_webdataset_finish(source, err) < 0)
            return -1;
        sample->key.size = sample->name.size = 0;
        ps_put_bytes(&sample->key, entry->path, size);
        ps_put_bytes(&sample->name, name,
                     strlen(name) - PS_MIN(strlen(extension) + 1, strlen(name)));
        ps_put_u8(&sample->name, 0);
    }
    if (ps_buffer_check(&sample->key, err) < 0 || ps_buffer_check(&sample->name, err) < 0 ||
        ps_stream_peek(entry->stream, PS_RECORD_SIZE_MAX + 1, err) < 0)
        return -1;
    int result = add_part(source, extension, entry->stream->ahead, err);
    return result < 0 ? ps_fail_prefix(err, "%s", name) : 0;
}
