#include "eval/request.h"

#include <stdlib.h>

enum { BATCH_SIZE_MAX = 1 << 20 };

void ps_brief_put(struct ps_buffer *buffer, const struct ps_brief *b)
{
    ps_put_u64(buffer, b->batch_size);
    ps_put_u8(buffer, b->is_ensemble);
    ps_put_u8(buffer, b->predicts);
    ps_put_u8(buffer, b->is_json);
    ps_put_u8(buffer, b->scores);
    ps_put_u8(buffer, b->id != NULL);
    if (b->id)
        ps_put_text(buffer, b->id);
}

void ps_brief_get(struct ps_cursor *cursor, struct ps_arena *arena, struct ps_brief *b)
{
    b->batch_size = ps_get_u64(cursor);
    b->is_ensemble = ps_get_u8(cursor);
    b->predicts = ps_get_u8(cursor);
    b->is_json = ps_get_u8(cursor);
    b->scores = (enum ps_row_scores)ps_get_u8(cursor);
    b->id = ps_get_u8(cursor) ? ps_get_text(cursor, arena) : NULL;
    ps_cursor_require(cursor, b->batch_size > 0 && b->batch_size <= BATCH_SIZE_MAX &&
                                  b->scores <= PS_ROW_NO_SCORES);
}

int ps_yield_open(struct ps_yield *y, const struct ps_brief *brief, size_t checkpoint_count,
                  struct ps_error *err)
{
    size_t count = checkpoint_count + brief->is_ensemble;
    *y = (struct ps_yield){ps_allocate(count, sizeof *y->metrics, err)};
    y->count = y->metrics ? count : 0;
    return y->metrics ? 0 : -1;
}

void ps_yield_close(struct ps_yield *y)
{
    for (size_t i = 0; i < y->count; i++)
        ps_metrics_clear(&y->metrics[i]);
    free(y->metrics);
    ps_buffer_free(&y->rows);
    *y = (struct ps_yield){0};
}

void ps_yield_put(struct ps_buffer *buffer, const struct ps_yield *y)
{
    for (size_t i = 0; i < y->count; i++)
        ps_metrics_put(buffer, &y->metrics[i]);
    ps_put_span(buffer, ps_buffer_span(&y->rows));
}

void ps_yield_get(struct ps_cursor *cursor, struct ps_yield *y)
{
    for (size_t i = 0; i < y->count; i++)
        ps_metrics_get(cursor, &y->metrics[i]);
    struct ps_span rows = ps_get_span(cursor);
    ps_put_bytes(&y->rows, rows.data, rows.size);
    ps_cursor_require(cursor, !y->rows.failed);
}
