#include "api/argument_check.h"

int ps_check_index(const char *noun, int number, size_t count, struct ps_error *err)
{
    if (number >= 0 && (size_t)number < count)
        return 0;
    return count ? ps_fail_usage(err, "there is no %s %d: they go from 0 to %zu", noun, number,
                                 count - 1)
                 : ps_fail_usage(err, "there is no %s %d, nor any other", noun, number);
}
