/* How the CPU back end computes a unit. graph/op.h gives the operands.
 *
 * Most kernels take a few records at a time, so that the runner can pass them through several
 * kernels while they are in cache. */
#pragma once

#include "graph/fuse.h"
#include "os/pool.h"

/* The runner has so many values fetched, if their records are no larger than that. */
enum { PS_AHEAD_STREAMS_MAX = 8, PS_AHEAD_VALUE_SIZE = 256 << 10 };

/* Memory that the next bundle will touch, and on top of it what a kernel itself needs soon.
 * Kernels that are busy multiplying fetch it meanwhile, the last stream first. */
struct ps_cpu_ahead {
    size_t count;
    struct ps_cpu_stream {
        const uint8_t *at;
        size_t size;
    } streams[3 * PS_AHEAD_STREAMS_MAX];
};

struct ps_cpu_call {
    const struct ps_unit *unit;
    const struct ps_attributes *a;
    bool is_narrow; /* products may take bf16 */
    size_t count;   /* of records in the batch */

    size_t bundle_count; /* of records, which lie one behind the other */
    uint64_t key;        /* of the first */
    float *const *at;    /* by value, for those of the unit */
    const float *in[PS_OP_INPUTS_MAX];
    float *out[PS_OP_OUTPUTS_MAX]; /* of a PS_UNIT_NODE */

    float *prepared;     /* written by `prepare`, and then only read */
    float *scratch;      /* this thread's, for the length of the call */
    size_t scratch_step; /* in `batch`: the floats from each thread's scratch to the next's */
    struct ps_cpu_ahead *ahead;

    /* The sums of this bundle's group, zero at first. In `finish`, those of the first group. */
    uint8_t *partial;
    size_t group_count, group_step;

    size_t part, part_count; /* threads share `prepare`, `finish` and `batch` */
};

/* Sizes are in bytes, and each block is aligned for any vector. */
struct ps_cpu_needs {
    size_t prepared, scratch, partial;
    size_t bundle_count;   /* that it works best with */
    bool has_many_weights; /* and so takes that many records, however large they are */
    bool leaves_weights;   /* their gradient is better off in a unit of its own */
};

/* It has one of `record`, `bundle` and `batch`. The rest is optional. */
struct ps_cpu_kernel {
    struct ps_cpu_needs (*needs)(const struct ps_unit *unit);

    /* Once a batch. Of the inputs, it may read those that are not batched. */
    void (*prepare)(const struct ps_cpu_call *call);
    void (*record)(const struct ps_cpu_call *call);
    void (*bundle)(const struct ps_cpu_call *call);
    /* Adds the groups' sums in order, and turns them into the outputs. */
    void (*finish)(const struct ps_cpu_call *call);

    void (*batch)(const struct ps_cpu_call *call, struct ps_pool *pool);
    const char *method; /* for the profile, where an op has several */
};

typedef const struct ps_cpu_kernel *ps_cpu_chooser(const struct ps_unit *unit);

/* The kernels of one instruction set. */
struct ps_cpu_set {
    const char *name;
    ps_cpu_chooser *choose;
};

/* The set that PS_CPU_ISA names, or else the best that this processor has. */
PS_MUST_CHECK const struct ps_cpu_set *ps_cpu_set_select(struct ps_error *err);

/* The index-th best set that this processor has, or NULL. */
const struct ps_cpu_set *ps_cpu_set_at(size_t index);

/* Whether the set multiplies bf16 on this processor, or PS_CPU_BF16 asks for its emulation. */
bool ps_cpu_set_has_bf16(const struct ps_cpu_set *set);

/* Dense layers. NULL for other ops. */
const struct ps_cpu_kernel *ps_cpu_choose_blas(const struct ps_unit *unit);

/* This call's share of count things. */
static inline size_t ps_cpu_share(const struct ps_cpu_call *call, size_t count, size_t *end)
{
    *end = count * (call->part + 1) / call->part_count;
    return count * call->part / call->part_count;
}
