#include "backend/cuda/pinned_memory.h"

#include <cuda_runtime_api.h>

void ps_cuda_pins_add(struct ps_cuda_pins *pins, struct ps_arena *arena, const void *data,
                      size_t size)
{
    struct ps_error ignored;
    struct ps_cuda_pin pin = {.data = data};
    for (size_t i = 0; i < pins->count; i++)
        if (pins->items[i].data == data)
            return;
    if (PS_ARENA_APPEND(arena, pins->items, pins->count, pin, &ignored) < 0)
        return;
    if (cudaHostRegister((void *)data, size, cudaHostRegisterPortable) == cudaSuccess)
        pins->items[pins->count - 1].size = size;
    else
        cudaGetLastError(); /* or cuDNN would take it for its own */
}

bool ps_cuda_pins_cover(const struct ps_cuda_pins *pins, const void *data, size_t size)
{
    for (size_t i = 0; i < pins->count; i++) {
        size_t offset = (uintptr_t)data - (uintptr_t)pins->items[i].data;
        if (offset < pins->items[i].size && size <= pins->items[i].size - offset)
            return true;
    }
    return false;
}

void ps_cuda_pins_release(struct ps_cuda_pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        if (pins->items[i].size > 0)
            cudaHostUnregister((void *)pins->items[i].data);
    pins->count = 0;
}
