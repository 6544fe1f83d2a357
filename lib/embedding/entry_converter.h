/* Converts a stream of embedding rows to another row layout, for warm starts and exports.
 *
 * By default it applies the pending weight decay and keeps the weights alone. It belongs to one
 * thread. */
#pragma once

#include "embedding/table_entry.h"

/* Starts zeroed but for the members before `decay`, and must be freed. */
struct ps_entry_converter {
    struct ps_entry_stream source;
    struct ps_row_layout from, to; /* of one width */
    bool keeps_state;              /* of which both layouts must have as much; else it is zeroed */
    bool keeps_usage;              /* last-used steps and candidates; else every last use is 0 */

    struct ps_decay decay; /* the source's */
    float *row;            /* the last row that was returned; the caller may change it */
};

/* Begins a table of the source. */
PS_MUST_CHECK int ps_entry_converter_begin(struct ps_entry_converter *converter, size_t table,
                                           struct ps_error *err);
void ps_entry_converter_free(struct ps_entry_converter *converter);

/* The decay with which the converted rows' table must start. */
struct ps_decay ps_entry_converter_decay(const struct ps_entry_converter *converter);

/* The `next` of a ps_entry_stream whose context is a ps_entry_converter. */
int ps_entry_converter_next(void *converter, struct ps_table_entry *entry, struct ps_error *err);
