/* The PS_CUDA_* environment variables; pskit-cuda(7) describes each. */
#pragma once

#include "base/error.h"

struct ps_cuda_settings {
    bool takes_any_engine; /* even one that is not deterministic */
    bool forbids_tf32;     /* NVIDIA's own variable, which our kernels heed too */
    bool is_eager;         /* no CUDA graphs are captured */
    bool is_verbose;
    uint64_t segment_floats; /* that a segment transfers; 0 to go by the model's size */
};

PS_MUST_CHECK int ps_cuda_settings_read(struct ps_cuda_settings *settings, struct ps_error *err);
