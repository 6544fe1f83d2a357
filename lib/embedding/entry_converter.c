#include "embedding/entry_converter.h"

#include <stdlib.h>

int ps_entry_converter_begin(struct ps_entry_converter *c, size_t table, struct ps_error *err)
{
    struct ps_table_state state;
    if (c->source.begin(c->source.context, table, &state, err) < 0)
        return -1;
    c->row = ps_allocate(1, ps_row_size(c->to), err);
    if (!c->row)
        return -1;
    c->decay = state.decay;
    ps_row_note_decay(c->to, (uint8_t *)c->row, PS_NO_DECAY);
    return 0;
}

void ps_entry_converter_free(struct ps_entry_converter *c)
{
    free(c->row);
    c->row = NULL;
}

/* Catching up with the decay would round the weights once more than training on would. */
static bool keeps_decay(const struct ps_entry_converter *c)
{
    return c->keeps_usage && c->from.decays && c->to.decays;
}

struct ps_decay ps_entry_converter_decay(const struct ps_entry_converter *c)
{
    return keeps_decay(c) ? c->decay : PS_NO_DECAY;
}

static void convert_row(struct ps_entry_converter *c, const uint8_t *row)
{
    size_t offset = ps_row_floats_offset(c->from), weights_size = c->to.width * sizeof(float);
    float *weights = c->row + ps_row_floats_offset(c->to) / sizeof(float);
    if (keeps_decay(c))
        memcpy(c->row, row, offset + weights_size);
    else
        ps_row_read(c->from, row, c->decay, weights);
    if (c->keeps_state)
        memcpy(weights + c->to.width, row + offset + weights_size, ps_row_state_size(c->to));
    else
        memset(weights + c->to.width, 0, ps_row_state_size(c->to));
}

int ps_entry_converter_next(void *converter, struct ps_table_entry *entry, struct ps_error *err)
{
    struct ps_entry_converter *c = converter;
    int got;
    do
        got = c->source.next(c->source.context, entry, err);
    while (got > 0 && entry->frequency > 0 && !c->keeps_usage);
    if (got <= 0 || entry->frequency > 0)
        return got;
    convert_row(c, entry->row);
    *entry = (struct ps_table_entry){entry->key, c->keeps_usage ? entry->last_used : 0,
                                     .row = (const uint8_t *)c->row};
    return 1;
}
