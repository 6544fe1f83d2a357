/* Decides which columns are dates or timestamps: those that --time names, and those that hold
 * nothing else than ISO 8601 texts or a format's own times. No other spelling is guessed, as
 * 01/02/2026 is either of two days, and 1700000000 may be an id. */
#pragma once

#include "import/sink/state.h"

/* A key of a schema's import options. Its value names a text field in which a format's own
 * timestamps are written as ps_time_text writes them. */
#define PS_ORIGIN_ISO_TIMES "iso-times"

/* Fills sink->time_formats from --time. */
PS_MUST_CHECK int ps_time_columns_parse(struct ps_sink *sink);

/* The format that --time gives the column, or NULL. */
const char *ps_time_columns_format(const struct ps_sink *sink, const struct ps_column *column);

/* Each counts the value if it is a time, or a list of times, and returns whether it was. */
bool ps_time_columns_scan_text(struct ps_sink *sink, struct ps_column_stats *stats,
                               struct ps_span text);
bool ps_time_columns_scan_texts(struct ps_column_stats *stats, struct ps_span texts);
bool ps_time_columns_scan_cell(struct ps_sink *sink, struct ps_column_stats *stats,
                               const struct ps_cell *cell);

/* Types a feature as times, and returns 1, if its column, --time or `type` says so. `type` is that
 * of --type, or NULL. Otherwise returns 0, and the column's times count as texts from then on. */
PS_MUST_CHECK int ps_time_columns_type(struct ps_sink *sink, struct ps_column *column,
                                       struct ps_field *field, const char *type);

/* Points out --time if a field that was inferred as something else looks like times. */
void ps_time_columns_suggest(const struct ps_sink *sink, const struct ps_column *column,
                             const struct ps_field *field);
