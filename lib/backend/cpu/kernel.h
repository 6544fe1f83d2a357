/* The interface between the CPU runner and its kernels. graph/op.h gives each op's operands.
 *
 * Most kernels take a sub-batch of a few records, so that the runner can pass those records through
 * several kernels while they are in cache. The runner owns all memory. A kernel keeps no state, and
 * many threads call it at once. */
#pragma once

#include "graph/fusion.h"
#include "os/thread_pool.h"

/* The runner prefetches at most this many values, and only those whose records fit this size. */
enum { PS_PREFETCH_STREAMS_MAX = 8, PS_PREFETCH_VALUE_SIZE = 256 << 10 };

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
    float *out[PS_OP_OUTPUTS_MAX]; /* of a PS_FUSED_NODE */

    float *prepared;     /* written by `prepare`, and then only read */
    float *scratch;      /* this thread's, for the length of the call */
    size_t scratch_step; /* in `batch`: the floats from each thread's scratch to the next's */
    struct ps_cpu_prefetch *prefetch;

    /* The partial sums of this sub-batch's group, zero at first. In `finish`, those of the first
     * group; the other groups' follow, `group_step` bytes apart. */
    uint8_t *partial;
    size_t group_count, group_step;

    size_t part, part_count; /* threads share `prepare`, `finish` and `batch` */
};

/* What a kernel needs. Sizes are in bytes, and each block is aligned for any vector. */
struct ps_cpu_needs {
    size_t prepared, scratch, partial;
    size_t sub_batch_records;    /* the records that the kernel works best with */
    bool has_many_weights;       /* so it gets that many records, however large */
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

    void (*batch)(const struct ps_cpu_call *call, struct ps_thread_pool *pool);
    const char *method; /* for the profile, where an op has several */
};

typedef const struct ps_cpu_kernel *ps_cpu_chooser(const struct ps_fused_op *fused);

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
