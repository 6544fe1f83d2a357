/* The interface between the CPU runner and its kernels. graph/op.h gives each op's operands.
 *
 * Most kernels take a sub-batch of a few records, so that the runner can pass those records through
 * several kernels while they are in cache. A kernel whose sum over the records is too large for
 * each group to have a copy, such as a dense layer's weight gradient, only stashes what it needs of
 * each sub-batch, and then runs tasks that each own a part of the sum. The runner owns all memory.
 * A kernel keeps no state, and many threads call it at once. */
#pragma once

#include "graph/fusion.h"
#include "os/thread_pool.h"

/* The runner prefetches at most this many values, and only those whose records fit this size. */
enum { PS_PREFETCH_STREAMS_MAX = 8, PS_PREFETCH_VALUE_SIZE = 256 << 10 };

/* The most records in a sub-batch. So many repay a pass over a dense layer's weights. */
enum { PS_SUB_BATCH_MAX = 64 };

/* A stack of memory ranges to prefetch: those of the next sub-batch, and on top those that a kernel
 * itself needs soon. The inner loops that multiply work it off, from the top. */
struct ps_cpu_prefetch {
    size_t count;
    struct ps_cpu_stream {
        const uint8_t *at;
        size_t size;
    } streams[3 * PS_PREFETCH_STREAMS_MAX];
};

struct ps_cpu_call {
    const struct ps_fused_op *fused;
    const struct ps_attributes *a;
    bool is_bf16;       /* matrix products may round their inputs to bf16 */
    size_t batch_count; /* of records in the batch */

    size_t record_count; /* in this sub-batch; they are contiguous */
    uint64_t key;        /* the random seed of the first record */
    float *const *at;    /* addresses by value, for the values of the fused op */
    const float *in[PS_OP_INPUTS_MAX];
    float *out[PS_OP_OUTPUTS_MAX]; /* of the op's `node`, as far as the op loads and stores them */

    float *prepared;     /* written by `prepare`, and then only read */
    float *scratch;      /* this thread's, for the length of the call */
    size_t scratch_step; /* in `batch`: the floats from each thread's scratch to the next's */
    struct ps_cpu_prefetch *prefetch;

    /* The partial sums of this sub-batch's group, zero at first. In `finish`, those of the first
     * group; the other groups' follow, `group_step` bytes apart. */
    uint8_t *partial;
    size_t group_count, group_step;

    /* A large batch passes in rounds, which bound the stash. A task's sub-batch is the round. */
    float *stash;
    size_t round_count;  /* of records */
    size_t round_offset; /* of this sub-batch within the round; even, if the kernel stashes */
    bool is_first_round;

    size_t part, part_count; /* threads share `prepare`, `finish` and `task` */
    size_t thread_count;
};

/* What a kernel needs. Sizes are in bytes, and each block is aligned for any vector. */
struct ps_cpu_needs {
    size_t prepared, scratch, partial;
    size_t stash;             /* for each record of a round, with an even count of records */
    size_t task_count;        /* in each round */
    bool tasks_repeat_work;   /* so there should be no more of them than threads */
    size_t sub_batch_records; /* the records that the kernel works best with */
    bool has_many_weights;    /* so it gets that many records, however large */
    bool streams_weights;     /* it prefetches what it has prepared, so that need not stay cached */
    bool splits_weight_gradient; /* the weight gradient is faster as an op of its own */
};

/* A kernel has exactly one of `record`, `sub_batch` and `batch`. The rest is optional. */
struct ps_cpu_kernel {
    struct ps_cpu_needs (*needs)(const struct ps_fused_op *fused);

    /* Runs once a batch, for work such as packing weights. May read only unbatched inputs. */
    void (*prepare)(const struct ps_cpu_call *call);
    void (*record)(const struct ps_cpu_call *call);
    void (*sub_batch)(const struct ps_cpu_call *call);
    /* Adds the groups' partial sums in order, and writes the outputs. */
    void (*finish)(const struct ps_cpu_call *call);
    /* Runs after a round's sub-batches, beside other kernels' tasks. May read no intermediate. */
    void (*task)(const struct ps_cpu_call *call);

    void (*batch)(const struct ps_cpu_call *call, struct ps_thread_pool *pool);
    const char *method; /* for the profile, where an op has several */
};

typedef const struct ps_cpu_kernel *ps_cpu_chooser(const struct ps_fused_op *fused, bool is_bf16);

/* The kernels of one instruction set. */
struct ps_cpu_isa {
    const char *name;
    ps_cpu_chooser *choose;
};

/* Returns the instruction set that PS_CPU_ISA names, or else the best that this CPU has. */
PS_MUST_CHECK const struct ps_cpu_isa *ps_cpu_isa_select(struct ps_error *err);

/* Returns the index-th best instruction set that this CPU has, or NULL. */
const struct ps_cpu_isa *ps_cpu_isa_at(size_t index);

/* Whether the instruction set multiplies bf16 on this CPU, or PS_CPU_BF16 asks for emulation. */
bool ps_cpu_isa_has_bf16(const struct ps_cpu_isa *isa);

/* Returns the OpenBLAS kernel, which takes any dense layer and both of its gradients. */
const struct ps_cpu_kernel *ps_cpu_blas_kernel(void);

/* Divides `count` items among the threads. This call takes those from the result up to *end. */
static inline size_t ps_cpu_share(const struct ps_cpu_call *call, size_t count, size_t *end)
{
    *end = count * (call->part + 1) / call->part_count;
    return count * call->part / call->part_count;
}

/* What a PS_FUSED_DENSE does to its product, in this order. The pointers may be NULL. */
struct ps_dense_epilogue {
    const float *bias; /* by column */
    bool has_relu;
    const float *relu_y; /* shaped like the product, which passes only where this is above 0 */
};

static inline struct ps_dense_epilogue ps_dense_epilogue_of(const struct ps_cpu_call *call)
{
    const struct ps_node *const *steps = call->fused->epilogue.steps;
    const struct ps_node *bias = steps[PS_CHAIN_BIAS], *gradient = steps[PS_CHAIN_RELU_GRADIENT];
    return (struct ps_dense_epilogue){.bias = bias ? call->at[bias->inputs[1]] : NULL,
                                      .has_relu = steps[PS_CHAIN_RELU],
                                      .relu_y = gradient ? call->at[gradient->inputs[1]] : NULL};
}

/* Applies it to `count` floats of one row of the product, from `at` on, which is in `column`. */
static inline void ps_dense_epilogue_apply(struct ps_dense_epilogue e, float *product, size_t at,
                                           size_t column, size_t count)
{
    float *y = product + at;
    if (e.bias)
        for (size_t k = 0; k < count; k++)
            y[k] += e.bias[column + k];
    if (e.has_relu)
        for (size_t k = 0; k < count; k++)
            y[k] = y[k] < 0 ? 0 : y[k];
    if (e.relu_y)
        for (size_t k = 0; k < count; k++)
            y[k] = e.relu_y[at + k] > 0 ? y[k] : 0;
}
