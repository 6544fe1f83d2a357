/* Makes rows of a batch's predictions, with the columns that ps-eval(1) lists. */
#pragma once

#include "eval/request.h"
#include "model/model.h"

/* It lives in an arena, and borrows the model and the data's schema. */
struct ps_prediction_format {
    const struct ps_model *model;
    struct ps_schema ids; /* the data's fields that --id names */
    struct ps_row_schema rows;
    struct ps_prediction_column *columns; /* those that follow the ids */
    size_t column_count;
};

/* Fails if the request names an id or an output that there is not. */
PS_MUST_CHECK int ps_prediction_format_open(struct ps_prediction_format *format,
                                            struct ps_arena *arena,
                                            const struct ps_eval_request *request,
                                            const struct ps_model *model,
                                            const struct ps_schema *data, struct ps_error *err);

/* Appends the rows of count records from number `first` on, with any header before record 0.
 * outputs has a block for each of the model's outputs, and ids a column for each id field. */
void ps_predictions_put(struct ps_buffer *rows, const struct ps_prediction_format *format,
                        uint64_t first, size_t count, float *const *outputs,
                        const uint8_t *const *ids);
