/* Makes a data loader that decodes only what a model needs, and hashes the model's keys. */
#pragma once

#include "base/dictionary.h"
#include "base/log.h"
#include "data/loader.h"
#include "model/model.h"

/* As ps_loader_new for the model's schema. A field that gives nothing but keys has a NULL column.
 * The model is borrowed. */
PS_MUST_CHECK struct ps_loader *ps_model_loader_new(struct ps_dataset *dataset,
                                                    const struct ps_model *model, size_t capacity,
                                                    struct ps_error *err);

/* Fails unless the model can read each shard. Data for predictions may lack the labels, and all
 * else that only the loss reads. */
PS_MUST_CHECK int ps_model_check_data(const struct ps_model *model,
                                      const struct ps_catalog *catalog, bool needs_labels,
                                      struct ps_error *err);

/* Warns of the model's fields that some shard lacks or has as integers among texts, but not of
 * those in `said`, to which it adds them. */
PS_MUST_CHECK int ps_model_warn_of_changes(const struct ps_model *model,
                                           const struct ps_catalog *catalog,
                                           struct ps_dictionary *said, const struct ps_log *log,
                                           struct ps_error *err);
