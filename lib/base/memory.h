/* Allocation with checked sizes, and arenas for things that die together. */
#pragma once

#include "base/error.h"

/* Zeroed room for count elements, for free(). A count of 0 is fine. */
PS_MUST_CHECK void *ps_allocate(size_t count, size_t size, struct ps_error *err);

enum { PS_CACHE_LINE_SIZE = 64 };

/* The same for a block that is read from end to end again and again: it starts at a cache line,
 * and its pages are touched now, and are huge where the system has such. */
PS_MUST_CHECK void *ps_allocate_block(size_t size, struct ps_error *err);

/* Makes *array, which has room for *capacity elements, hold at least count. New room is zeroed. */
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

/* Adds a zeroed element to *array, which only this function has filled, and returns it. */
PS_MUST_CHECK void *ps_arena_push(struct ps_arena *arena, void *array, size_t *count, size_t size,
                                  struct ps_error *err);

void ps_arena_free(struct ps_arena *arena);
