/* A table's rows without their history: the weights as they are by now, and nothing else. */
#pragma once

#include "tensor/row.h"

/* Starts zeroed but for its first three members, and must be freed. */
struct ps_recast {
    struct ps_entry_stream source;
    struct ps_row_form from, to; /* of one width */
    struct ps_decay decay;
    float *row;
};

/* Begins a table of the source. */
PS_MUST_CHECK int ps_recast_begin(struct ps_recast *recast, size_t table, struct ps_error *err);
void ps_recast_free(struct ps_recast *recast);

/* As a ps_entry_stream's, over a ps_recast. Rows have stamp 0, empty slots and PS_NO_DECAY, and
 * keys that wait for admission are passed over. */
int ps_recast_next(void *recast, struct ps_entry *entry, struct ps_error *err);
