/* A split by time: the records from some instant on, and those before it. No instant is cut in two,
 * and the records need not be in order. */
#pragma once

#include "data/record_router.h"

struct ps_time_split_config {
    const char *field; /* times or integers; NULL for the data's only date or timestamp */
    const char *at;    /* the first instant of the later part; if it is NULL, the count decides */
    uint64_t count;    /* of the later part's records; if it is 0, the fraction decides */
    double fraction;
};

struct ps_time_split {
    size_t field;
    int64_t at;
};

/* Without `at`, it finds the instant that comes closest to the wanted size and leaves neither part
 * empty. That reads the one column a few times, in constant memory, and rewinds the input. */
PS_MUST_CHECK int ps_time_split_open(struct ps_time_split *split,
                                     struct ps_time_split_config config,
                                     struct ps_shard_concat *input, struct ps_error *err);

/* A ps_route_function whose rule is a split. The later records go to output 0, and the earlier ones
 * to output 1. A missing time is an error. */
PS_MUST_CHECK int ps_time_split_route(const void *split, struct ps_chunk_view *view,
                                      uint8_t *routes, struct ps_buffer *scratch,
                                      struct ps_error *err);
