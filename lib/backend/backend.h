/* What computes a graph. A back end takes the whole graph, so that it can fuse and plan.
 *
 * Its results depend on the graph, the pass and its fingerprint, never on the thread count. */
#pragma once

#include "graph/graph.h"
#include "tensor/schema.h"

/* One run. Blocks follow the model's layout. */
struct ps_pass {
    struct ps_batch batch;
    const float *weights;
    float *gradient; /* for a training graph */
    float *outputs;  /* [count, size of the output] */
    float *losses;   /* [count], if the graph has a loss */
};

struct ps_fingerprint {
    char text[256];
};

struct ps_backend {
    /* Names the arithmetic: back ends with the same fingerprint give the same bits. */
    int (*describe)(struct ps_fingerprint *fingerprint, struct ps_error *err);

    /* Plans for batches of 1 to capacity records. The graph must outlive the runner. */
    void *(*open)(const struct ps_graph *graph, size_t capacity, size_t thread_count,
                  struct ps_error *err);
    void (*run)(void *runner, const struct ps_pass *pass);
    void (*close)(void *runner);
};

/* Whether a device is known, without loading anything. */
PS_MUST_CHECK int ps_backend_check_name(const char *device, struct ps_error *err);

/* device is "cpu" or "ref". It may set environment variables, so call it before threads start. */
PS_MUST_CHECK const struct ps_backend *ps_backend_find(const char *device, struct ps_error *err);

/* Where a value lies in the caller's memory; NULL for PS_VALUE_WORK. */
void *ps_pass_locate(const struct ps_pass *pass, const struct ps_value *value);
