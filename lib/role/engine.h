/* A model, a back end and a data set, put together: records in, results out. It belongs to one
 * thread. */
#pragma once

#include "backend/backend.h"
#include "data/dataset.h"
#include "data/order.h"
#include "model/model.h"
#include "tensor/metrics.h"

struct ps_device {
    const struct ps_backend *backend;
    size_t thread_count;
};

/* All is borrowed. */
struct ps_engine_terms {
    struct ps_device device;
    struct ps_model_source source;
    const struct ps_schema *schema; /* that the model was made for */
    const struct ps_layout *layout; /* that it must have */
    struct ps_dataset *data;
    enum ps_purpose purpose;
    struct ps_order_rules rules; /* but for training, only its batch size counts */
};

/* Starts zeroed. Callers may read the model, and the outputs of the last batch. */
struct ps_engine {
    struct ps_engine_terms terms;
    struct ps_arena arena;
    struct ps_model model;
    void *runner;
    struct ps_loader *loader;
    struct ps_order *order;
    uint64_t *records, *keys;
    float *outputs, *losses;
};

/* On failure the engine is closed. */
PS_MUST_CHECK int ps_engine_open(struct ps_engine *engine, struct ps_engine_terms terms,
                                 struct ps_error *err);
void ps_engine_close(struct ps_engine *engine);

/* Both add to the metrics. */
PS_MUST_CHECK int ps_engine_train(struct ps_engine *engine, uint64_t epoch, uint64_t batch,
                                  const float *weights, float *gradient, struct ps_metrics *metrics,
                                  struct ps_error *err);

/* count is at most the batch size. */
PS_MUST_CHECK int ps_engine_score(struct ps_engine *engine, uint64_t first, size_t count,
                                  const float *weights, struct ps_metrics *metrics,
                                  struct ps_error *err);
