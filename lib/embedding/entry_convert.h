/* A table's rows in another form: the weights as they are by now, and by default nothing else. */
#pragma once

#include "embedding/entry.h"

/* Starts zeroed but for the members before `decay`, and must be freed. */
struct ps_entry_converter {
    struct ps_entry_stream source;
    struct ps_row_form from, to; /* of one width */
    bool keeps_slots;            /* of which both forms have as many; else they are empty */
    bool keeps_usage; /* stamps, and keys that wait for admission; else all rows have stamp 0 */

    struct ps_decay decay; /* the source's */
    float *row;            /* the last that was given; the caller may change it */
};

/* Begins a table of the source. */
PS_MUST_CHECK int ps_entry_converter_begin(struct ps_entry_converter *recast, size_t table,
                                           struct ps_error *err);
void ps_entry_converter_free(struct ps_entry_converter *recast);

/* The decay of the table that the rows now belong to. */
struct ps_decay ps_entry_converter_decay(const struct ps_entry_converter *recast);

/* As a ps_entry_stream's, over a ps_entry_converter. */
int ps_entry_converter_next(void *recast, struct ps_entry *entry, struct ps_error *err);
