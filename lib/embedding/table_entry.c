#include "embedding/table_entry.h"

#include <math.h>

/* Beyond this a weight would be subnormal, which is slow and as good as 0. */
enum { HALVINGS_MAX = 100 };

void ps_decay_advance(struct ps_decay *decay, double factor)
{
    int exponent;
    decay->fraction = 2 * frexp(decay->fraction * fmax(factor, 0x1p-128), &exponent);
    decay->halvings += (uint32_t)(1 - exponent);
}

size_t ps_row_size(struct ps_row_layout form)
{
    return ps_row_floats_offset(form) + form.width * sizeof(float) + ps_row_state_size(form);
}

void ps_row_read(struct ps_row_layout form, const uint8_t *row, struct ps_decay now, float *out)
{
    const uint8_t *weights = row + ps_row_floats_offset(form);
    if (weights != (const uint8_t *)out)
        memcpy(out, weights, form.width * sizeof *out);
    if (!form.decays)
        return;
    float fraction;
    uint32_t halvings;
    memcpy(&fraction, row, sizeof fraction);
    memcpy(&halvings, row + sizeof fraction, sizeof halvings);
    halvings = now.halvings - halvings;
    float factor = (float)now.fraction / fraction;
    if (halvings > 0)
        factor = halvings > HALVINGS_MAX ? 0 : ldexpf(factor, -(int)halvings);
    for (size_t i = 0; i < form.width; i++)
        out[i] *= factor;
}

void ps_row_note_decay(struct ps_row_layout form, uint8_t *row, struct ps_decay now)
{
    if (!form.decays)
        return;
    float fraction = (float)now.fraction;
    memcpy(row, &fraction, sizeof fraction);
    memcpy(row + sizeof fraction, &now.halvings, sizeof now.halvings);
}

void ps_table_state_raise(struct ps_table_state *state, const struct ps_table_state *other)
{
    for (size_t p = 0; p < PS_PARTITION_COUNT; p++)
        if (ps_lru_key_is_below(state->watermarks[p], other->watermarks[p]))
            state->watermarks[p] = other->watermarks[p];
}

void ps_table_state_put(struct ps_buffer *buffer, const struct ps_table_state *state)
{
    ps_put_f64(buffer, state->decay.fraction);
    ps_put_u32(buffer, state->decay.halvings);
    for (size_t p = 0; p < PS_PARTITION_COUNT; p++) {
        ps_put_u32(buffer, state->watermarks[p].last_used);
        ps_put_u64(buffer, state->watermarks[p].key);
    }
}

void ps_table_state_get(struct ps_cursor *cursor, struct ps_table_state *state)
{
    state->decay.fraction = ps_get_f64(cursor);
    state->decay.halvings = ps_get_u32(cursor);
    ps_cursor_require(cursor, state->decay.fraction >= 1 && state->decay.fraction < 2);
    for (size_t p = 0; p < PS_PARTITION_COUNT; p++) {
        state->watermarks[p].last_used = ps_get_u32(cursor);
        state->watermarks[p].key = ps_get_u64(cursor);
    }
}
