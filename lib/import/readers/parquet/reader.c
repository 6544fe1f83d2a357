/* Reads Apache Parquet. parquet/format.h says why no library does that for us.
 *
 * The footer gives the leaves and their column chunks. For each batch of rows, a column reader
 * gives each leaf's levels and values, which are assembled into vectors of cells for the sink. */
#include "import/readers/reader.h"

#include "import/readers/parquet/batch_decoder.h"

bool ps_parquet_has_magic(struct ps_span head)
{
    /* A page or the footer follows, and either begins with an i32 as its field 1. */
    return PS_STARTS_WITH(head, PS_PARQUET_MAGIC "\x15");
}

static int check_unpacked_size(const struct ps_sink *sink, const struct ps_parquet_footer *footer)
{
    if (ps_walk_may_unpack(sink->import, footer->data_end, footer->unpacked_size))
        return 0;
    return ps_fail(sink->err,
                   "it unpacks to over %ju times its size, which is the limit; if that is right, "
                   "raise --unpack-ratio",
                   (uintmax_t)sink->import->unpack_ratio);
}

static int read_rows(struct ps_sink *sink, const struct ps_walk_entry *entry,
                     const struct ps_file *file, struct ps_parquet_footer *footer)
{
    struct ps_parquet_table table = {0};
    if (ps_parquet_footer_read(footer, file, sink->err) < 0 ||
        check_unpacked_size(sink, footer) < 0 ||
        ps_parquet_table_bind(&table, sink, &footer->schema, entry, &footer->arena) < 0)
        return ps_fail_prefix(sink->err, "%s", file->name);
    struct ps_parquet_batch_decoder *decoder =
        ps_parquet_batch_decoder_new(sink, file, footer, &table);
    sink->place = (struct ps_place){file->name, "row"};
    sink->is_live = false; /* even a pipe has arrived whole */
    int result = decoder ? ps_cell_batches_read(sink, ps_parquet_decode_batch, decoder) : -1;
    ps_parquet_batch_decoder_free(decoder);
    return result;
}

int ps_parquet_read(struct ps_source *source, const struct ps_walk_entry *entry)
{
    struct ps_stream *stream = entry->stream;
    struct ps_file spool = PS_FILE_CLOSED;
    /* The footer comes last, and nothing can be read without it. */
    if (!stream->file && ps_stream_spool(stream, &spool, source->sink.err) < 0)
        return -1;
    struct ps_parquet_footer footer = {0};
    int result = read_rows(&source->sink, entry, stream->file ? stream->file : &spool, &footer);
    ps_parquet_footer_free(&footer);
    ps_file_close(&spool);
    return result;
}
