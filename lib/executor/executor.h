/* Runs a model on a back end, a batch at a time: loads the records, decodes images, extracts
 * features, fetches embedding rows, and computes a gradient, metrics or predictions.
 *
 * Workers, ps-eval and the C API all compute through an executor. The caller owns the weights and
 * the gradient. An executor belongs to one thread, except that another may load batches
 * into the inputs that are not being computed. */
#pragma once

#include "backend/backend.h"
#include "data/loader.h"
#include "data/sampler.h"
#include "metrics/metrics.h"
#include "model/model.h"

/* Where to compute. */
struct ps_device_config {
    const struct ps_backend *backend;
    size_t thread_count;
    struct ps_profile *profile; /* or NULL */
    const char *name;           /* as for ps_backend_find */
};

/* Where the rows of embedding tables come from. */
struct ps_row_source {
    void *context;
    /* `sets` has one set for each table, with keys, frequencies and room for the values. Fills that
     * room, or points `values` at the source's own memory, which stays valid until the next call.
     * Likewise gives `gradient` in training, and `has_row` otherwise. May block. */
    int (*fetch)(void *context, struct ps_batch_rows *sets, struct ps_error *err);
};

/* Everything is borrowed. */
struct ps_executor_config {
    struct ps_device_config device;
    struct ps_model_source source;
    const struct ps_schema *schema; /* that the model was made for */
    const struct ps_layout *layout; /* that the model must have */
    struct ps_dataset *data;        /* or NULL, for ps_executor_predict alone */
    enum ps_model_mode purpose;
    struct ps_sampler_config rules; /* outside training, only the batch size is used */
    enum ps_precision precision;
    struct ps_metric_request metrics;          /* for evaluation, beside the model's own */
    const struct ps_pass_callbacks *callbacks; /* or NULL, if the weights are always there */
    struct ps_row_source rows;                 /* for ps_executor_evaluate and _predict */
};

enum { PS_EXECUTOR_INPUT_COUNT = PS_LOADER_BUFFER_COUNT };

/* One batch, from its records to the graph's inputs. Its buffers are allocated on first use. */
struct ps_executor_input {
    uint64_t *records, *random_keys;
    struct ps_batch batch;
    struct ps_batch_decoder *images; /* or NULL */
    struct ps_features *features;
    struct ps_feature_batch feature_batch;
    struct ps_batch_rows *row_sets; /* by table */
};

/* Starts zeroed. Callers may read the model, and the last batch with its outputs. */
struct ps_executor {
    struct ps_executor_config config;
    struct ps_arena arena;
    struct ps_model model;
    void *runner;
    struct ps_loader *loader;
    struct ps_sampler *sampler;
    size_t capacity; /* in records */
    struct ps_executor_input inputs[PS_EXECUTOR_INPUT_COUNT];

    /* Of the last batch that was computed. */
    const uint64_t *records;
    struct ps_batch batch;
    float *outputs[PS_OUTPUTS_MAX]; /* each [record count, the output's width] */
    float *losses;
};

/* On failure the executor is closed. */
PS_MUST_CHECK int ps_executor_open(struct ps_executor *executor, struct ps_executor_config config,
                                   struct ps_error *err);
void ps_executor_close(struct ps_executor *executor);

/* Loads a training batch into an input. Returns its keys, a set for each table. */
PS_MUST_CHECK struct ps_batch_rows *ps_executor_load(struct ps_executor *executor, size_t input,
                                                     uint64_t epoch, uint64_t batch,
                                                     struct ps_error *err);

/* Likewise for up to a batch of records, from number `first` on. */
PS_MUST_CHECK struct ps_batch_rows *ps_executor_load_range(struct ps_executor *executor,
                                                           size_t input, uint64_t first,
                                                           size_t count, struct ps_error *err);

/* Computes a loaded batch, with its gradient in training, and adds to the metrics. The caller has
 * filled in the input's sets, as a ps_row_source would. `weights_id` is as in struct ps_pass. In
 * training, the weights and the gradient are from ps_allocate_aligned and outlive the executor. */
PS_MUST_CHECK int ps_executor_compute(struct ps_executor *executor, size_t input,
                                      const float *weights, uint64_t weights_id, float *gradient,
                                      struct ps_metrics *metrics, struct ps_error *err);

/* Loads, fetches and evaluates up to a batch of records, and adds to the metrics. An executor for
 * predicting adds only the unknown keys. Here and in ps_executor_predict, weights at the same
 * address must be the same weights. */
PS_MUST_CHECK int ps_executor_evaluate(struct ps_executor *executor, uint64_t first, size_t count,
                                       const float *weights, struct ps_metrics *metrics,
                                       struct ps_error *err);

/* Whether a batch must have that field of the model's schema, labels aside. */
bool ps_executor_reads(const struct ps_executor *executor, size_t field);

/* Predicts up to a batch of the caller's records, and adds to the unknown keys. The columns must be
 * as a loader gives them for the model's schema. */
PS_MUST_CHECK int ps_executor_predict(struct ps_executor *executor, struct ps_batch batch,
                                      const float *weights, struct ps_unknown_keys *unknown_keys,
                                      struct ps_error *err);
