#include "api/argument_check.h"

enum { CALL_RECORDS_MAX = 1 << 24 };

int ps_check_index(const char *noun, int number, size_t count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (number >= 0 && (size_t)number < count)
        return 0;
    return count ? ps_fail_usage(err, "there is no %s %d: they go from 0 to %zu", noun, number,
                                 count - 1)
                 : ps_fail_usage(err, "there is no %s %d, nor any other", noun, number);
}

int ps_check_record_count(size_t record_count, struct ps_error *err)
{
    if (record_count > CALL_RECORDS_MAX)
        return ps_fail_usage(err, "%zu records at once are over the limit of %d", record_count,
                             CALL_RECORDS_MAX);
    return 0;
}
