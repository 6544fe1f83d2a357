/* The interface of the compute back ends (ref, cpu and cuda), and the lookup of one by --device.
 *
 * A back end takes a whole graph, so that it can fuse ops and plan memory. Its results depend on
 * the graph, the pass and its fingerprint, never on the thread count. A runner belongs to one
 * thread; the caller owns all memory that a pass points to. */
#pragma once

#include "backend/profile.h"
#include "schema/feature_spec.h"
#include "schema/schema.h"
#include "tensor/bf16.h"
#include "tensor/table_spec.h"

/* Callbacks that let a run overlap with the pull of its weights and the push of its gradient. All
 * are called on the thread that runs the pass. Offsets count floats of the parameter layout. */
struct ps_pass_callbacks {
    void *context;
    /* Returns once the weights below `end` have arrived, or false to cancel the run. */
    bool (*await_weights)(void *context, size_t end);
    /* Reports that the gradient is final from `first` on. */
    void (*offer_gradient)(void *context, size_t first);
    /* Reports that all embedding gradients are final. May be NULL, and a run need not call it. */
    void (*offer_rows)(void *context);
};

/* One batch's forward pass, and backward pass if the graph trains. `weights` and `gradient` follow
 * the model's parameter layout. */
struct ps_pass {
    struct ps_batch batch;
    const float *weights;
    float *gradient;       /* for a training graph */
    float *const *outputs; /* by output: [count, size of the output] */
    float *losses;         /* [count]; a graph that only predicts may use it too */
    const struct ps_pass_callbacks *callbacks; /* or NULL */
    struct ps_profile *profile;                /* gets the time of each op, unless it is NULL */
    struct ps_feature_batch features;
    const struct ps_batch_rows *rows; /* by table */
    /* Passes with the same id have the same weights, which a GPU then keeps. 0 is no id. */
    uint64_t weights_id;
};

struct ps_run_config {
    size_t capacity; /* the most records in a batch */
    size_t thread_count;
    enum ps_precision precision; /* of matrix products; a back end without TF32 takes fp32 */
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
    /* Only a GPU can fail, with PS_ERROR_DEVICE. A run that a callback cancels has not failed. */
    int (*run)(void *runner, const struct ps_pass *pass, struct ps_error *err);
    void (*close)(void *runner);

    /* Lets a GPU copy straight to and from a large buffer that passes will point into, so that no
     * core has to. The buffer must outlive the runner, and share no page with another that is
     * pinned. A repeated call costs nothing. NULL but for the CUDA back end. */
    void (*pin)(void *runner, const void *data, size_t size);

    /* Computes a runner's memory in bytes, without allocating. NULL but for the CPU back end. */
    int (*measure)(const struct ps_graph *graph, struct ps_run_config config, size_t *size,
                   struct ps_error *err);
};

enum { PS_GPUS_MAX = 16 };

struct ps_gpu_list {
    size_t count;
    int numbers[PS_GPUS_MAX];
    bool wraps; /* the one number is taken modulo the number of GPUs */
};

/* Reads "cuda", which is GPU 0, "cuda:N,N..." or "cuda:%N". */
PS_MUST_CHECK int ps_gpu_list_parse(struct ps_gpu_list *list, const char *device,
                                    struct ps_error *err);

/* Whether a --device value, which may be NULL, names GPUs. */
bool ps_device_is_gpu(const char *device);

/* Checks the syntax of a --device value, without loading a module. */
PS_MUST_CHECK int ps_backend_check_name(const char *device, struct ps_error *err);

/* Loads the back end for "cpu", "ref", "cuda" or such as "cuda:0,1". This may set environment
 * variables, so call it before threads start. */
PS_MUST_CHECK const struct ps_backend *ps_backend_find(const char *device, struct ps_error *err);

/* Returns a value's address in the caller's memory; NULL for an intermediate. */
static inline void *ps_pass_locate(const struct ps_pass *pass, const struct ps_value *value)
{
    switch (value->kind) {
    case PS_VALUE_FIELD:
        return (void *)pass->batch.columns[value->place];
    case PS_VALUE_WEIGHT:
        return (void *)(pass->weights + value->place);
    case PS_VALUE_GRADIENT:
        return pass->gradient + value->place;
    case PS_VALUE_NUMBERS:
        return (void *)pass->features.numbers[value->place];
    case PS_VALUE_INDICES:
        return (void *)pass->features.bag_entries[value->place];
    case PS_VALUE_ROWS:
        return (void *)&pass->rows[value->place];
    case PS_VALUE_OUTPUT:
        return pass->outputs[value->place];
    case PS_VALUE_LOSS:
        return pass->losses;
    default:
        return NULL;
    }
}

static inline bool ps_pass_await_weights(const struct ps_pass *pass, size_t end)
{
    return !pass->callbacks || pass->callbacks->await_weights(pass->callbacks->context, end);
}

static inline void ps_pass_offer_gradient(const struct ps_pass *pass, size_t first)
{
    if (pass->callbacks && pass->gradient)
        pass->callbacks->offer_gradient(pass->callbacks->context, first);
}

static inline void ps_pass_offer_rows(const struct ps_pass *pass)
{
    if (pass->callbacks && pass->callbacks->offer_rows)
        pass->callbacks->offer_rows(pass->callbacks->context);
}
