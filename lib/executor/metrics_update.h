/* A batch's outputs into metrics. */
#pragma once

#include "metrics/metrics.h"
#include "model/model.h"

/* Fails unless the model's scores have that metric. *sense gets its own, unless it has one. */
PS_MUST_CHECK int ps_metrics_update_check_metric(const struct ps_model *model, const char *name,
                                                 enum ps_sense *sense, struct ps_error *err);

/* outputs are by outlet, and losses by record. For training it keeps only the totals, and allocates
 * nothing. */
PS_MUST_CHECK int ps_metrics_update_add(struct ps_metrics *metrics, const struct ps_model *model,
                                        enum ps_purpose purpose, const struct ps_batch *batch,
                                        float *const *outputs, const float *losses,
                                        struct ps_error *err);

/* The guess for one record, not yet normalised. `outputs` are the outlet's. */
struct ps_guess ps_metrics_update_judge(const struct ps_model *model,
                                        const struct ps_output_spec *outlet,
                                        const struct ps_batch *batch, const float *outputs,
                                        size_t record);
