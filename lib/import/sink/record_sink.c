#include "import/sink/record_sink.h"

#include "base/oom_detection.h"
#include "import/encode/record.h"
#include "import/schema/labels.h"
#include "import/schema/option_checks.h"
#include "import/schema/reference_schema.h"
#include "import/schema/time_columns.h"
#include "os/thread_pool.h"

enum {
    SKIPS_NAMED_MAX = 10,
    /* A fork collects about as many tokens as the first-level cache holds with their text. */
    TOKENS_WANTED = 2048,
    ROWS_UNIT = 32,
    BLOCK_RECORDS_SIZE_MAX = 16 << 20, /* missing values can make short lines into huge records */
};

int ps_sink_open(struct ps_sink *sink)
{
    sink->is_inferring = !sink->import->like || sink->import->keeps_new;
    sink->thread_count = sink->import->thread_count ? sink->import->thread_count : ps_core_count();
    sink->tasks = ps_task_queue_new(sink->thread_count, sink->err);
    if (!sink->tasks)
        return -1;
    sink->filled =
        ps_arena_allocate(&sink->arena, PS_COLUMNS_MAX, sizeof(struct ps_column *), sink->err);
    if (!sink->filled || ps_sink_parse_options(sink) < 0 || ps_labels_parse_map(sink) < 0 ||
        ps_time_columns_parse(sink) < 0)
        return -1;
    if (sink->import->like && ps_columns_list_known(sink, sink->import->like) < 0)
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
        result = ps_import_check_times(sink) < 0 ? -1 : ps_reference_finish(sink);
    if (has_run_out_of_memory(sink)) /* any other error is a consequence */
        result = ps_fail(sink->err, "out of memory");
    return sink->chunks ? ps_chunk_queue_close(sink->chunks, result, sink->err) : result;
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
    if (!sink->is_inferring && sink->skipped_count < SKIPS_NAMED_MAX) {
        if (sink->block) /* a fork does not know the line */
            return -1;
        ps_log_printf(sink->log, PS_LOG_WARNING, "skipping %s", sink->err->text);
    }
    sink->skipped_count += count;
    return 0;
}

static int prepare_writer(struct ps_sink *sink)
{
    if (sink->import->like && (!sink->mappings || sink->mapped_column_count < sink->column_count) &&
        ps_reference_map_columns(sink) < 0)
        return -1;
    if (sink->chunks)
        return 0;
    if (ps_encode_prepare(sink) < 0)
        return -1;
    sink->values =
        ps_arena_allocate(&sink->arena, sink->schema.field_count, sizeof *sink->values, sink->err);
    struct ps_chunk_queue_config config = {.file = sink->out,
                                           .schema = &sink->schema,
                                           .tasks = sink->tasks,
                                           .thread_count = sink->thread_count,
                                           .is_live = sink->is_live};
    if (sink->values)
        sink->chunks = ps_chunk_queue_open(config, sink->err);
    return sink->chunks ? 0 : -1;
}

static int check_block_size(const struct ps_sink *sink)
{
    return sink->block->records.size > BLOCK_RECORDS_SIZE_MAX
               ? ps_fail(sink->err, "the block's records are too large")
               : 0;
}

static int store_record(struct ps_sink *sink)
{
    if (!sink->block)
        return ps_chunk_queue_add(sink->chunks, sink->values, sink->err);
    return ps_chunk_builder_add(&sink->block->records, sink->values, sink->err) < 0
               ? -1
               : check_block_size(sink);
}

static int end_record(struct ps_sink *sink, int result)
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
    return sink->is_inferring ? 0 : store_record(sink);
}

int ps_sink_end_record(struct ps_sink *sink, int result)
{
    if (result == 0 && sink->block && ps_sink_flush_rows(sink) < 0)
        return -1;
    return end_record(sink, result);
}

static int take_row(struct ps_sink *sink, struct ps_column *const *columns,
                    const struct ps_span *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        columns[i]->cell.kind = PS_CELL_TOKEN;
        columns[i]->cell.bytes = tokens[i];
    }
    memcpy(sink->filled, columns, count * sizeof(struct ps_column *));
    sink->filled_count = count;
    return end_record(sink, 0);
}

static int take_rows(struct ps_sink *sink, const struct ps_token_rows *rows)
{
    int result = sink->is_inferring ? ps_column_stats_update_rows(sink, rows)
                                    : ps_encode_rows(sink, rows, &sink->block->records);
    if (result < 0 || has_run_out_of_memory(sink))
        return -1;
    if (result == 0) {
        sink->record_count += rows->count;
        return check_block_size(sink);
    }
    for (size_t i = 0; i < rows->count; i++) /* some are bad */
        if (take_row(sink, rows->columns, rows->tokens + i * rows->width, rows->width) < 0)
            return -1;
    return 0;
}

int ps_sink_flush_rows(struct ps_sink *sink)
{
    struct ps_token_rows *rows = &sink->block->rows;
    if (rows->count == 0)
        return 0;
    int result = take_rows(sink, rows);
    rows->count = 0;
    ps_arena_free(&rows->copies);
    return result;
}

static int prepare_rows(struct ps_sink *sink, struct ps_column *const *columns, size_t width)
{
    struct ps_token_rows *rows = &sink->block->rows;
    rows->width = width;
    rows->capacity = PS_MIN(ps_round_up(TOKENS_WANTED / width + 1, ROWS_UNIT), PS_TOKEN_ROWS_MAX);
    rows->columns = ps_arena_allocate(&sink->arena, width, sizeof(struct ps_column *), sink->err);
    rows->positions =
        ps_arena_allocate(&sink->arena, sink->column_count, sizeof *rows->positions, sink->err);
    if (!rows->columns || !rows->positions)
        return -1;
    for (size_t i = 0; i < width; i++) {
        rows->columns[i] = ps_sink_column(sink, columns[i]);
        rows->positions[columns[i]->index] = i + 1;
    }
    rows->tokens =
        ps_arena_allocate(&sink->arena, rows->capacity * width, sizeof *rows->tokens, sink->err);
    return rows->tokens ? 0 : -1;
}

static int copy_scratch(struct ps_sink *sink, struct ps_span *row, struct ps_span scratch)
{
    struct ps_token_rows *rows = &sink->block->rows;
    uint8_t *copy = ps_arena_allocate(&rows->copies, scratch.size + PS_TOKEN_PADDING, 1, sink->err);
    if (!copy)
        return -1;
    memcpy(copy, scratch.data, scratch.size);
    for (size_t i = 0; i < rows->width; i++) {
        uintptr_t offset = (uintptr_t)row[i].data - (uintptr_t)scratch.data;
        if (offset < scratch.size)
            row[i].data = copy + offset;
    }
    return 0;
}

int ps_sink_add_row(struct ps_sink *sink, struct ps_column *const *columns,
                    const struct ps_span *tokens, size_t count, struct ps_span scratch)
{
    if (!sink->block)
        return take_row(sink, columns, tokens, count);
    struct ps_token_rows *rows = &sink->block->rows;
    if (!rows->tokens && prepare_rows(sink, columns, count) < 0)
        return -1;
    struct ps_span *row = rows->tokens + rows->count++ * count;
    memcpy(row, tokens, count * sizeof *row);
    if (scratch.size > 0 && copy_scratch(sink, row, scratch) < 0)
        return -1;
    return rows->count == rows->capacity ? ps_sink_flush_rows(sink) : 0;
}
