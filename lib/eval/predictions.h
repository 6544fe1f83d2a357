/* Formats a batch's predictions as rows of CSV or JSON Lines, with the columns that ps-eval(1)
 * lists. Rows are formatted where they are computed, so ps-eval only concatenates its workers'. */
#pragma once

#include "eval/request.h"
#include "model/model.h"

/* Everything is borrowed. */
struct ps_prediction_format {
    const struct ps_eval_request *request;
    const struct ps_model *model;
    const struct ps_schema *data; /* may have class names that the model lacks */
    const struct ps_field *id;    /* or NULL */
};

/* The field that --id names. Fails unless the field is a text or one number. */
PS_MUST_CHECK const struct ps_field *ps_predictions_find_id(const struct ps_schema *data,
                                                            const char *name, struct ps_error *err);

/* Appends the rows of count records from number `first` on, with the CSV header before record 0.
 * outputs has a block for each of the model's outputs, and ids is the id field's column. */
void ps_predictions_put(struct ps_buffer *rows, const struct ps_prediction_format *format,
                        uint64_t first, size_t count, float *const *outputs, const uint8_t *ids);
