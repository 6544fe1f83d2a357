/* A model, a back end and a data set, put together: records in, results out. It belongs to one
 * thread. */
#pragma once

#include "backend/backend.h"
#include "data/dataset.h"
#include "data/sampler.h"
#include "metrics/metrics.h"
#include "model/model.h"

struct ps_device {
    const struct ps_backend *backend;
    size_t thread_count;
    struct ps_profile *profile; /* or NULL */
    const char *name;           /* as for ps_backend_find */
};

/* Where the rows of tables come from. */
struct ps_row_source {
    void *context;
    /* sets are by table, and have their keys, sightings and room for their values. It fills that
     * room, or points `values` at its own; in training it also gives `gradient`, and
     * otherwise likewise `has_row`. Its memory holds until the next call. It may block. */
    int (*fetch)(void *context, struct ps_row_set *sets, struct ps_error *err);
};

/* All is borrowed. */
struct ps_executor_config {
    struct ps_device device;
    struct ps_model_source source;
    const struct ps_schema *schema; /* that the model was made for */
    const struct ps_layout *layout; /* that it must have */
    struct ps_dataset *data;        /* or NULL, for ps_executor_predict alone */
    enum ps_purpose purpose;
    struct ps_sampler_rules rules; /* but for training, only its batch size counts */
    enum ps_precision precision;
    const struct ps_flow *flow; /* or NULL, if the weights are always there */
    struct ps_row_source rows;  /* for a model with tables */
};

/* Starts zeroed. Callers may read the model, and the outputs of the last batch. */
struct ps_executor {
    struct ps_executor_config config;
    struct ps_arena arena;
    struct ps_model model;
    void *runner;
    struct ps_loader *loader;
    struct ps_batch_decoder *pictures; /* or NULL */
    struct ps_features *features;
    struct ps_feature_batch feature_batch;
    struct ps_row_set *row_sets; /* by table, of the last batch that was gathered */
    struct ps_sampler *order;
    uint64_t *records, *keys;
    float *outputs[PS_OUTLETS_MAX]; /* each [count, the outlet's count] */
    float *losses;
    struct ps_batch batch;        /* the last that was gathered; its count is 0 if that failed */
    uint64_t epoch, batch_number; /* of that, in training */
    bool is_given_up;             /* the last run, by the flow */
};

/* On failure the engine is closed. */
PS_MUST_CHECK int ps_executor_open(struct ps_executor *engine, struct ps_executor_config config,
                                   struct ps_error *err);
void ps_executor_close(struct ps_executor *engine);

/* Gathers a training batch, which ps_executor_train then need not. */
int ps_executor_gather(struct ps_executor *engine, uint64_t epoch, uint64_t batch,
                       struct ps_error *err);

/* Gathers what ps_executor_score would score. */
PS_MUST_CHECK int ps_executor_gather_range(struct ps_executor *engine, uint64_t first, size_t count,
                                           struct ps_error *err);

/* Both add to the metrics. */
PS_MUST_CHECK int ps_executor_train(struct ps_executor *engine, uint64_t epoch, uint64_t batch,
                                    const float *weights, float *gradient,
                                    struct ps_metrics *metrics, struct ps_error *err);

/* count is at most the batch size. An engine that is for predicting adds only the unknown keys. */
PS_MUST_CHECK int ps_executor_score(struct ps_executor *engine, uint64_t first, size_t count,
                                    const float *weights, struct ps_metrics *metrics,
                                    struct ps_error *err);

/* Whether a batch must have that field of the model's schema, labels aside. */
bool ps_executor_reads(const struct ps_executor *engine, size_t field);

/* Runs an engine that is for predicting on up to the batch size of the caller's records. Their
 * columns are as a loader would give them for the model's schema. It adds to the unknown keys. */
PS_MUST_CHECK int ps_executor_predict(struct ps_executor *engine, struct ps_batch batch,
                                      const float *weights, struct ps_unknown_keys *unknown_keys,
                                      struct ps_error *err);
