/* What computes a graph. A back end takes the whole graph, so that it can fuse and plan.
 *
 * Its results depend on the graph, the pass and its fingerprint, never on the thread count. */
#pragma once

#include "backend/profile.h"
#include "schema/feature_spec.h"
#include "schema/schema.h"
#include "tensor/bf16.h"
#include "tensor/table_spec.h"

/* Lets a run overlap the transfers around it. All are called on the thread that runs. */
struct ps_flow {
    void *context;
    /* Returns once the weights below that offset are there, or false to give the run up. */
    bool (*await_weights)(void *context, size_t end);
    /* The gradient is final from that offset on. */
    void (*offer_gradient)(void *context, size_t first);
    /* The gradients of all tables are final. It may be NULL, and a run need not call it. */
    void (*offer_rows)(void *context);
};

/* One run. Blocks follow the model's layout. */
struct ps_pass {
    struct ps_batch batch;
    const float *weights;
    float *gradient;            /* for a training graph */
    float *const *outputs;      /* by outlet: [count, size of the output] */
    float *losses;              /* [count]; a graph that only predicts may use it too */
    const struct ps_flow *flow; /* or NULL */
    struct ps_profile *profile; /* gets the time of each op, unless it is NULL */
    struct ps_feature_batch features;
    const struct ps_row_set *rows; /* by table */
};

struct ps_run_config {
    size_t capacity; /* the most records in a batch */
    size_t thread_count;
    enum ps_precision precision; /* of what is multiplied; a back end without TF32 takes fp32 */
    const char *device;          /* as for ps_backend_find; only CUDA reads it */
};

struct ps_fingerprint {
    char text[256];
    bool has_bf16;
};

struct ps_backend {
    /* Names the arithmetic: back ends with the same fingerprint give the same bits. */
    int (*describe)(const char *device, struct ps_fingerprint *fingerprint, struct ps_error *err);

    /* The graph must outlive the runner. */
    void *(*open)(const struct ps_graph *graph, struct ps_run_config config, struct ps_error *err);
    /* Only a GPU can fail, with PS_ERROR_DEVICE. A run that the flow gives up has not failed. */
    int (*run)(void *runner, const struct ps_pass *pass, struct ps_error *err);
    void (*close)(void *runner);

    /* The bytes that a runner would work in, without taking them. Only the CPU's has it. */
    int (*measure)(const struct ps_graph *graph, struct ps_run_config config, size_t *size,
                   struct ps_error *err);
};

enum { PS_GPUS_MAX = 16 };

struct ps_gpu_list {
    size_t count;
    int numbers[PS_GPUS_MAX];
    bool wraps; /* the one number counts round and round the machine's GPUs */
};

/* Reads "cuda", which is GPU 0, "cuda:N,N..." or "cuda:%N". */
PS_MUST_CHECK int ps_gpu_list_parse(struct ps_gpu_list *list, const char *device,
                                    struct ps_error *err);

/* Whether a device is known, without loading anything. */
PS_MUST_CHECK int ps_backend_check_name(const char *device, struct ps_error *err);

/* device is "cpu", "ref", "cuda" or such as "cuda:0,1". It may set environment variables, so call
 * it before threads start. */
PS_MUST_CHECK const struct ps_backend *ps_backend_find(const char *device, struct ps_error *err);

/* Where a value lies in the caller's memory; NULL for PS_VALUE_WORK. */
void *ps_pass_locate(const struct ps_pass *pass, const struct ps_value *value);

static inline bool ps_pass_await_weights(const struct ps_pass *pass, size_t end)
{
    return !pass->flow || pass->flow->await_weights(pass->flow->context, end);
}

static inline void ps_pass_offer_gradient(const struct ps_pass *pass, size_t first)
{
    if (pass->flow && pass->gradient)
        pass->flow->offer_gradient(pass->flow->context, first);
}

static inline void ps_pass_offer_rows(const struct ps_pass *pass)
{
    if (pass->flow && pass->flow->offer_rows)
        pass->flow->offer_rows(pass->flow->context);
}
