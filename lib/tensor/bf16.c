#include "tensor/bf16.h"

PS_FOR_EACH_ISA void ps_bf16_narrow(uint8_t *restrict out, const float *restrict values,
                                    size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t half = ps_bf16_of(values[i]);
        memcpy(out + i * sizeof half, &half, sizeof half);
    }
}

PS_FOR_EACH_ISA void ps_bf16_widen(float *restrict out, const uint8_t *restrict bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, bytes + i * sizeof half, sizeof half);
        uint32_t bits = (uint32_t)half << 16;
        memcpy(out + i, &bits, sizeof bits);
    }
}
