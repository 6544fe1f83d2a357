#include "backend/cuda/environment.h"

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

static int read_count(const char *name, size_t *count, struct ps_error *err)
{
    const char *value = getenv(name);
    if (!value || !*value)
        return 0;
    size_t length = strspn(value, "0123456789");
    *count = value[length] || length > 12 ? 0 : strtoul(value, NULL, 10);
    return *count ? 0 : ps_fail(err, "%s: expected a number above 0, not `%s`", name, value);
}

int ps_cuda_settings_read(struct ps_cuda_settings *s, struct ps_error *err)
{
    *s = (struct ps_cuda_settings){0};
    if (read_choice("PS_CUDA_ENGINES", "deterministic", "fastest", &s->takes_any_engine, err) < 0 ||
        read_choice("PS_CUDA_NORM", "cudnn", "own", &s->has_own_norm, err) < 0 ||
        read_choice("PS_CUDA_GRAPHS", "on", "off", &s->is_eager, err) < 0 ||
        read_choice("PS_CUDA_VERBOSE", "0", "1", &s->is_verbose, err) < 0)
        return -1;
    return read_count("PS_CUDA_SEGMENT", &s->segment_floats, err);
}
