/* Memory allocation with overflow checks and error messages, and arenas, which free many
 * allocations at once so that failure paths need no clean-up. */
#pragma once

#include "base/error.h"

/* Like calloc; release it with free(). A count of 0 is allowed. */
PS_MUST_CHECK void *ps_allocate(size_t count, size_t size, struct ps_error *err);

enum { PS_CACHE_LINE_SIZE = 64 };

/* Like ps_allocate, for a block that is scanned again and again. The block is aligned to a cache
 * line, is faulted in at once, and is on huge pages where the system has them. */
PS_MUST_CHECK void *ps_allocate_aligned(size_t size, struct ps_error *err);

/* Grows *array, of *capacity elements, to hold at least `count`. New elements are zeroed. */
PS_MUST_CHECK int ps_grow(void *array, size_t *capacity, size_t count, size_t size,
                          struct ps_error *err);

/* Starts zeroed, and belongs to one thread. Descriptions (schemas, layouts, settings) are plain
 * structs that point into an arena. */
struct ps_arena {
    struct ps_arena_block *blocks;
};

PS_MUST_CHECK void *ps_arena_allocate(struct ps_arena *arena, size_t count, size_t size,
                                      struct ps_error *err);

/* A copy with a zero byte after it. */
PS_MUST_CHECK void *ps_arena_copy(struct ps_arena *arena, const void *bytes, size_t size,
                                  struct ps_error *err);

PS_MUST_CHECK PS_PRINTF(3, 4) char *ps_arena_print(struct ps_arena *arena, struct ps_error *err,
                                                   const char *format, ...);

/* Appends a zeroed element to *array and returns the element. The array must have been built by
 * this function alone. */
PS_MUST_CHECK void *ps_arena_push(struct ps_arena *arena, void *array, size_t *count, size_t size,
                                  struct ps_error *err);

/* Appends a value to an array with ps_arena_push. Evaluates to 0, or to -1 on failure. */
#define PS_ARENA_APPEND(arena, array, count, value, err)                                           \
    (ps_arena_push(arena, &(array), &(count), sizeof(__typeof__(*(array))), err)                   \
         ? ((array)[(count)-1] = (value), 0)                                                       \
         : -1)

void ps_arena_free(struct ps_arena *arena);
