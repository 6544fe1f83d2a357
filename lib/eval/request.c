#include "eval/request.h"

#include <stdlib.h>

enum { BATCH_SIZE_MAX = 1 << 20 };

void ps_eval_request_put(struct ps_buffer *buffer, const struct ps_eval_request *request)
{
    ps_put_u64(buffer, request->batch_size);
    ps_put_u8(buffer, request->is_ensemble);
    ps_put_u8(buffer, request->precision);
    ps_put_u8(buffer, request->predicts);
    ps_put_u8(buffer, request->format);
    ps_put_u8(buffer, request->scores);
    ps_texts_put(buffer, request->ids);
    ps_texts_put(buffer, request->outputs);
    ps_texts_put(buffer, request->metrics.statements);
    ps_texts_put(buffer, request->metrics.slices);
}

void ps_eval_request_get(struct ps_cursor *cursor, struct ps_arena *arena,
                         struct ps_eval_request *request)
{
    request->batch_size = ps_get_u64(cursor);
    request->is_ensemble = ps_get_u8(cursor);
    request->precision = (enum ps_precision)ps_get_u8(cursor);
    request->predicts = ps_get_u8(cursor);
    request->format = (enum ps_row_format)ps_get_u8(cursor);
    request->scores = (enum ps_row_scores)ps_get_u8(cursor);
    request->ids = ps_texts_get(cursor, arena);
    request->outputs = ps_texts_get(cursor, arena);
    request->metrics.statements = ps_texts_get(cursor, arena);
    request->metrics.slices = ps_texts_get(cursor, arena);
    ps_cursor_require(cursor, request->batch_size > 0 && request->batch_size <= BATCH_SIZE_MAX &&
                                  request->precision <= PS_AUTO_PRECISION &&
                                  request->format <= PS_ROWS_PARQUET &&
                                  request->scores <= PS_ROW_NO_SCORES);
}

int ps_eval_result_open(struct ps_eval_result *result, const struct ps_eval_request *request,
                        size_t checkpoint_count, struct ps_error *err)
{
    size_t count = request->is_ensemble ? checkpoint_count + 1 : checkpoint_count;
    *result = (struct ps_eval_result){ps_allocate(count, sizeof *result->metrics, err)};
    result->count = result->metrics ? count : 0;
    return result->metrics ? 0 : -1;
}

void ps_eval_result_close(struct ps_eval_result *result)
{
    for (size_t i = 0; i < result->count; i++)
        ps_metrics_clear(&result->metrics[i]);
    free(result->metrics);
    ps_buffer_free(&result->rows);
    *result = (struct ps_eval_result){0};
}

void ps_eval_result_put(struct ps_buffer *buffer, const struct ps_eval_result *result)
{
    for (size_t i = 0; i < result->count; i++)
        ps_metrics_put(buffer, &result->metrics[i]);
    ps_put_span(buffer, ps_buffer_span(&result->rows));
}

void ps_eval_result_get(struct ps_cursor *cursor, struct ps_eval_result *result)
{
    for (size_t i = 0; i < result->count; i++)
        ps_metrics_get(cursor, &result->metrics[i]);
    struct ps_span rows = ps_get_span(cursor);
    ps_put_bytes(&result->rows, rows.data, rows.size);
    ps_cursor_require(cursor, !result->rows.failed);
}
