/* Completes a built model's metrics for one evaluation: adds those that options ask for, and the
 * columns that groups and slices are read from. */
#pragma once

#include "model/model.h"

/* `data` is the schema of the records to evaluate, or NULL to check only the request's form. Each
 * field that the metrics group or slice by becomes a further column of the model's schema, of the
 * data's own type, which the graph does not read. The model then points into the arena and `data`.
 * Call it once. */
PS_MUST_CHECK int ps_model_add_metrics(struct ps_model *model, struct ps_arena *arena,
                                       const struct ps_metric_request *request,
                                       const struct ps_schema *data, struct ps_error *err);
