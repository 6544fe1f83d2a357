#include "optim/early_stopping_state.h"

static void put_best(struct ps_buffer *buffer, struct ps_best_score best)
{
    ps_put_u64(buffer, best.subject);
    ps_put_u64(buffer, best.version);
    ps_put_f64(buffer, best.value);
}

static void get_best(struct ps_cursor *cursor, struct ps_best_score *best)
{
    best->subject = ps_get_u64(cursor);
    best->version = ps_get_u64(cursor);
    best->value = ps_get_f64(cursor);
}

void ps_early_stopping_encode(struct ps_buffer *buffer, const struct ps_early_stopping *s)
{
    if (s->evaluated_version == 0)
        return;
    ps_put_u64(buffer, s->evaluated_version);
    put_best(buffer, s->best);
    put_best(buffer, s->monitored);
    ps_put_u64(buffer, s->stale_count);
    ps_put_u64(buffer, s->plateau_count);
    ps_put_u64(buffer, s->reduction_count);
    ps_put_f64(buffer, s->rate_scale);
}

bool ps_early_stopping_decode(struct ps_early_stopping *s, struct ps_span bytes)
{
    struct ps_cursor cursor = {.rest = bytes};
    s->evaluated_version = ps_get_u64(&cursor);
    get_best(&cursor, &s->best);
    get_best(&cursor, &s->monitored);
    s->stale_count = ps_get_u64(&cursor);
    s->plateau_count = ps_get_u64(&cursor);
    s->reduction_count = ps_get_u64(&cursor);
    s->rate_scale = ps_get_f64(&cursor);
    return bytes.size == 0 ||
           (ps_cursor_finished(&cursor) && s->rate_scale >= 0 && s->rate_scale <= 1);
}
