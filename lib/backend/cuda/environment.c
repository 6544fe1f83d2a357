#include "backend/cuda/environment.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static int read_choice(const char *name, const char *usual, const char *other, bool *is_other,
                       struct ps_error *err)
{
    const char *value = getenv(name);
    *is_other = value && strcmp(value, other) == 0;
    if (!value || !*value || *is_other || strcmp(value, usual) == 0)
        return 0;
    return ps_fail(err, "%s: expected %s or %s, not `%s`", name, usual, other, value);
}

int ps_cuda_settings_read(struct ps_cuda_settings *s, struct ps_error *err)
{
    *s = (struct ps_cuda_settings){0};
    if (read_choice("PS_CUDA_ENGINES", "deterministic", "fastest", &s->takes_any_engine, err) < 0 ||
        read_choice("PS_CUDA_GRAPHS", "on", "off", &s->is_eager, err) < 0 ||
        read_choice("PS_CUDA_VERBOSE", "0", "1", &s->is_verbose, err) < 0)
        return -1;
    const char *override = getenv("NVIDIA_TF32_OVERRIDE");
    s->forbids_tf32 = override && strcmp(override, "0") == 0;
    const char *floats = getenv("PS_CUDA_SEGMENT");
    if (floats && *floats && (!ps_text_to_u64(floats, &s->segment_floats) || !s->segment_floats))
        return ps_fail(err, "PS_CUDA_SEGMENT: expected a number above 0, not `%s`", floats);
    return 0;
}
