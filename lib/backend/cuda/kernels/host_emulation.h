/* Lets one source compile for a GPU and for the host, where the tests run the kernels.
 *
 * A kernel is a function `run_NAME(arguments, block)` that reads as the work of a whole thread
 * block. On the host, EACH_THREAD is a loop over the threads; on a GPU it is the thread's own
 * iteration and then a barrier. So data passes from one such loop to the next only through memory,
 * and no such loop may be left by `break`. EACH_WARP is the same for whole warps. What a warp keeps
 * between such loops is an array of WARP_COPIES, indexed by the warp modulo that. */
#pragma once

#ifdef __CUDACC__
#define restrict __restrict__
#endif

#include "backend/cuda/kernels.h"
#include "tensor/bf16.h"

#include <assert.h>

#ifdef __CUDACC__

#define INLINE static __device__ __forceinline__
#define SHARED __shared__
#define UNROLLED _Pragma("unroll")
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED_BY(count) PRAGMA(unroll count)

#define EACH_THREAD(t)                                                                             \
    for (unsigned t = threadIdx.x, is_due = 1; is_due; is_due = 0, __syncthreads())

#define WARP_COPIES 1
#define EACH_WARP(w)                                                                               \
    for (unsigned w = threadIdx.x / 32, is_due = 1; is_due; is_due = 0, __syncthreads())

#define EACH_INDEX(type, i, end)                                                                   \
    for (type i = block.index * PS_BLOCK_THREADS + threadIdx.x; i < (end);                         \
         i += block.count * PS_BLOCK_THREADS)

/* How many blocks are to fit a multiprocessor, which sets the registers of a thread. With 0 the
 * compiler chooses, and it would rather save registers than keep many loads in flight. */
constexpr int blocks_for(const void *)
{
    return 0;
}
constexpr int blocks_for(const struct ps_chain_arguments *)
{
    return 4;
}
constexpr int blocks_for(const struct ps_embed_arguments *)
{
    return 4;
}
constexpr int blocks_for(const struct ps_conv_arguments *)
{
    return 3;
}
constexpr int blocks_for(const struct ps_merge_arguments *)
{
    return 1;
}

#define KERNEL(name, kind)                                                                         \
    extern "C" __global__ void __launch_bounds__(PS_BLOCK_THREADS,                                 \
                                                 blocks_for((struct ps_##kind##_arguments *)0))    \
        ps_kernel_##name(const __grid_constant__ struct ps_##kind##_arguments arguments)           \
    {                                                                                              \
        struct ps_thread_block block = {blockIdx.x, gridDim.x, false};                             \
        run_##name(&arguments, block);                                                             \
    }

#else

#define INLINE static inline
#define SHARED
#define UNROLLED
#define UNROLLED_BY(count)

// NOLINTBEGIN(bugprone-macro-parentheses): these are names and types
#define EACH_THREAD(t)                                                                             \
    for (unsigned t = block.is_reversed ? PS_BLOCK_THREADS - 1 : 0; t < PS_BLOCK_THREADS;          \
         t = block.is_reversed ? t - 1 : t + 1)

#define WARP_COPIES (PS_BLOCK_THREADS / 32)
#define EACH_WARP(w)                                                                               \
    for (unsigned w = block.is_reversed ? WARP_COPIES - 1 : 0; w < WARP_COPIES;                    \
         w = block.is_reversed ? w - 1 : w + 1)

#define EACH_INDEX(type, i, end)                                                                   \
    EACH_THREAD (thread)                                                                           \
        for (type i = block.index * PS_BLOCK_THREADS + thread; i < (end);                          \
             i += block.count * PS_BLOCK_THREADS)
// NOLINTEND(bugprone-macro-parentheses)

#define KERNEL(name, kind)                                                                         \
    void ps_kernel_##name(const void *arguments, struct ps_thread_block block)                     \
    {                                                                                              \
        run_##name(arguments, block);                                                              \
    }

#endif

INLINE float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float *as_fp32(struct ps_gpu_floats floats)
{
    return (float *)floats.data;
}

INLINE float load(struct ps_gpu_floats from, size_t i)
{
    return from.is_bf16 ? float_of((uint32_t)((uint16_t *)from.data)[i] << 16) : as_fp32(from)[i];
}

INLINE void store(struct ps_gpu_floats to, size_t i, float value)
{
    if (to.is_bf16)
        ((uint16_t *)to.data)[i] = ps_float_to_bf16(value);
    else
        as_fp32(to)[i] = value;
}
