#include "tensor/recast.h"

#include <stdlib.h>

int ps_recast_begin(struct ps_recast *r, size_t table, struct ps_error *err)
{
    struct ps_table_state state;
    if (r->source.begin(r->source.context, table, &state, err) < 0 ||
        !(r->row = ps_allocate(1, ps_row_size(r->to), err)))
        return -1;
    r->decay = state.decay;
    ps_row_note_decay(r->to, (uint8_t *)r->row, PS_NO_DECAY);
    return 0;
}

void ps_recast_free(struct ps_recast *r)
{
    free(r->row);
    r->row = NULL;
}

int ps_recast_next(void *recast, struct ps_entry *entry, struct ps_error *err)
{
    struct ps_recast *r = recast;
    int got;
    while ((got = r->source.next(r->source.context, entry, err)) > 0 && entry->sightings > 0)
        continue;
    if (got > 0) {
        ps_row_read(r->from, entry->row, r->decay,
                    r->row + ps_row_floats_offset(r->to) / sizeof(float));
        *entry = (struct ps_entry){entry->key, .row = (const uint8_t *)r->row};
    }
    return got;
}
