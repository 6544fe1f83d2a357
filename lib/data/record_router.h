/* Sends each record of some shards to one of up to two outputs, or to none, in one pass and on all
 * threads. The records keep their order, and the outputs do not depend on the number of threads.
 *
 * Only the columns that decide are decoded at first. A chunk that nobody wants is then done with,
 * and a full one that goes to one shard as a whole is copied as it is stored. */
#pragma once

#include "data/chunk_view.h"

/* A record's route is the number of its output, or one of the last two, which drop it. */
enum { PS_ROUTE_OUTPUTS_MAX = 2, PS_ROUTE_DROPPED = 2, PS_ROUTE_UNDECIDED, PS_ROUTE_COUNT };

/* Gives each record of the view's chunk its route. It runs on many threads at once, and each has
 * its own `scratch`. */
typedef int ps_route_function(const void *rule, struct ps_chunk_view *view, uint8_t *routes,
                              struct ps_buffer *scratch, struct ps_error *err);

struct ps_router_config {
    struct ps_shard_concat *input;
    size_t thread_count;
    ps_route_function *route;
    const void *rule;

    /* The shards to write, each of which may be NULL. */
    const struct ps_file *files[PS_ROUTE_OUTPUTS_MAX];

    /* If set, it gets the records of output 0 on the calling thread, in place of a shard. It
     * returns 1 for more, 0 to end the pass, or -1. */
    int (*take)(void *context, const struct ps_span *values, struct ps_error *err);
    void *context;
};

/* Counts the records of each route, as far as the pass has come. */
PS_MUST_CHECK int ps_route_records(struct ps_router_config config, uint64_t counts[PS_ROUTE_COUNT],
                                   struct ps_error *err);
