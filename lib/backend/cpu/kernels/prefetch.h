/* Software prefetching from within the inner loops that multiply, which leave the memory bus
 * idle. */
#pragma once

#include "backend/cpu/kernels/simd.h"

enum { PS_BURST_LINES = 8 };

/* With the widest vectors, one step of such a loop does so much work that a cache line must arrive
 * in each step, and bursts that large would stall the loop. With narrower vectors, a prefetch in
 * each step costs more than it saves. */
enum { PS_PREFETCHES_EACH_STEP = PS_LANES == 16 };

/* Queues these floats to be prefetched before all else. Does nothing for NULL. */
static inline void ps_cache_prefetch(struct ps_cpu_prefetch *prefetch, const float *floats,
                                     size_t count)
{
    if (floats && prefetch->count < PS_COUNT_OF(prefetch->streams))
        prefetch->streams[prefetch->count++] =
            (struct ps_cpu_stream){(const uint8_t *)floats, count * sizeof *floats};
}

/* The next cache line's address. It may run past the stream's end, which is harmless in a
 * prefetch. */
struct ps_cache_cursor {
    uintptr_t at;
};

PS_INLINE void ps_cache_prefetch_line(struct ps_cache_cursor *cursor)
{
    __builtin_prefetch((const void *)cursor->at, 0, 2); // NOLINT(performance-no-int-to-ptr)
    cursor->at += PS_CACHE_LINE_SIZE;
}

/* Call this before a loop of a few hundred multiply-adds, which calls ps_cache_cursor_step
 * `step_count` times. If nothing is queued, the cursor goes over `cached`, so that the loop needs
 * no test. */
PS_INLINE struct ps_cache_cursor ps_cache_cursor_start(struct ps_cpu_prefetch *prefetch,
                                                       size_t step_count, const void *cached)
{
    if (prefetch->count == 0)
        return (struct ps_cache_cursor){(uintptr_t)cached};
    struct ps_cpu_stream *stream = &prefetch->streams[prefetch->count - 1];
    struct ps_cache_cursor cursor = {(uintptr_t)stream->at};
    size_t line_count = PS_PREFETCHES_EACH_STEP ? step_count : PS_BURST_LINES;
    size_t size = PS_MIN(line_count * PS_CACHE_LINE_SIZE, stream->size);
    stream->at += size;
    stream->size -= size;
    if (stream->size == 0)
        prefetch->count--;
    if (!PS_PREFETCHES_EACH_STEP)
        PS_FOR_UNROLLED (i, PS_BURST_LINES)
            ps_cache_prefetch_line(&cursor);
    return cursor;
}

PS_INLINE void ps_cache_cursor_step(struct ps_cache_cursor *cursor)
{
    if (PS_PREFETCHES_EACH_STEP)
        ps_cache_prefetch_line(cursor);
}
