/* Runs a fused elementwise chain (graph/fusion.h) over rows of pixels, in one pass: alone, or as
 * the prologue or epilogue of a convolution.
 *
 * All memory belongs to the kernel call. */
#pragma once

#include "backend/cpu/kernels/simd.h"

#define ps_chain_needs PS_PER_ISA(ps_chain_needs)
#define ps_chain_prepare PS_PER_ISA(ps_chain_prepare)
#define ps_chain_finish PS_PER_ISA(ps_chain_finish)
#define ps_chain_folded_scale PS_PER_ISA(ps_chain_folded_scale)
#define ps_chain_open PS_PER_ISA(ps_chain_open)
#define ps_chain_run PS_PER_ISA(ps_chain_run)
#define ps_chain_prefetch PS_PER_ISA(ps_chain_prefetch)
#define ps_chain_close PS_PER_ISA(ps_chain_close)
#define ps_padded_open PS_PER_ISA(ps_padded_open)

/* Which chain of a fused op. The chains' blocks come first in the call's memory, in this order. */
enum ps_chain_position { PS_PROLOGUE, PS_EPILOGUE };

/* Pixels in a kernel's own memory. Steps are in floats. */
struct ps_pixel_grid {
    float *first;
    size_t row_step, pixel_step;
};

/* The state of one chain, for the length of one kernel call. */
struct ps_chain_pass {
    unsigned flags;
    bool is_large; /* so it goes in memory order, for the hardware prefetcher */
    struct ps_extent extent;
    const float *factors;
    const float *source, *norm_x, *addend, *relu_y, *sum_x;
    float *result;
    float *sums;
    double *totals;
    size_t summed_count; /* of pixels */
};

/* Returns what both chains of a fused op need. The kernel's own blocks begin behind that. */
struct ps_cpu_needs ps_chain_needs(const struct ps_fused_op *fused);
void ps_chain_prepare(const struct ps_cpu_call *call);
void ps_chain_finish(const struct ps_cpu_call *call);

/* Returns the factor on an output channel's weights, for a batch norm that is folded into the
 * convolution; 1 if there is none. */
float ps_chain_folded_scale(const struct ps_cpu_call *call, size_t channel);

struct ps_chain_pass ps_chain_open(const struct ps_cpu_call *call, enum ps_chain_position position);

/* Processes `row_count` rows, counted through the sub-batch's records. They come from `from`, or if
 * that is NULL from the chain's source. They go to the chain's result if it has one, and to `to`
 * unless that is NULL. */
void ps_chain_run(struct ps_chain_pass *pass, size_t first_row, size_t row_count,
                  const struct ps_pixel_grid *from, const struct ps_pixel_grid *to);
/* Queues the memory that those rows will touch for prefetching. */
void ps_chain_prefetch(const struct ps_chain_pass *pass, size_t first_row, size_t row_count,
                       struct ps_cpu_prefetch *prefetch);
/* Adds the chain's sums to the partial sums of the call's group. */
void ps_chain_close(const struct ps_chain_pass *pass);

/* A buffer for one record with zero padding, so that the inner loops meet no edge. */
struct ps_padded_shape {
    size_t border; /* the padding above and to the left */
    size_t height, width, pixel_step;
};

static inline size_t ps_padded_count(struct ps_padded_shape shape)
{
    return ps_round_up(shape.height * shape.width * shape.pixel_step, PS_BLOCK_FLOATS);
}

/* Zeroes the padding around a record, and returns the grid of the record's pixels. */
struct ps_pixel_grid ps_padded_open(float *padded, struct ps_padded_shape shape,
                                    struct ps_extent extent);
