/* Updates metrics from a batch's outputs and labels. It is apart from metrics/, which knows no
 * models, and from the executor, because an ensemble's mean outputs are measured in the same way.
 */
#pragma once

#include "metrics/metrics.h"
#include "model/model.h"

static inline bool ps_output_is_classifier(const struct ps_output_spec *spec)
{
    return spec->kind == PS_OUTPUT_CLASSES || spec->kind == PS_OUTPUT_BINARY;
}

/* Fails unless evaluating the model gives the named metric. An unknown *direction is set to the
 * metric's own, and the call fails if the metric has none. */
PS_MUST_CHECK int ps_metrics_update_check_metric(const struct ps_model *model, const char *name,
                                                 enum ps_metric_direction *direction,
                                                 struct ps_error *err);

/* `outputs` has a block for each of the model's outputs, and `losses` a value for each record. In
 * training only the totals are updated, and nothing is allocated. For evaluation, the model
 * must have been through ps_model_add_metrics with the data's schema. */
PS_MUST_CHECK int ps_metrics_update_add(struct ps_metrics *metrics, const struct ps_model *model,
                                        enum ps_model_mode purpose, const struct ps_batch *batch,
                                        float *const *outputs, const float *losses,
                                        struct ps_error *err);

/* One record's prediction with its label, not yet normalised. `outputs` is the block of `spec`. */
struct ps_prediction ps_metrics_update_prediction(const struct ps_model *model,
                                                  const struct ps_output_spec *spec,
                                                  const struct ps_batch *batch,
                                                  const float *outputs, size_t record);
