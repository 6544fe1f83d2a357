#include "tensor/bf16.h"

PS_FOR_EACH_ISA void ps_floats_to_bf16(uint8_t *restrict out, const float *restrict values,
                                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t half = ps_float_to_bf16(values[i]);
        memcpy(out + i * sizeof half, &half, sizeof half);
    }
}

PS_FOR_EACH_ISA void ps_floats_from_bf16(float *restrict out, const uint8_t *restrict bytes,
                                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, bytes + i * sizeof half, sizeof half);
        uint32_t bits = (uint32_t)half << 16;
        memcpy(out + i, &bits, sizeof bits);
    }
}
