/* The caller's buffers that a runner has page-locked, so that GPUs copy straight to and from them.
 * Other memory goes through the runner's own pinned buffers, which costs a core one more copy. */
#pragma once

#include "base/memory.h"

struct ps_cuda_pin {
    const uint8_t *data;
    size_t size; /* 0 if the driver has refused */
};

/* Starts zeroed. */
struct ps_cuda_pins {
    struct ps_cuda_pin *items;
    size_t count;
};

/* A buffer that cannot be pinned is only slower, so this never fails. */
void ps_cuda_pins_add(struct ps_cuda_pins *pins, struct ps_arena *arena, const void *data,
                      size_t size);

bool ps_cuda_pins_cover(const struct ps_cuda_pins *pins, const void *data, size_t size);

/* No GPU may be copying. */
void ps_cuda_pins_release(struct ps_cuda_pins *pins);
