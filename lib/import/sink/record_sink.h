/* Where the readers of all formats put their records, as cells in named columns.
 *
 * A reader knows no schema. In the first pass the sink collects column statistics, from which the
 * schema is inferred; in the second it encodes each record and writes the shard. With --like the
 * schema is given, and there is one pass. The sink also keeps the budget of --skip-bad. */
#pragma once

#include "import/sink/state.h"

PS_MUST_CHECK int ps_sink_open(struct ps_sink *sink);

/* Completes the shard if `result` is 0. Returns -1 if either the import or this step has failed. */
PS_MUST_CHECK int ps_sink_finish(struct ps_sink *sink, int result);

/* Sets one cell of the current record. The cell's bytes must last until the record ends. */
static inline void ps_sink_put(struct ps_sink *sink, struct ps_column *column, struct ps_cell cell)
{
    if (cell.kind == PS_CELL_ABSENT)
        return;
    if (column->cell.kind == PS_CELL_ABSENT)
        sink->filled[sink->filled_count++] = column;
    column->cell = cell;
}

/* Sets a hint of a column that only some records call for. A join would lose a fork's hints, so a
 * fork fails instead, and the original parser then reads its block. */
PS_MUST_CHECK static inline int ps_sink_set_hint(struct ps_sink *sink, bool *hint)
{
    if (sink->block && !*hint)
        return ps_fail_usage(sink->err, "a fork cannot change a column");
    *hint = true;
    return 0;
}

/* As ps_sink_put, but copies the cell's bytes and shape. Not for tokens, which the shard writer may
 * read after the copies are freed. */
PS_MUST_CHECK int ps_sink_put_copy(struct ps_sink *sink, struct ps_column *column,
                                   struct ps_cell cell);

/* Adds a whole record of tokens, as ps_sink_end_record does. The columns must be distinct, and a
 * fork must always get the same ones. A fork takes the record later, so each token must lie within
 * `scratch`, or else last as long as the block and be followed by PS_TOKEN_PADDING bytes. */
PS_MUST_CHECK int ps_sink_add_row(struct ps_sink *sink, struct ps_column *const *columns,
                                  const struct ps_span *tokens, size_t count,
                                  struct ps_span scratch);

/* Makes a fork take the rows that it has put off. */
PS_MUST_CHECK int ps_sink_flush_rows(struct ps_sink *sink);

/* Ends the current record. If `result` is -1, the record is bad and err holds the cause. A bad
 * record fails the import, unless --skip-bad allows it. */
PS_MUST_CHECK int ps_sink_end_record(struct ps_sink *sink, int result);

/* Counts `count` bad records at once. err holds the cause. */
PS_MUST_CHECK int ps_sink_reject(struct ps_sink *sink, uint64_t count);
