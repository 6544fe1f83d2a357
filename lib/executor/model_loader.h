/* Makes a data loader that decodes only what a model needs, and hashes the model's keys. */
#pragma once

#include "data/loader.h"
#include "model/model.h"

/* As ps_loader_new for the model's schema. A field that gives nothing but keys has a NULL column.
 * The model is borrowed. */
PS_MUST_CHECK struct ps_loader *ps_model_loader_new(struct ps_dataset *dataset,
                                                    const struct ps_model *model, size_t capacity,
                                                    struct ps_error *err);
