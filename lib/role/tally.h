/* A batch's outputs into metrics. */
#pragma once

#include "model/model.h"
#include "tensor/metrics.h"

/* outputs are by outlet, and losses by record. */
PS_MUST_CHECK int ps_tally_add(struct ps_metrics *metrics, const struct ps_model *model,
                               enum ps_purpose purpose, const struct ps_batch *batch,
                               float *const *outputs, const float *losses, struct ps_error *err);
