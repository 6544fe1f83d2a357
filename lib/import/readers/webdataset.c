/* Reads WebDataset. Adjacent files whose paths agree up to the first dot of their names are one
 * sample, and what follows that dot names the column. */
#include "import/readers/npy_format.h"
#include "import/readers/reader.h"

static int put_npy(struct ps_source *source, struct ps_column *column, struct ps_span file)
{
    struct ps_npy npy;
    struct ps_cell cell;
    if (ps_npy_parse(&npy, file, file.size, source->sink.err) < 0)
        return -1;
    if (npy.is_column_major || npy.is_text)
        return ps_fail(source->sink.err, "an array in a sample must hold numbers, in C order");
    const uint8_t *stored = file.data + npy.header_size;
    if (ps_npy_convert(&npy, stored, &npy.shape, &source->scratch, &cell, source->sink.err) < 0)
        return -1;
    return ps_sink_put_copy(&source->sink, column, cell);
}

static int put_part(struct ps_source *source, const struct ps_webdataset_part *part)
{
    struct ps_column *column = part->column;
    struct ps_span file = {source->sample.bytes.data + part->offset, part->size};
    if (column->cell.kind)
        return ps_fail(source->sink.err, "it has two files for `%s`", column->source);
    if (part->kind == PS_CELL_TOKEN) {
        while (file.size > 0 && file.data[file.size - 1] <= ' ')
            file.size--;
        if (!ps_string_is_utf8(file))
            return ps_fail(source->sink.err, "its `%s` is not UTF-8 text", column->source);
    } else if (ps_npy_has_magic(file)) {
        int result = put_npy(source, column, file);
        return result < 0 ? ps_fail_prefix(source->sink.err, "`%s`", column->source) : 0;
    }
    ps_sink_put(&source->sink, column, ps_cell_of_bytes(part->kind, file));
    return 0;
}

int ps_webdataset_finish(struct ps_source *source)
{
    struct ps_webdataset_sample *sample = &source->sample;
    struct ps_sink *sink = &source->sink;
    if (sample->part_count == 0)
        return 0;
    if (ps_webdataset_check_adjacent(sample, sink) < 0)
        return -1;
    struct ps_column *key = ps_columns_get(sink, ps_text_span("__key__"));
    int result = key ? 0 : -1;
    sink->place = (struct ps_place){(const char *)sample->name.data};
    if (result == 0 && sample->bytes.size > PS_RECORD_SIZE_MAX)
        result = ps_fail(sink->err, "the sample is over the limit of 64 MiB");
    if (result == 0)
        result = ps_webdataset_check_dots(sample, sink);
    for (size_t i = 0; result == 0 && i < sample->part_count; i++)
        result = put_part(source, &sample->parts[i]);
    if (key) {
        key->is_optional = true;
        ps_sink_put(sink, key, ps_cell_of_bytes(PS_CELL_STRING, ps_buffer_span(&sample->key)));
    }
    sample->part_count = sample->bytes.size = 0; /* the bytes stay until the next part */
    return ps_sink_end_record(sink, result);
}

static int add_part(struct ps_source *source, const char *extension, struct ps_span bytes)
{
    struct ps_webdataset_sample *sample = &source->sample;
    struct ps_span name = ps_text_span(extension);
    bool is_image = ps_string_is_one_of(name, "jpg jpeg png webp"),
         is_label = ps_string_is(name, "cls");
    if (is_image || is_label)
        name = ps_text_span(is_image ? "image" : "label");
    struct ps_column *column = ps_columns_get(&source->sink, name);
    if (!column || ps_grow(&sample->parts, &sample->part_capacity, sample->part_count + 1,
                           sizeof *sample->parts, source->sink.err) < 0)
        return -1;
    column->is_image |= is_image;
    if (sample->bytes.size > PS_RECORD_SIZE_MAX || sample->part_count > PS_COLUMNS_MAX)
        return 0; /* the sample is already over a limit */
    enum ps_cell_kind kind = is_label ? PS_CELL_TOKEN : PS_CELL_STRING;
    sample->parts[sample->part_count++] = (struct ps_webdataset_part){
        .column = column, .offset = sample->bytes.size, .size = bytes.size, .kind = kind};
    ps_put_bytes(&sample->bytes, bytes.data, bytes.size);
    return ps_buffer_check(&sample->bytes, source->sink.err);
}

int ps_webdataset_read(struct ps_source *source, const struct ps_walk_entry *entry)
{
    struct ps_sink *sink = &source->sink;
    struct ps_webdataset_sample *sample = &source->sample;
    size_t size = ps_webdataset_key_size(entry->path);
    const char *extension = entry->path + size + 1, *name = entry->stream->name;
    sink->has_open_columns = sink->sorts_columns = true;
    if (sample->part_count == 0 || size != sample->key.size ||
        memcmp(entry->path, sample->key.data, size) != 0) {
        if (ps_webdataset_finish(source) < 0)
            return -1;
        sample->key.size = sample->name.size = 0;
        ps_put_bytes(&sample->key, entry->path, size);
        ps_put_bytes(&sample->name, name,
                     strlen(name) - PS_MIN(strlen(extension) + 1, strlen(name)));
        ps_put_u8(&sample->name, 0);
    }
    if (ps_buffer_check(&sample->key, sink->err) < 0 ||
        ps_buffer_check(&sample->name, sink->err) < 0 ||
        ps_stream_peek(entry->stream, PS_RECORD_SIZE_MAX + 1, sink->err) < 0)
        return -1;
    int result = add_part(source, extension, entry->stream->ahead);
    return result < 0 ? ps_fail_prefix(sink->err, "%s", name) : 0;
}
