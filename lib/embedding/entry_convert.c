#include "embedding/entry_convert.h"

#include <stdlib.h>

int ps_entry_converter_begin(struct ps_entry_converter *r, size_t table, struct ps_error *err)
{
    struct ps_table_state state;
    if (r->source.begin(r->source.context, table, &state, err) < 0)
        return -1;
    r->row = ps_allocate(1, ps_row_size(r->to), err);
    if (!r->row)
        return -1;
    r->decay = state.decay;
    ps_row_note_decay(r->to, (uint8_t *)r->row, PS_NO_DECAY);
    return 0;
}

void ps_entry_converter_free(struct ps_entry_converter *r)
{
    free(r->row);
    r->row = NULL;
}

/* Catching up with the decay would round the weights once more than training on would. */
static bool keeps_decay(const struct ps_entry_converter *r)
{
    return r->keeps_usage && r->from.decays && r->to.decays;
}

struct ps_decay ps_entry_converter_decay(const struct ps_entry_converter *r)
{
    return keeps_decay(r) ? r->decay : PS_NO_DECAY;
}

static void recast_row(struct ps_entry_converter *r, const uint8_t *row)
{
    size_t offset = ps_row_floats_offset(r->from), weights_size = r->to.width * sizeof(float);
    float *weights = r->row + ps_row_floats_offset(r->to) / sizeof(float);
    if (keeps_decay(r))
        memcpy(r->row, row, offset + weights_size);
    else
        ps_row_read(r->from, row, r->decay, weights);
    if (r->keeps_slots)
        memcpy(weights + r->to.width, row + offset + weights_size, ps_row_state_size(r->to));
    else
        memset(weights + r->to.width, 0, ps_row_state_size(r->to));
}

int ps_entry_converter_next(void *recast, struct ps_entry *entry, struct ps_error *err)
{
    struct ps_entry_converter *r = recast;
    int got;
    do
        got = r->source.next(r->source.context, entry, err);
    while (got > 0 && entry->frequencies > 0 && !r->keeps_usage);
    if (got <= 0 || entry->frequencies > 0)
        return got;
    recast_row(r, entry->row);
    *entry = (struct ps_entry){entry->key, r->keeps_usage ? entry->stamp : 0,
                               .row = (const uint8_t *)r->row};
    return 1;
}
