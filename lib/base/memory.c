#include "base/memory.h"

#include "base/aligned_block.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct ps_arena_block {
    struct ps_arena_block *next;
    max_align_t data[];
};

static void *fail_out_of_memory(size_t count, size_t size, struct ps_error *err)
{
    ps_error_set(err, PS_ERROR_FAILED, "out of memory: %.0f MiB more are needed",
                 (double)count * (double)size / (1 << 20) + 0.5);
    return NULL;
}

static bool is_too_large(size_t count, size_t size)
{
    return size != 0 && count > (PTRDIFF_MAX / 4) / size;
}

void *ps_allocate(size_t count, size_t size, struct ps_error *err)
{
    void *memory = is_too_large(count, size) ? NULL : calloc(PS_MAX(count * size, 1), 1);
    return memory ? memory : fail_out_of_memory(count, size, err);
}

void *ps_allocate_aligned_untouched(size_t size, struct ps_error *err)
{
    void *block = NULL;
    bool is_huge = size >= PS_HUGE_PAGE_SIZE;
    if (posix_memalign(&block, is_huge ? PS_HUGE_PAGE_SIZE : PS_CACHE_LINE_SIZE, PS_MAX(size, 1)))
        return fail_out_of_memory(1, size, err);
    if (is_huge)
        madvise(block, size / PS_HUGE_PAGE_SIZE * PS_HUGE_PAGE_SIZE, MADV_HUGEPAGE);
    return block;
}

void *ps_allocate_aligned(size_t size, struct ps_error *err)
{
    void *block = ps_allocate_aligned_untouched(size, err);
    return block ? memset(block, 0, size) : NULL;
}

int ps_grow(void *array, size_t *capacity, size_t count, size_t size, struct ps_error *err)
{
    if (count <= *capacity)
        return 0;
    size_t larger = PS_MAX(count, *capacity * 2);
    char *memory;
    memcpy(&memory, array, sizeof memory);
    memory = is_too_large(larger, size) ? NULL : realloc(memory, larger * size);
    if (!memory) {
        fail_out_of_memory(larger, size, err);
        return -1;
    }
    memset(memory + *capacity * size, 0, (larger - *capacity) * size);
    memcpy(array, &memory, sizeof memory);
    *capacity = larger;
    return 0;
}

void *ps_arena_allocate(struct ps_arena *arena, size_t count, size_t size, struct ps_error *err)
{
    struct ps_arena_block *block =
        is_too_large(count, size) ? NULL : calloc(sizeof *block + count * size, 1);
    if (!block)
        return fail_out_of_memory(count, size, err);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *ps_arena_copy(struct ps_arena *arena, const void *bytes, size_t size, struct ps_error *err)
{
    void *copy = ps_arena_allocate(arena, size + 1, 1, err);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

char *ps_arena_print(struct ps_arena *arena, struct ps_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = ps_arena_allocate(arena, size, 1, err);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
    }
    return text;
}

void *ps_arena_push(struct ps_arena *arena, void *array, size_t *count, size_t size,
                    struct ps_error *err)
{
    char *memory;
    memcpy(&memory, array, sizeof memory);
    /* The capacity is the next power of two, so it need not be stored. */
    if ((*count & (*count - 1)) == 0) {
        char *larger = ps_arena_allocate(arena, PS_MAX(*count * 2, 1), size, err);
        if (!larger)
            return NULL;
        if (*count)
            memcpy(larger, memory, *count * size);
        memory = larger;
        memcpy(array, &memory, sizeof memory);
    }
    return memset(memory + (*count)++ * size, 0, size);
}

void ps_arena_free(struct ps_arena *arena)
{
    while (arena->blocks) {
        struct ps_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
