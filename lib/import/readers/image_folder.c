/* Reads a folder of images, as torchvision's ImageFolder does: the folder that holds an image is
 * its class. */
#include "import/readers/reader.h"
#include "import/schema/reference_schema.h"

bool ps_image_folder_has_magic(struct ps_span head)
{
    return ps_image_format(head);
}

static int put_class(struct ps_source *source, const struct ps_walk_entry *entry)
{
    struct ps_sink *sink = &source->sink;
    size_t depth = 0;
    struct ps_span folder = {0}; /* the innermost */
    for (const char *at = entry->path; at < entry->base; at += folder.size + 1, depth++)
        folder = ps_string_between(at, strchr(at, '/'));
    if (depth == 0)
        return 0;
    struct ps_column *label = ps_columns_get(sink, ps_text_span("label"));
    if (!label)
        return -1;
    label->is_tentative = true;
    source->image_depth = source->image_depth ? source->image_depth : depth;
    if (depth != source->image_depth && !label->is_dropped)
        return ps_fail(sink->err,
                       "it is %zu folders deep and the first image %zu, so its class is unclear; "
                       "put each image directly in its class's folder, or use --drop label",
                       depth, source->image_depth);
    ps_sink_put(sink, label, ps_cell_of_bytes(PS_CELL_STRING, folder));
    return 0;
}

/* Competitions want each prediction under its file's name without the extension. */
static int put_id(struct ps_sink *sink, const char *base)
{
    const struct ps_schema *like = sink->import->like;
    if (like ? !ps_reference_field_of(like, "id") : !ps_string_is_among("id", &sink->fields))
        return 0;
    struct ps_column *id = ps_columns_get(sink, ps_text_span("id"));
    if (id)
        ps_sink_put(sink, id,
                    ps_cell_of_bytes(PS_CELL_STRING, ps_image_table_stem(ps_text_span(base))));
    return id ? 0 : -1;
}

int ps_image_folder_put_image(struct ps_source *source, const struct ps_walk_entry *entry)
{
    struct ps_sink *sink = &source->sink;
    bool is_alone = source->format == PS_IMPORT_IMAGES;
    struct ps_column *image = ps_columns_get(sink, ps_text_span("image"));
    if (!image || (is_alone && (put_class(source, entry) < 0 || put_id(sink, entry->base) < 0)))
        return -1;
    struct ps_column *file = ps_columns_get(sink, ps_text_span("file"));
    if (!file)
        return -1;
    if (entry->stream->ahead.size > PS_RECORD_SIZE_MAX)
        return ps_fail(sink->err, "it is over the limit of 64 MiB");
    image->is_image = file->is_optional = true;
    ps_sink_put(sink, image, ps_cell_of_bytes(PS_CELL_STRING, entry->stream->ahead));
    ps_sink_put(sink, file, ps_cell_of_bytes(PS_CELL_STRING, ps_text_span(entry->path)));
    return 0;
}

int ps_image_folder_read(struct ps_source *source, const struct ps_walk_entry *entry)
{
    source->sink.place = (struct ps_place){entry->stream->name};
    if (ps_stream_peek(entry->stream, PS_RECORD_SIZE_MAX + 1, source->sink.err) < 0)
        return -1;
    return ps_sink_end_record(&source->sink, ps_image_folder_put_image(source, entry));
}
