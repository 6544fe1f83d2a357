#include "import/sink/record_sink.h"

#include "base/oom_detection.h"
#include "import/encode/record.h"
#include "import/schema/labels.h"
#include "import/schema/reference_schema.h"

enum { SKIPS_NAMED_MAX = 10 };

int ps_sink_open(struct ps_sink *sink)
{
    sink->is_inferring = !sink->import->like;
    sink->filled =
        ps_arena_allocate(&sink->arena, PS_COLUMNS_MAX, sizeof(struct ps_column *), sink->err);
    if (!sink->filled || ps_sink_parse_options(sink) < 0 || ps_labels_parse_map(sink) < 0)
        return -1;
    return sink->import->like ? ps_reference_check_options(sink->import, sink->err) : 0;
}

/* After a failed allocation, names come out empty and lists as texts. */
static bool has_run_out_of_memory(const struct ps_sink *sink)
{
    return sink->is_out_of_memory || sink->name.failed || sink->folded.failed ||
           sink->list.items.failed;
}

int ps_sink_finish(struct ps_sink *sink, int result)
{
    if (result == 0 && sink->import->like)
        result = ps_reference_check_mapped(sink);
    if (has_run_out_of_memory(sink)) /* any other error is a consequence */
        result = ps_fail(sink->err, "out of memory");
    return sink->writer ? ps_shard_writer_close(sink->writer, result, sink->err) : result;
}

int ps_sink_put_copy(struct ps_sink *sink, struct ps_column *column, struct ps_cell cell)
{
    const struct ps_shape *shape = cell.shape;
    if (shape)
        cell.shape = ps_arena_copy(&sink->record_arena, shape, sizeof *shape, sink->err);
    cell.bytes.data =
        ps_arena_copy(&sink->record_arena, cell.bytes.data, cell.bytes.size, sink->err);
    if (!cell.bytes.data || (shape && !cell.shape))
        return -1;
    ps_sink_put(sink, column, cell);
    return 0;
}

void ps_sink_put_tokens(struct ps_sink *sink, struct ps_column *const *columns,
                        const struct ps_span *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        columns[i]->cell.kind = PS_CELL_TOKEN;
        columns[i]->cell.bytes = tokens[i];
    }
    memcpy(sink->filled, columns, count * sizeof(struct ps_column *));
    sink->filled_count = count;
}

static void clear_cells(struct ps_sink *sink)
{
    for (size_t i = 0, count = sink->filled_count; i < count; i++)
        sink->filled[i]->cell.kind = PS_CELL_ABSENT;
    sink->filled_count = 0;
    if (sink->record_arena.blocks)
        ps_arena_free(&sink->record_arena);
}

int ps_sink_reject(struct ps_sink *sink, uint64_t count)
{
    uint64_t budget = sink->import->skip_bad;
    clear_cells(sink);
    if (ps_out_of_memory_is_cause(sink->err) ||
        sink->err->kind == PS_ERROR_USAGE) /* not this record's fault */
        return -1;
    ps_sink_locate(sink, sink->err);
    if (count > budget - sink->skipped_count) {
        if (budget > 0)
            ps_error_append(sink->err, "; that is more bad records than the %ju of --skip-bad",
                            (uintmax_t)budget);
        return -1;
    }
    if (!sink->is_inferring && sink->skipped_count < SKIPS_NAMED_MAX)
        ps_log_printf(sink->log, PS_LOG_WARNING, "skipping %s", sink->err->text);
    sink->skipped_count += count;
    return 0;
}

static int prepare_writer(struct ps_sink *sink)
{
    if (sink->import->like && (!sink->mappings || sink->mapped_column_count < sink->column_count) &&
        ps_reference_map_columns(sink) < 0)
        return -1;
    if (sink->writer)
        return 0;
    ps_encode_prepare(sink);
    sink->values =
        ps_arena_allocate(&sink->arena, sink->schema.field_count, sizeof *sink->values, sink->err);
    if (sink->values)
        sink->writer = ps_shard_writer_open(sink->out, &sink->schema, sink->err);
    return sink->writer ? 0 : -1;
}

int ps_sink_end_record(struct ps_sink *sink, int result)
{
    if (result == 0 && !sink->is_inferring && prepare_writer(sink) < 0)
        return -1;
    if (result == 0)
        result = sink->is_inferring ? ps_column_stats_update(sink) : ps_encode_record(sink);
    if (has_run_out_of_memory(sink)) /* a pipe's reader must not get this record */
        return ps_fail(sink->err, "out of memory");
    if (result < 0)
        return ps_sink_reject(sink, 1);
    errno = 0;
    clear_cells(sink);
    sink->record_count++;
    return sink->is_inferring ? 0 : ps_shard_writer_add(sink->writer, sink->values, sink->err);
}
