/* What `ps-shard info --profile` says of each field: its missing and distinct values, its range and
 * its commonest values. It takes one pass, with the fields spread over the threads, and the result
 * does not depend on their number. The items of arrays and lists each count as a value. */
#pragma once

#include "data/chunk_view.h"
#include "data/value_counts.h"

enum { PS_PROFILE_COMMONEST_MAX = 5, PS_PROFILE_TEXT_MAX = 256 };

/* One number of the field's type, or the start of one string. */
struct ps_profiled_value {
    struct ps_value_count tally; /* only for a commonest value */
    size_t size;
    bool is_cut;
    uint8_t bytes[PS_PROFILE_TEXT_MAX];
};

struct ps_field_profile {
    uint64_t value_count;   /* without the missing ones */
    uint64_t missing_count; /* an empty list counts as one */
    uint64_t distinct_count;
    uint64_t count_error; /* as in ps_value_counts; unless it is 0, distinct_count is an estimate */
    struct ps_profiled_value min, max; /* if there is any value; strings go byte by byte */
    struct ps_profiled_value commonest[PS_PROFILE_COMMONEST_MAX]; /* in that order */
    size_t commonest_count;
};

struct ps_data_profile {
    uint64_t record_count;
    struct ps_field_profile *fields; /* by field of the input, in the arena */
};

/* The counts of all fields together take at most memory_size bytes, but 64 KiB for each field. */
PS_MUST_CHECK int ps_data_profile_read(struct ps_data_profile *profile, struct ps_arena *arena,
                                       struct ps_shard_concat *input, size_t thread_count,
                                       size_t memory_size, struct ps_error *err);
