/* How the CPU back end computes an op. graph/op.h gives the operands.
 *
 * Most kernels take one record at a time, so that the runner can pass a record through several of
 * them while it is in cache. */
#pragma once

#include "graph/graph.h"
#include "os/pool.h"

struct ps_cpu_call {
    const struct ps_attributes *a;
    size_t count; /* of records in the batch */
    uint64_t key; /* of this record */
    const float *in[PS_OP_INPUTS_MAX];
    float *out[PS_OP_OUTPUTS_MAX];
    float *prepared; /* written by `prepare`, and then only read */
    float *scratch;  /* this thread's, for the length of the call */
    void *partial;   /* the sums of this record's group; zero at first */
};

/* In bytes. Each block is aligned for any vector. */
struct ps_cpu_needs {
    size_t prepared, scratch, partial;
};

/* It has either `record` or `batch`. The rest is optional. */
struct ps_cpu_kernel {
    struct ps_cpu_needs (*needs)(const struct ps_attributes *a);

    /* Once a batch. Of the inputs, it may read those that are not batched. */
    void (*prepare)(const struct ps_cpu_call *call);
    void (*record)(const struct ps_cpu_call *call);

    /* Adds the partial sums of another group to call->partial. */
    void (*merge)(const struct ps_cpu_call *call, const void *other);
    /* Turns the merged sums into the outputs. */
    void (*finish)(const struct ps_cpu_call *call);

    void (*batch)(const struct ps_cpu_call *call, struct ps_pool *pool);
};

typedef const struct ps_cpu_kernel *ps_cpu_chooser(const struct ps_node *node);

/* The kernels of one instruction set. */
struct ps_cpu_set {
    const char *name;
    ps_cpu_chooser *choose;
};

/* The set that PS_CPU_ISA names, or else the best that this processor has. */
PS_MUST_CHECK const struct ps_cpu_set *ps_cpu_set_select(struct ps_error *err);

/* The index-th best set that this processor has, or NULL. */
const struct ps_cpu_set *ps_cpu_set_at(size_t index);

/* Dense layers, and convolutions of any shape, through BLAS. NULL for other ops. */
const struct ps_cpu_kernel *ps_cpu_choose_blas(const struct ps_node *node);

/* `merge` and `finish` for a convolution's weight gradient. */
void ps_cpu_merge_weights(const struct ps_cpu_call *call, const void *other);
void ps_cpu_finish_weights(const struct ps_cpu_call *call);

static inline size_t ps_conv_weight_count(const struct ps_attributes *a)
{
    return a->size * a->size * a->in.channels * a->out.channels;
}
