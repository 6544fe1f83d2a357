/* Predictions as rows of CSV or JSON Lines. ps-eval(1) gives the columns. */
#pragma once

#include "eval/request.h"
#include "model/model.h"

/* All is borrowed. */
struct ps_prediction_form {
    const struct ps_brief *brief;
    const struct ps_model *model;
    const struct ps_schema *data; /* it may know class names that the model does not */
    const struct ps_field *id;    /* or NULL */
};

/* The field that the brief names as the id. */
PS_MUST_CHECK const struct ps_field *ps_predictions_find_id(const struct ps_schema *data,
                                                            const char *name, struct ps_error *err);

/* outputs are by outlet, and `ids` is a batch's column. Record 0 brings the header with it. */
void ps_predictions_put(struct ps_buffer *rows, const struct ps_prediction_form *form,
                        uint64_t first, size_t count, float *const *outputs, const uint8_t *ids);
