/* What a job has learned about a numeric field from a sample of its training data: whether the
 * field is an id or an amount, its quantiles, and a label's mean.
 *
 * Models choose their features and defaults by it. So it is part of a job's schema, and checkpoints
 * and warm starts keep it; shards have none. It is a plain struct that points into an arena. */
#pragma once

#include "base/bytes.h"

enum { PS_USAGE_EDGES_MAX = 63 };

struct ps_field_usage {
    bool is_id;           /* an integer whose size means nothing */
    bool is_amount;       /* an integer whose exact value says no more than its bucket */
    bool has_rare_values; /* in so many records that categories alone would lose much */
    bool is_skewed;
    bool was_integer;      /* it is f64 now, and the model goes on reading it as it learned to */
    double mean, variance; /* of a label's class numbers, or of each element of a target */
    const double *edges;   /* increasing: the boundaries of buckets with about as many records */
    size_t edge_count;
};

void ps_field_usage_put(struct ps_buffer *buffer, const struct ps_field_usage *usage);

/* Gives NULL if the cursor fails. */
const struct ps_field_usage *ps_field_usage_get(struct ps_cursor *cursor, struct ps_arena *arena);
